! The constants of WaitIO, over Slabwire, for fixed and free form.
! The calls are those of waitio.h and waitio_mpi.h, as subroutines
! with a last argument ierr. Their numbers are default integers.
! A status holds the result, rank, tag and bytes. Two calls differ:
!   WAITIO_CREATE_GROUP(gid, filter, order, group, ierr), with one
!     INTEGER FUNCTION filter(pbid, rank) for all blocks
!   WAITIO_GROUP_ISMEMBER(group, flag, ierr), where flag is 0 or 1
      INTEGER, PARAMETER :: WAITIO_REQUEST_SIZE = 22
      INTEGER, PARAMETER :: WAITIO_STATUS_SIZE = 4
      INTEGER, PARAMETER :: WAITIO_MPI_INT = 524289
      INTEGER, PARAMETER :: WAITIO_MPI_INTEGER = 524289
      INTEGER, PARAMETER :: WAITIO_MPI_LONG = 524290
      INTEGER, PARAMETER :: WAITIO_MPI_CHAR = 524291
      INTEGER, PARAMETER :: WAITIO_MPI_FLOAT = 524292
      INTEGER, PARAMETER :: WAITIO_MPI_DOUBLE = 524293
      INTEGER, PARAMETER :: WAITIO_MPI_DOUBLE_PRECISION = 524293
      INTEGER, PARAMETER :: WAITIO_MPI_SUM = 524289
      INTEGER, PARAMETER :: WAITIO_MPI_MAX = 524290
      INTEGER, PARAMETER :: WAITIO_MPI_MIN = 524291
      INTEGER WAITIO_SOLVER_COMM
      COMMON /WAITIO_SOLVER/ WAITIO_SOLVER_COMM
