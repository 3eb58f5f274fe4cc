! Two blocks of two ranks make a group of their last ranks, which exchange a long and a short message.
program calls
  use mpi
  implicit none
  include 'waitio_mpif.h'
  integer, external :: is_last
  integer :: group, block, rank, is_member, ierr, i
  integer :: requests(WAITIO_REQUEST_SIZE, 4)
  integer :: short(1), got(1), long(1000000), arrived(1000000)

  call mpi_init(ierr)
  call waitio_init(100, ierr); call check(ierr == 0)
  call waitio_pb_rank(block, ierr)
  call waitio_create_group(7, is_last, [2, 1], group, ierr); call check(ierr == 0)
  call waitio_group_ismember(group, is_member, ierr); call check(ierr == 0)
  if (is_member == 1) then
    call waitio_group_rank(group, rank, ierr); call check(rank == 1 - block)
    long = [(i + block, i = 1, size(long))]
    short = 40 + block
    call waitio_isend(group, block, long, -1, 5, requests(1, 1), ierr); call check(ierr < 0)
    call waitio_irecv(group, block, arrived, 4 * size(long), 5, requests(1, 1), ierr)
    call waitio_irecv(group, block, got, 4, 6, requests(1, 2), ierr)
    call waitio_isend(group, block, long, 4 * size(long), 5, requests(1, 3), ierr)
    call waitio_isend(group, block, short, 4, 6, requests(1, 4), ierr)
    do i = 1, 4
      call waitio_wait(requests(1, i), ierr); call check(ierr == 0)
    end do
    call check(all(arrived - long == 1 - 2 * block))
    print '(a, i0)', 'got ', got
  end if
  call waitio_finalize(ierr); call check(ierr == 0)
  call mpi_finalize(ierr)
contains
  subroutine check(holds)
    logical, intent(in) :: holds
    if (.not. holds) error stop 'a check has failed'
  end subroutine
end program

integer function is_last(block, rank)
  integer, intent(in) :: block, rank
  is_last = merge(1, 0, block >= 0 .and. rank == 1)
end function
