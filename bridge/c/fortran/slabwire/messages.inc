! Groups, and messages from rank to rank. As in MPI, a call takes an array of any type and rank, and a `type` such
! as SLABWIRE_DOUBLE. The whole array is the message, or the room for one.

module slabwire_messages
  use slabwire_records
  implicit none

  type :: slabwire_group
    type(c_ptr) :: handle = c_null_ptr
    integer :: rank = -1  !< -1 where this rank is not a member
    integer :: size = 0
  end type

  type :: slabwire_request
    type(c_ptr) :: handle = c_null_ptr
  end type

  !> The rank, tag and length of a message.
  type, bind(c) :: slabwire_envelope
    integer(c_int) :: rank
    integer(c_int64_t) :: tag
    integer(c_size_t) :: count
  end type

  interface slabwire_open
    module procedure open_group
  end interface

  interface slabwire_close
    module procedure close_group
  end interface

  interface slabwire_stop
    module procedure stop_group
  end interface

  interface slabwire_abort
    module procedure abort_group
  end interface

  interface
    integer(c_int) function c_group_open(group, file, job, jobs, place, settings, timeout) &
        bind(c, name="slabwire_group_open")
      import
      type(c_ptr), intent(inout) :: group
      character(kind=c_char), intent(in) :: file(*), job(*), jobs(*), settings(*)
      type(c_place), intent(in), optional :: place
      real(c_double), value :: timeout
    end function

    integer(c_int) function c_group_place(group, rank, size) bind(c, name="slabwire_group_place")
      import
      type(c_ptr), value :: group
      integer(c_int), intent(inout) :: rank, size
    end function

    integer(c_int) function c_group_ranks_of(group, job, ranks, room, count) bind(c, name="slabwire_group_ranks_of")
      import
      type(c_ptr), value :: group
      character(kind=c_char), intent(in) :: job(*)
      integer(c_int), intent(inout) :: ranks(*)
      integer(c_int), value :: room
      integer(c_int), intent(inout) :: count
    end function

    integer(c_int) function c_subgroup(subgroup, group, id, ranks, count) bind(c, name="slabwire_subgroup")
      import
      type(c_ptr), intent(inout) :: subgroup
      type(c_ptr), value :: group
      integer(c_int64_t), value :: id
      integer(c_int), intent(in) :: ranks(*)
      integer(c_int), value :: count
    end function

    integer(c_int) function c_group_close(group, timeout) bind(c, name="slabwire_group_close")
      import
      type(c_ptr), intent(inout) :: group
      real(c_double), value :: timeout
    end function

    integer(c_int) function c_group_stop(group) bind(c, name="slabwire_group_stop")
      import
      type(c_ptr), value :: group
    end function

    integer(c_int) function c_group_abort(group) bind(c, name="slabwire_group_abort")
      import
      type(c_ptr), intent(inout) :: group
    end function

    integer(c_int) function c_isend(group, data, count, type, rank, tag, request) bind(c, name="slabwire_isend")
      import
      type(c_ptr), value :: group, data
      integer(c_size_t), value :: count
      integer(c_int), value :: type, rank
      integer(c_int64_t), value :: tag
      type(c_ptr), intent(inout) :: request
    end function

    integer(c_int) function c_irecv(group, data, count, type, rank, tag, request) bind(c, name="slabwire_irecv")
      import
      type(c_ptr), value :: group, data
      integer(c_size_t), value :: count
      integer(c_int), value :: type, rank
      integer(c_int64_t), value :: tag
      type(c_ptr), intent(inout) :: request
    end function

    integer(c_int) function c_send(group, data, count, type, rank, tag, timeout) bind(c, name="slabwire_send")
      import
      type(c_ptr), value :: group, data
      integer(c_size_t), value :: count
      integer(c_int), value :: type, rank
      integer(c_int64_t), value :: tag
      real(c_double), value :: timeout
    end function

    integer(c_int) function c_recv(group, data, count, type, rank, tag, timeout, envelope) &
        bind(c, name="slabwire_recv")
      import
      type(c_ptr), value :: group, data
      integer(c_size_t), value :: count
      integer(c_int), value :: type, rank
      integer(c_int64_t), value :: tag
      real(c_double), value :: timeout
      type(slabwire_envelope), intent(inout), optional :: envelope
    end function

    integer(c_int) function c_probe(group, rank, tag, timeout, envelope) bind(c, name="slabwire_probe")
      import
      type(c_ptr), value :: group
      integer(c_int), value :: rank
      integer(c_int64_t), value :: tag
      real(c_double), value :: timeout
      type(slabwire_envelope), intent(inout), optional :: envelope
    end function

    integer(c_int) function c_test(request, has_ended, envelope) bind(c, name="slabwire_test")
      import
      type(c_ptr), intent(inout) :: request
      integer(c_int), intent(inout) :: has_ended
      type(slabwire_envelope), intent(inout), optional :: envelope
    end function

    integer(c_int) function c_wait(request, timeout, envelope) bind(c, name="slabwire_wait")
      import
      type(c_ptr), intent(inout) :: request
      real(c_double), value :: timeout
      type(slabwire_envelope), intent(inout), optional :: envelope
    end function

    subroutine c_request_free(request) bind(c, name="slabwire_request_free")
      import
      type(c_ptr), intent(inout) :: request
    end subroutine
  end interface

