! Slabwire over an MPI communicator. These calls are collective. Compile this after slabwire.F90, with your
! MPI's compiler. With mpi_f08, give comm%MPI_VAL.

module slabwire_mpi
  use, intrinsic :: iso_fortran_env, only: int64
  use slabwire
  implicit none
  private :: int64, open_writer, open_reader, open_group, next, place_in

  interface slabwire_open_mpi
    module procedure open_writer, open_reader, open_group
  end interface

  interface slabwire_next_mpi
    module procedure next
  end interface

contains

  !> The ranks of this application, on a line such as "mpiexec -n 8 A : -n 2 B". Use it in place of MPI_COMM_WORLD.
  !> It is one MPI_Comm_split of the world by MPI_APPNUM, so every program of the launch must call it, or make one
  !> such split of its own. A program that is launched alone gets all ranks.
  function slabwire_application_comm() result(comm)
    use mpi
    integer :: comm
    integer(MPI_ADDRESS_KIND) :: number
    logical :: is_numbered
    integer :: ignored
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, number, is_numbered, ignored)
    if (.not. is_numbered) number = 0
    call MPI_Comm_split(MPI_COMM_WORLD, int(number), 0, comm, ignored)
  end function

  subroutine open_writer(writer, file, job, comm, ierr, settings)
    type(slabwire_writer), intent(out) :: writer
    character(*), intent(in) :: file, job
    integer, intent(in) :: comm
    integer, intent(out) :: ierr
    character(*), intent(in), optional :: settings
    integer :: rank, size
    integer(int64) :: launch
    call place_in(comm, rank, size, launch)
    call slabwire_open(writer, file, job, ierr, rank, size, launch, settings)
  end subroutine

  subroutine open_reader(reader, file, job, source, policy, comm, ierr, settings)
    type(slabwire_reader), intent(out) :: reader
    character(*), intent(in) :: file, job, source
    integer, intent(in) :: policy, comm
    integer, intent(out) :: ierr
    character(*), intent(in), optional :: settings
    integer :: rank, size
    integer(int64) :: launch
    call place_in(comm, rank, size, launch)
    call slabwire_open(reader, file, job, source, policy, ierr, rank, size, launch, settings)
  end subroutine

  subroutine open_group(group, file, job, jobs, comm, ierr, settings, timeout)
    type(slabwire_group), intent(out) :: group
    character(*), intent(in) :: file, job, jobs
    integer, intent(in) :: comm
    integer, intent(out) :: ierr
    character(*), intent(in), optional :: settings
    class(*), intent(in), optional :: timeout
    integer :: rank, size
    integer(int64) :: launch
    call place_in(comm, rank, size, launch)
    call slabwire_open(group, file, job, jobs, ierr, rank, size, launch, settings, timeout)
  end subroutine

  !> As slabwire_next, but either all ranks time out or none does. So MPI calls can follow.
  subroutine next(reader, step, comm, ierr, timeout)
    use mpi
    type(slabwire_reader), intent(in) :: reader
    type(slabwire_step), intent(inout) :: step
    integer, intent(in) :: comm
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: timeout
    logical :: has_come(1)
    integer :: ignored
    call slabwire_next(reader, step, ierr, timeout)
    call MPI_Allreduce([ierr /= SLABWIRE_TIMEOUT], has_come, 1, MPI_LOGICAL, MPI_LOR, comm, ignored)
    if (ierr == SLABWIRE_TIMEOUT .and. has_come(1)) call slabwire_next(reader, step, ierr)
  end subroutine

  !> Makes a distribution from the arguments of MPI_Type_create_darray, with MPI_ORDER_FORTRAN. It is not collective.
  subroutine slabwire_distribute_darray(distribution, rank, gsizes, distribs, dargs, psizes, ierr)
    use mpi
    type(slabwire_distribution), intent(out) :: distribution
    integer, intent(in) :: rank, gsizes(:), distribs(size(gsizes)), dargs(size(gsizes)), psizes(:)
    integer, intent(out) :: ierr
    integer :: blocks(size(gsizes))
    blocks = merge(1, SLABWIRE_BLOCK, distribs == MPI_DISTRIBUTE_CYCLIC)
    where (distribs /= MPI_DISTRIBUTE_NONE .and. dargs /= MPI_DISTRIBUTE_DFLT_DARG) blocks = merge(dargs, -1, dargs > 0)
    call slabwire_distribute(distribution, gsizes, blocks, psizes, rank, ierr)
  end subroutine

  !> Takes up readers' changes, and waits while one has paused the run. All ranks call it once a step.
  subroutine slabwire_steer_mpi(writer, comm, ierr, timeout)
    use, intrinsic :: iso_c_binding, only: c_funloc, c_loc
    type(slabwire_writer), intent(in) :: writer
    integer, intent(in) :: comm
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: timeout
    integer, target :: held
    held = comm
    call slabwire_steer(writer, ierr, timeout, c_funloc(slabwire_broadcast_words), c_loc(held))
  end subroutine

  !> Broadcasts in whole words of 8 bytes, since some MPIs' modules take only one type in a file. It is not for users,
  !> but gfortran would drop it if it were private.
  subroutine slabwire_broadcast_words(bytes, count, context) bind(c)
    use, intrinsic :: iso_c_binding, only: c_f_pointer, c_int8_t, c_ptr, c_size_t
    use mpi
    integer(c_size_t), value :: count
    integer(c_int8_t), intent(inout) :: bytes(count)
    type(c_ptr), value :: context
    integer(int64) :: words((count + 7) / 8)
    integer, pointer :: comm
    integer :: ignored
    call c_f_pointer(context, comm)
    words = transfer(bytes, words, size(words))
    call MPI_Bcast(words(1), size(words), MPI_INTEGER8, 0, comm, ignored)
    bytes = transfer(words, bytes, count)
  end subroutine

  subroutine place_in(comm, rank, size, launch)
    use mpi
    integer, intent(in) :: comm
    integer, intent(out) :: rank, size
    integer(int64), intent(out) :: launch
    integer :: ignored
    launch = slabwire_launch_id()
    call MPI_Comm_rank(comm, rank, ignored)
    call MPI_Comm_size(comm, size, ignored)
    call MPI_Bcast(launch, 1, MPI_INTEGER8, 0, comm, ignored)
  end subroutine
end module
