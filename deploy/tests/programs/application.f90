! Prints its argument, and this process's place in its own application.
program application
  use mpi
  use slabwire_mpi
  implicit none
  character(16) :: name
  integer :: comm, rank, ranks, ierr
  call MPI_Init(ierr)
  comm = slabwire_application_comm()
  call MPI_Comm_rank(comm, rank, ierr)
  call MPI_Comm_size(comm, ranks, ierr)
  call get_command_argument(1, name)
  print '(a, 1x, i0, " of ", i0)', trim(name), rank, ranks
  call MPI_Finalize(ierr)
end program
