! Calls every subroutine that the release had for WaitIO. It is block 1, of one rank, and waitio.c is block 0.
! This program is frozen, as surface.f90 is.
program block
  implicit none
  include "waitio_mpif.h"
  integer, parameter :: own(2) = [3, 30], counts(2) = 1, turned(2) = [1, 0], int = WAITIO_MPI_INTEGER
  integer :: ierr, heads, round, number, got(2), requests(WAITIO_REQUEST_SIZE, 2), statuses(WAITIO_STATUS_SIZE, 2)

  call waitio_init(100, ierr); call check("init", .true.)
  call waitio_pb_size(number, ierr); call check("pb_size", number == 2)
  call waitio_pb_rank(number, ierr); call check("pb_rank", number == 1)
  call waitio_get_nprocs(got, ierr); call check("get_nprocs", all(got == 1))
  call waitio_create_universe(WAITIO_SOLVER_COMM, ierr); call check("create_universe", .true.)
  call waitio_create_universe_pbhead(heads, ierr); call check("create_universe_pbhead", .true.)
  call waitio_group_rank(heads, number, ierr); call check("group_rank", number == 1)
  call waitio_group_size(heads, number, ierr); call check("group_size", number == 2)
  call waitio_mpi_irecv(got, 1, int, 1, 5, heads, requests(:, 1), ierr)
  call waitio_test(requests(:, 1), ierr)
  if (ierr /= 1) error stop "test"
  call waitio_mpi_send(own, 1, int, 1, 5, heads, ierr)
  call waitio_wait(requests(:, 1), ierr); call check("wait", got(1) == 3)
  do round = 1, 2
    call exchange(WAITIO_SOLVER_COMM)
  end do
  call waitio_finalize(ierr); call check("finalize", .true.)
  print "(a)", "block 1 has passed"

contains

  subroutine exchange(comm)
    integer, intent(in) :: comm
    call waitio_mpi_type_size(WAITIO_MPI_DOUBLE_PRECISION, number, ierr); call check("type_size", number == 8)
    call waitio_mpi_irecv(got, 1, int, 0, 1, comm, requests(:, 1), ierr)
    call waitio_mpi_isend(own, 1, int, 0, 1, comm, requests(:, 2), ierr)
    call waitio_mpi_waitall(2, requests, statuses, ierr)
    call check("waitall", got(1) == 2 .and. all(statuses(:, 1) == [0, 0, 1, 4]))
    call waitio_mpi_recv(got, 1, int, 0, 2, comm, ierr); call check("recv", got(1) == 20)
    call waitio_mpi_send(own(2:), 1, int, 0, 2, comm, ierr); call check("send", .true.)
    call waitio_mpi_barrier(comm, ierr); call check("barrier", .true.)
    got = own
    call waitio_mpi_bcast(got, 1, int, 1, comm, ierr); call check("bcast", .true.)
    call waitio_mpi_reduce(own, got, 1, int, WAITIO_MPI_SUM, 0, comm, ierr); call check("reduce", .true.)
    call waitio_mpi_allreduce(own, got, 1, int, WAITIO_MPI_MAX, comm, ierr); call check("allreduce", got(1) == 3)
    call waitio_mpi_scan(own, got, 1, int, WAITIO_MPI_SUM, comm, ierr); call check("scan", got(1) == 5)
    call waitio_mpi_exscan(own, got, 1, int, WAITIO_MPI_MIN, comm, ierr); call check("exscan", got(1) == 2)
    call waitio_mpi_gather(own, got, 1, int, 0, comm, ierr); call check("gather", .true.)
    call waitio_mpi_allgather(own(2:), got, 1, int, comm, ierr); call check("allgather", all(got == [20, 30]))
    call waitio_mpi_scatter(own, 1, int, got, 1, int, 1, comm, ierr); call check("scatter", got(1) == 30)
    call waitio_mpi_scatterv(own, counts, turned, int, got, 1, int, 0, comm, ierr); call check("scatterv", got(1) == 2)
    call waitio_mpi_gatherv(own, 1, int, got, counts, turned, int, 0, comm, ierr); call check("gatherv", .true.)
    call waitio_mpi_allgatherv(own(2:), 1, int, got, counts, turned, int, comm, ierr)
    call check("allgatherv", all(got == [30, 20]))
    call waitio_mpi_alltoall(own, 1, int, got, 1, int, comm, ierr); call check("alltoall", all(got == [20, 30]))
  end subroutine

  subroutine check(what, holds)
    character(*), intent(in) :: what
    logical, intent(in) :: holds
    if (ierr /= 0 .or. .not. holds) error stop what
  end subroutine
end program
