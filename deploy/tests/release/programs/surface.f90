! Calls every procedure of the released modules slabwire and slabwire_mpi, and names every optional argument.
! It runs on two ranks.
!
! This program is frozen. If it stops compiling or passing, so do users' programs: mend the library.
program surface
  use, intrinsic :: iso_c_binding, only: c_bool, c_null_funptr, c_null_ptr
  use, intrinsic :: iso_fortran_env, only: int8, int16, int32, int64, real32, real64
  use mpi
  use slabwire_mpi
  implicit none

  type :: particle
    integer(int32) :: id = 0
    real(real64) :: velocity(2) = 0
  end type

  type(slabwire_writer) :: writer
  type(slabwire_reader) :: reader
  type(slabwire_group) :: group
  type(slabwire_distribution) :: cyclic
  type(slabwire_step) :: step
  type(slabwire_member) :: members(2)
  type(particle), target :: sample
  integer :: ierr, rank, particle_type
  integer(int64) :: steps, skipped, spooled
  logical :: yes

  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call constants()
  members(1) = slabwire_field("id", sample%id, SLABWIRE_INT32)
  members(2) = slabwire_field(name="velocity", component=sample%velocity, type=SLABWIRE_DOUBLE)
  call slabwire_record_type(particle_type, sample, members, ierr); call check("record_type")
  call distributions()

  call slabwire_open_mpi(writer, "run.toml", "sim", MPI_COMM_WORLD, ierr, settings="keep_for = view"); call check("writer")
  call slabwire_open_mpi(reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, MPI_COMM_WORLD, ierr, settings="ack = manual")
  call check("reader")
  call write_steps()
  call read_steps()
  call steer()
  call slabwire_close(reader, ierr); call check("close reader")
  call slabwire_close(writer, ierr, steps=steps, skipped=skipped, spooled=spooled)
  call check("close writer", all([steps, skipped, spooled] == [3, 0, 0]))
  call slabwire_free(cyclic)

  call slabwire_open_mpi(group, "run.toml", "pair", "pair", MPI_COMM_WORLD, ierr, settings="links = 1", timeout=100)
  call check("group", group%rank == rank .and. group%size == 2)
  call messages(1 - rank)
  call collectives([rank + 2, 10 * (rank + 2)])
  call slabwire_close(group, ierr, timeout=100); call check("close group")

  call abort_each(merge("one", "two", rank == 0))
  print "(a, i0, a)", "rank ", rank, " has passed"
  call MPI_Finalize(ierr)