contains

  !> Waits until every rank of all `jobs`, such as "ocean, air", has opened it. The rest is as for a writer.
  subroutine open_group(group, file, job, jobs, ierr, rank, size, launch, settings, timeout)
    type(slabwire_group), intent(out) :: group
    character(*), intent(in) :: file, job, jobs
    integer, intent(out) :: ierr
    integer, intent(in), optional :: rank, size
    integer(c_int64_t), intent(in), optional :: launch
    character(*), intent(in), optional :: settings
    class(*), intent(in), optional :: timeout
    type(c_place), allocatable :: place
    call make_place(place, ierr, rank, size, launch)
    if (ierr /= SLABWIRE_OK) return
    ierr = c_group_open(group%handle, to_c(file), to_c(job), to_c(jobs), place, to_c(settings), number(timeout, forever))
    if (ierr == SLABWIRE_OK) ierr = c_group_place(group%handle, group%rank, group%size)
  end subroutine

  !> The ranks that belong to a job.
  subroutine slabwire_ranks_of(group, job, ranks, ierr)
    type(slabwire_group), intent(in) :: group
    character(*), intent(in) :: job
    integer, allocatable, intent(out) :: ranks(:)
    integer, intent(out) :: ierr
    integer(c_int) :: found(group%size), count
    count = 0
    ierr = c_group_ranks_of(group%handle, to_c(job), found, group%size, count)
    ranks = found(:count)
  end subroutine

  !> The group of these ranks, in this order. It does not communicate. Members give the same `id` and ranks.
  subroutine slabwire_subgroup(subgroup, group, id, ranks, ierr)
    type(slabwire_group), intent(out) :: subgroup
    type(slabwire_group), intent(in) :: group
    integer, intent(in) :: id, ranks(:)
    integer, intent(out) :: ierr
    ierr = c_subgroup(subgroup%handle, group%handle, wide_one(id), ranks, size(ranks))
    if (c_associated(subgroup%handle)) ierr = c_group_place(subgroup%handle, subgroup%rank, subgroup%size)
  end subroutine

  !> Waits until this rank's messages have arrived, or their receivers have closed.
  !> A job's rank 0 also waits for its other ranks to close.
  subroutine close_group(group, ierr, timeout)
    type(slabwire_group), intent(inout) :: group
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: timeout
    ierr = c_group_close(group%handle, number(timeout, forever))
  end subroutine

  !> Any thread may call this. A call that waits ends with SLABWIRE_STOPPED. Then close the group as usual.
  subroutine stop_group(group, ierr)
    type(slabwire_group), intent(in) :: group
    integer, intent(out) :: ierr
    ierr = c_group_stop(group%handle)
  end subroutine

  subroutine abort_group(group, ierr)
    type(slabwire_group), intent(inout) :: group
    integer, intent(out) :: ierr
    ierr = c_group_abort(group%handle)
  end subroutine

  !> Starts a send. Declare the array `asynchronous`, and leave it alone until the request has ended. Give no
  !> expression.
  subroutine slabwire_isend(group, array, type, to, tag, request, ierr)
    type(slabwire_group), intent(in) :: group
    type(*), intent(in), target, asynchronous :: array(..)
    integer, intent(in) :: type, to, tag
    type(slabwire_request), intent(out) :: request
    integer, intent(out) :: ierr
    type(c_ptr) :: address
    integer(c_size_t) :: count
    ierr = SLABWIRE_OK
    call locate(array, type, address, count, ierr)
    if (ierr == SLABWIRE_OK) ierr = c_isend(group%handle, address, count, type, to, wide_one(tag), request%handle)
  end subroutine

  !> Starts a receive, with the same rules for the array as for a send. `from` and `tag` may be SLABWIRE_ANY, and the
  !> message may be shorter than the array.
  subroutine slabwire_irecv(group, array, type, from, tag, request, ierr)
    type(slabwire_group), intent(in) :: group
    type(*), intent(inout), target, asynchronous :: array(..)
    integer, intent(in) :: type, from, tag
    type(slabwire_request), intent(out) :: request
    integer, intent(out) :: ierr
    type(c_ptr) :: address
    integer(c_size_t) :: count
    ierr = SLABWIRE_OK
    call locate(array, type, address, count, ierr)
    if (ierr == SLABWIRE_OK) ierr = c_irecv(group%handle, address, count, type, from, wide_one(tag), request%handle)
  end subroutine

  !> Sends, and waits. After a timeout, the message is still on its way.
  subroutine slabwire_send(group, array, type, to, tag, ierr, timeout)
    type(slabwire_group), intent(in) :: group
    type(*), intent(in), target :: array(..)
    integer, intent(in) :: type, to, tag
    class(*), intent(in), optional :: timeout
    integer, intent(out) :: ierr
    type(c_ptr) :: address
    integer(c_size_t) :: count
    ierr = SLABWIRE_OK
    call locate(array, type, address, count, ierr)
    if (ierr == SLABWIRE_OK) ierr = c_send(group%handle, address, count, type, to, wide_one(tag), number(timeout, forever))
  end subroutine

  !> Receives a message. The timeout limits only the wait for the message to begin.
  subroutine slabwire_recv(group, array, type, from, tag, ierr, envelope, timeout)
    type(slabwire_group), intent(in) :: group
    type(*), intent(inout), target :: array(..)
    integer, intent(in) :: type, from, tag
    type(slabwire_envelope), intent(inout), optional :: envelope
    class(*), intent(in), optional :: timeout
    integer, intent(out) :: ierr
    type(c_ptr) :: address
    integer(c_size_t) :: count
    ierr = SLABWIRE_OK
    call locate(array, type, address, count, ierr)
    if (ierr == SLABWIRE_OK) ierr = c_recv(group%handle, address, count, type, from, wide_one(tag), &
      number(timeout, forever), envelope)
  end subroutine

  !> Waits for a message, and gives its envelope without receiving it.
  subroutine slabwire_probe(group, from, tag, envelope, ierr, timeout)
    type(slabwire_group), intent(in) :: group
    integer, intent(in) :: from, tag
    type(slabwire_envelope), intent(inout) :: envelope
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: timeout
    ierr = c_probe(group%handle, from, wide_one(tag), number(timeout, forever), envelope)
  end subroutine

  subroutine slabwire_test(request, has_ended, ierr, envelope)
    type(slabwire_request), intent(inout) :: request
    logical, intent(out) :: has_ended
    integer, intent(out) :: ierr
    type(slabwire_envelope), intent(inout), optional :: envelope
    integer(c_int) :: answer
    answer = 0
    ierr = c_test(request%handle, answer, envelope)
    has_ended = answer /= 0
  end subroutine

  subroutine slabwire_wait(request, ierr, envelope, timeout)
    type(slabwire_request), intent(inout) :: request
    integer, intent(out) :: ierr
    type(slabwire_envelope), intent(inout), optional :: envelope
    class(*), intent(in), optional :: timeout
    ierr = c_wait(request%handle, number(timeout, forever), envelope)
  end subroutine

  !> Waits for each request in turn, and stops at the first that fails. The timeout is for each.
  subroutine slabwire_waitall(requests, ierr, envelopes, timeout)
    type(slabwire_request), intent(inout) :: requests(:)
    integer, intent(out) :: ierr
    type(slabwire_envelope), intent(inout), optional :: envelopes(size(requests))
    class(*), intent(in), optional :: timeout
    type(slabwire_envelope) :: envelope
    integer :: i
    ierr = SLABWIRE_OK
    do i = 1, size(requests)
      if (.not. c_associated(requests(i)%handle)) cycle
      call slabwire_wait(requests(i), ierr, envelope, timeout)
      if (ierr /= SLABWIRE_OK) return
      if (present(envelopes)) envelopes(i) = envelope
    end do
  end subroutine

  !> Gives the array back. A send goes on from a copy, and a receive is cancelled.
  subroutine slabwire_request_free(request)
    type(slabwire_request), intent(inout) :: request
    call c_request_free(request%handle)
  end subroutine
end module