contains

  !> Stops unless the last call gave the `status`, by default SLABWIRE_OK, and the condition holds.
  subroutine check(what, holds, status)
    character(*), intent(in) :: what
    logical, intent(in), optional :: holds
    integer, intent(in), optional :: status
    integer :: expected
    expected = SLABWIRE_OK
    if (present(status)) expected = status
    if (ierr /= expected) error stop what // ": " // slabwire_message()
    if (present(holds)) then
      if (.not. holds) error stop what // " gave a wrong result"
    end if
  end subroutine

  subroutine constants()
    integer :: i
    call check("statuses", all([SLABWIRE_OK, SLABWIRE_END, SLABWIRE_TIMEOUT, SLABWIRE_CONFIG, SLABWIRE_INVALID, &
      SLABWIRE_USAGE, SLABWIRE_UNKNOWN_VARIABLE, SLABWIRE_TOO_LARGE, SLABWIRE_FULL, SLABWIRE_STEP_GONE, &
      SLABWIRE_STEP_VOID, SLABWIRE_OVERRUN, SLABWIRE_PEER_LOST, SLABWIRE_UNDELIVERED, SLABWIRE_DUPLICATE, &
      SLABWIRE_REFUSED, SLABWIRE_NETWORK, SLABWIRE_INTERNAL, SLABWIRE_SPOOL, SLABWIRE_MISMATCH] == [(i, i = 0, 19)]))
    call check("types", all([SLABWIRE_BOOL, SLABWIRE_INT8, SLABWIRE_INT16, SLABWIRE_INT32, SLABWIRE_INT64, &
      SLABWIRE_UINT8, SLABWIRE_UINT16, SLABWIRE_UINT32, SLABWIRE_UINT64, SLABWIRE_FLOAT, SLABWIRE_DOUBLE, &
      SLABWIRE_FLOAT_COMPLEX, SLABWIRE_DOUBLE_COMPLEX] == [(i, i = 1, 13)]))
    call check("operations", all([SLABWIRE_BLOCK, SLABWIRE_UNION, SLABWIRE_INTERSECTION, SLABWIRE_DIFFERENCE, &
      SLABWIRE_SYMMETRIC_DIFFERENCE] == [(i, i = 0, 4)]))
  end subroutine

  subroutine distributions()
    type(slabwire_distribution) :: other
    integer(int64) :: local(2)
    call slabwire_distribute(cyclic, shape=[4], blocks=[1], grid=[2], rank=rank, ierr=ierr); call check("distribute")
    call slabwire_distribute_scalapack(other, [1, 0, 5, 4, 2, 2, 0, 0, 3], nprow=2, npcol=1, myrow=0, mycol=0, ierr=ierr)
    call slabwire_local_shape(other, local, ierr); call check("scalapack", all(local == [3, 4]))
    call slabwire_free(other)
    call slabwire_distribute_darray(other, 1, [5], [MPI_DISTRIBUTE_BLOCK], [MPI_DISTRIBUTE_DFLT_DARG], [2], ierr)
    call slabwire_local_shape(other, local(:1), ierr); call check("darray", local(1) == 2)
    call slabwire_free(other)
  end subroutine

  subroutine write_steps()
    integer :: padded(5, 1)
    type(particle) :: own(1)
    padded(:, 1) = [-1, rank, rank + 10, -1, -1]
    own%id = rank
    call slabwire_describe(writer, "u", "a", "K", ierr); call check("describe a text")
    call slabwire_describe(writer, "u", "b", value=-3, ierr=ierr); call check("describe an integer")
    call slabwire_describe(writer, "u", "spacing", values=[1.0, 2.0], ierr=ierr); call check("describe reals")
    call slabwire_declare(writer, "feed", 0.5d0, ierr, low=0, high=1); call check("declare")
    call slabwire_steer_mpi(writer, MPI_COMM_WORLD, ierr); call check("steer")
    call slabwire_put_static(writer, "height", padded, ierr, shape=[2, 3], start=[1, rank + 1], halo=[1, 0], upper_halo=[2, 0])
    call check("put_static")
    call slabwire_put_static(writer, "dealt once", [rank, rank + 2], ierr, distribution=cyclic); call check("deal once")
    call slabwire_begin_step(writer, ierr, time=0.25, index=5); call check("begin_step")
    call slabwire_wants(writer, "u", yes, ierr); call check("wants", yes)
    call slabwire_put(writer, "u", padded, ierr, shape=[2_int64, 2_int64], start=[1, rank + 1], halo=[1, 0], upper_halo=[2, 0])
    call check("put")
    call slabwire_put(writer, "dealt", [rank, rank + 2], ierr, distribution=cyclic); call check("deal")
    call slabwire_append(writer, "rows", [int(rank, int8)], ierr); call check("append")
    call slabwire_put(writer, "logical", .true._c_bool, ierr); call check("logical")
    call slabwire_put(writer, "int16", 1_int16, ierr); call check("int16")
    call slabwire_put(writer, "int64", 1_int64, ierr); call check("int64")
    call slabwire_put(writer, "real32", 1.0_real32, ierr); call check("real32")
    call slabwire_put(writer, "real64", 1.0_real64, ierr); call check("real64")
    call slabwire_put(writer, "complex32", (1.0_real32, 0), ierr); call check("complex32")
    call slabwire_put(writer, "complex64", (1.0_real64, 0), ierr); call check("complex64")
    call slabwire_put_records(writer, "placed", own, particle_type, ierr, shape=[2], start=[2 - rank], halo=[0], &
      upper_halo=[0], static=.false.); call check("put_records")
    call slabwire_append_records(writer, "particles", own, particle_type, ierr); call check("append_records")
    call slabwire_end_step(writer, ierr); call check("end_step")
    call slabwire_begin_step(writer, ierr)
    call slabwire_abort_step(writer, ierr); call check("abort_step")
    call slabwire_begin_step(writer, ierr)
    call slabwire_end_step(writer, ierr); call check("an empty step")
  end subroutine

  subroutine read_steps()
    type(slabwire_axis) :: share(2)
    type(slabwire_selection) :: corners, last
    type(slabwire_parameter), allocatable :: parameters(:)
    type(particle) :: particles(2)
    integer(int64), allocatable :: extents(:), start(:)
    integer(int64) :: number, run
    integer :: column(2, 1), pair(2)
    share = [slabwire_range(), slabwire_share()]
    call slabwire_combine(corners, SLABWIRE_UNION, axes=[slabwire_slab(1, 1, 1), slabwire_slab(1, 1, 1, block=1)], ierr=ierr)
    call slabwire_combine(last, SLABWIRE_UNION, [slabwire_slab(start=2, stride=1, count=1), slabwire_slab(2, 1, 1)], ierr)
    call slabwire_combine(corners, SLABWIRE_UNION, other=last, ierr=ierr)
    call slabwire_elements(corners, number, ierr); call check("elements", number == 2)
    call slabwire_subscribe(reader, "u", ierr, axes=share); call check("subscribe")
    call slabwire_subscribe(reader, "u", ierr, label="corners", selection=corners)
    call slabwire_subscribe(reader, "dealt", ierr, distribution=cyclic)
    call slabwire_subscribe(reader, "particles", ierr)
    call slabwire_subscribe(reader, "placed", ierr)
    call slabwire_subscribe(reader, "height", ierr)
    call slabwire_subscribe(reader, "rows", ierr)
    call slabwire_unsubscribe(reader, "rows", ierr); call check("unsubscribe")
    call slabwire_next_mpi(reader, step, MPI_COMM_WORLD, ierr, timeout=100)
    call check("next_mpi", step%index == 5 .and. nint(4 * step%time) == 1 .and. step%age > 0)
    call check_variables()

    call slabwire_inquire(reader, "rows", ierr); call check("unsubscribed", status=SLABWIRE_UNKNOWN_VARIABLE)
    call slabwire_inquire(reader, "height", ierr, missing=number); call check("missing", number == 2)
    call slabwire_inquire(reader, "u", ierr, shape=extents, start=start)
    call check("inquire", all(extents == [2, 1]) .and. all(start == [1, rank + 1]))
    call slabwire_applied(reader, "u", yes, ierr, axes=share); call check("applied axes", yes)
    call slabwire_applied(reader, "u", yes, ierr, selection=corners); call check("applied selection", .not. yes)
    call slabwire_applied(reader, "dealt", yes, ierr, distribution=cyclic); call check("applied distribution", yes)
    call slabwire_read(reader, "u", column, ierr); call check("read", all(column(:, 1) == [rank, rank + 10]))
    call slabwire_read(reader, "corners", pair, ierr); call check("read corners", all(pair == [0, 11]))
    call slabwire_read_records(reader, "particles", particles, particle_type, ierr)
    call check("read appended records", all(particles%id == [0, 1]))
    call slabwire_read_records(reader, "placed", particles, particle_type, ierr)
    call check("read placed records", all(particles%id == [1, 0]))
    call slabwire_get(reader, "u", pair, ierr, axes=[slabwire_index(2), slabwire_range(first=2, last=1, step=-1)], timeout=100)
    call check("get", all(pair == [11, 10]))
    call slabwire_get(reader, "height", pair, ierr, selection=corners); call check("get corners", all(pair == [0, 11]))
    call slabwire_get(reader, "dealt once", pair, ierr, distribution=cyclic); call check("get dealt", pair(2) == rank + 2)
    call slabwire_received_bytes(reader, number, ierr); call check("received_bytes", number >= 32)
    call slabwire_parameters(reader, parameters, ierr)
    associate (feed => parameters(1))
      call check("parameters", feed%name == "feed" .and. feed%type == SLABWIRE_DOUBLE)
      call check("range", all(nint(2 * [feed%low, feed%value, feed%high]) == [0, 1, 2]))
    end associate
    run = step%run
    call slabwire_next(reader, step, ierr); call check("next", step%index == 7 .and. step%skipped == 1 .and. step%run == run)
    call slabwire_ack(reader, ierr); call check("ack")
    call slabwire_free(corners)
    call slabwire_free(last)
  end subroutine

  subroutine check_variables()
    type(slabwire_variable), allocatable :: variables(:)
    type(slabwire_attribute) :: units
    integer :: i, u
    call slabwire_variables(reader, variables, ierr, timeout=100)
    call check("variables", size(variables) == 14 .and. count(variables%is_static) == 2)
    ! The signed integers, the reals, the complex numbers and the logicals have each been put at least once.
    call check("element types", all([(any(variables%type == i) .neqv. (i >= 6 .and. i <= 9), i = 1, 13)]))
    u = findloc([(variables(i)%name == "u", i = 1, size(variables))], .true., 1)
    units = variables(u)%attributes(1)
    call check("a text", all(variables(u)%shape == 2) .and. units%key == "a" .and. units%texts(1)%text == "K")
    call check("an integer", all(variables(u)%attributes(2)%integers == [-3]))
    call check("reals", all(nint(variables(u)%attributes(3)%numbers) == [1, 2]))
  end subroutine

  !> Both ranks get the same answers from steering, so they leave its loop together.
  subroutine steer()
    real(real64) :: feed
    if (rank == 0) call slabwire_set_parameter(reader, "feed", 0.75, ierr)
    if (rank == 0) call slabwire_pause(reader, ierr)
    do while (ierr == SLABWIRE_OK)
      call slabwire_steer_mpi(writer, MPI_COMM_WORLD, ierr, timeout=0.01)
    end do
    call check("pause", status=SLABWIRE_TIMEOUT)
    yes = rank /= 0
    do while (.not. yes)
      call slabwire_is_paused(reader, yes, ierr); call check("is_paused")
    end do
    if (rank == 0) call slabwire_single_step(reader, ierr)
    call slabwire_steer_mpi(writer, MPI_COMM_WORLD, ierr); call check("single_step")
    feed = 0
    call slabwire_value_of(writer, "feed", feed, ierr); call check("value_of", nint(4 * feed) == 3)
    if (rank == 0) call slabwire_resume(reader, ierr)
    call slabwire_steer_mpi(writer, MPI_COMM_WORLD, ierr); call check("resume")
  end subroutine

  subroutine messages(other)
    integer, intent(in) :: other
    type(slabwire_group) :: turned
    type(slabwire_request) :: requests(2)
    type(slabwire_envelope) :: envelopes(2), envelope
    integer, allocatable :: ranks(:)
    integer, asynchronous :: own(1), got(1)
    own = rank
    call slabwire_ranks_of(group, "pair", ranks, ierr); call check("ranks_of", all(ranks == [0, 1]))
    call slabwire_subgroup(turned, group, id=1, ranks=[1, 0], ierr=ierr); call check("subgroup", turned%rank == other)
    call slabwire_close(turned, ierr)
    call slabwire_irecv(group, got, SLABWIRE_INT32, from=other, tag=9, request=requests(1), ierr=ierr)
    call slabwire_test(requests(1), yes, ierr, envelope=envelope); call check("test", .not. yes)
    call slabwire_wait(requests(1), ierr, envelope=envelope, timeout=0); call check("wait", status=SLABWIRE_TIMEOUT)
    call slabwire_request_free(requests(1))
    call slabwire_irecv(group, got, SLABWIRE_INT32, SLABWIRE_ANY, 1, requests(1), ierr)
    call slabwire_isend(group, own, SLABWIRE_INT32, to=other, tag=1, request=requests(2), ierr=ierr)
    call slabwire_waitall(requests, ierr, envelopes=envelopes, timeout=100)
    call check("waitall", got(1) == other .and. envelopes(1)%rank == other)
    call slabwire_send(group, own + 5, SLABWIRE_INT32, other, 2, ierr, timeout=100); call check("send")
    call slabwire_probe(group, other, SLABWIRE_ANY, envelope, ierr, timeout=100); call check("probe", envelope%tag == 2)
    call slabwire_recv(group, got, SLABWIRE_INT32, other, 2, ierr, envelope=envelope, timeout=100)
    call check("recv", got(1) == other + 5 .and. envelope%count == 1)
  end subroutine

  subroutine collectives(own)
    integer, intent(in) :: own(2)
    integer, parameter :: type = SLABWIRE_INT32
    integer :: got(2), uneven(3)
    got = own
    call slabwire_barrier(group, ierr, timeout=100); call check("barrier")
    call slabwire_broadcast(group, got, type, root=1, ierr=ierr, timeout=100); call check("broadcast", got(1) == 3)
    call slabwire_reduce(group, send=own, receive=got, type=type, reduction=SLABWIRE_SUM, root=0, ierr=ierr, timeout=100)
    call check("reduce", rank == 1 .or. got(1) == 5)
    call slabwire_allreduce(group, own, got, type, SLABWIRE_PRODUCT, ierr, timeout=100); call check("allreduce", got(1) == 6)
    call slabwire_scan(group, own, got, type, SLABWIRE_MAX, ierr, timeout=100); call check("scan", all(got == own))
    call slabwire_exscan(group, own, got, type, SLABWIRE_MIN, ierr, timeout=100); call check("exscan", got(1) == 2)
    call slabwire_gather(group, own(:rank + 1), uneven, type, 0, ierr, counts=[1, 2], timeout=100)
    call check("gather", rank == 1 .or. all(uneven == [2, 3, 30]))
    call slabwire_allgather(group, own(:2 - rank), uneven, type, ierr, counts=[2, 1], timeout=100)
    call check("allgather", all(uneven == [2, 20, 3]))
    call slabwire_scatter(group, uneven, got(:rank + 1), type, 0, ierr, counts=[1, 2], timeout=100)
    call check("scatter", got(rank + 1) == rank + 2)
    call slabwire_alltoall(group, own, got, type, ierr, timeout=100); call check("alltoall", all(got == [2, 3] * 10**rank))
  end subroutine

  subroutine abort_each(job)
    character(*), intent(in) :: job
    integer(int64) :: launch
    launch = slabwire_launch_id()
    call slabwire_open(writer, file="run.toml", job=job, ierr=ierr, rank=0, size=1, launch=launch, settings="linger = 1s")
    call slabwire_steer(writer, ierr, timeout=100, broadcast=c_null_funptr, context=c_null_ptr); call check("steer alone")
    call slabwire_abort(writer, ierr); call check("abort writer")
    call slabwire_open(reader, "run.toml", job, source="nobody", policy=SLABWIRE_POLICY_LATEST, ierr=ierr, rank=0, size=1, &
      launch=launch, settings="follow = true")
    call slabwire_next(reader, step, ierr, timeout=0.01); call check("no writer", status=SLABWIRE_TIMEOUT)
    call slabwire_abort(reader, ierr); call check("abort reader")
    call slabwire_open(group, "run.toml", job, jobs=job, ierr=ierr, rank=0, size=1, launch=launch, settings="", timeout=100)
    call check("a group of one", group%size == 1)
    call slabwire_abort(group, ierr); call check("abort group")
  end subroutine
end program
