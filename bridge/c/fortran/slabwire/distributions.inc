! Block, cyclic and block-cyclic layouts. Give slabwire_free each one that you make.

module slabwire_distributions
  use slabwire_core
  implicit none

  type :: slabwire_distribution
    type(c_ptr) :: handle = c_null_ptr
  end type

  interface slabwire_free
    module procedure free_distribution
  end interface

  interface
    integer(c_int) function c_distribute(distribution, axes, blocks, grid, rank, shape, column_major) &
      bind(c, name="slabwire_distribute")
      import
      type(c_ptr), intent(out) :: distribution
      integer(c_int), value :: axes, rank, column_major
      integer(c_int64_t), intent(in) :: blocks(*), grid(*), shape(*)
    end function

    integer(c_int) function c_distribute_scalapack(distribution, descriptor, nprow, npcol, myrow, mycol) &
      bind(c, name="slabwire_distribute_scalapack")
      import
      type(c_ptr), intent(out) :: distribution
      integer(c_int), intent(in) :: descriptor(9)
      integer(c_int), value :: nprow, npcol, myrow, mycol
    end function

    integer(c_int) function c_local_shape(distribution, axes, shape, local) bind(c, name="slabwire_local_shape")
      import
      type(c_ptr), value :: distribution, shape
      integer(c_int), value :: axes
      integer(c_int64_t), intent(inout) :: local(*)
    end function

    subroutine c_distribution_free(distribution) bind(c, name="slabwire_distribution_free")
      import
      type(c_ptr), intent(inout) :: distribution
    end subroutine
  end interface

contains

  !> Deals an array of this `shape` in blocks of `blocks(d)` indices, or SLABWIRE_BLOCK, to a `grid`. Ranks run along
  !> the grid's last dimension first, as in MPI_Cart_create. A rank beyond the grid holds nothing.
  subroutine slabwire_distribute(distribution, shape, blocks, grid, rank, ierr)
    type(slabwire_distribution), intent(out) :: distribution
    class(*), intent(in) :: shape(:)
    integer, intent(in) :: blocks(:), grid(:), rank
    integer, intent(out) :: ierr
    if (size(blocks) /= size(shape) .or. size(grid) /= size(shape)) then
      ierr = invalid("shape, blocks and grid differ in length; give each for every dimension")
    else
      ierr = c_distribute(distribution%handle, size(grid, kind=c_int), wide(blocks), wide(grid), int(rank, c_int), &
        wide(shape), 1_c_int)
    end if
  end subroutine

  !> Makes a distribution from a ScaLAPACK descriptor and the results of BLACS_GRIDINFO.
  subroutine slabwire_distribute_scalapack(distribution, descriptor, nprow, npcol, myrow, mycol, ierr)
    type(slabwire_distribution), intent(out) :: distribution
    integer, intent(in) :: descriptor(9), nprow, npcol, myrow, mycol
    integer, intent(out) :: ierr
    ierr = c_distribute_scalapack(distribution%handle, int(descriptor, c_int), int(nprow, c_int), int(npcol, c_int), &
      int(myrow, c_int), int(mycol, c_int))
  end subroutine

  !> The shape of this process's local array.
  subroutine slabwire_local_shape(distribution, local, ierr)
    type(slabwire_distribution), intent(in) :: distribution
    integer(c_int64_t), intent(out) :: local(:)
    integer, intent(out) :: ierr
    local = 0
    ierr = c_local_shape(distribution%handle, size(local, kind=c_int), c_null_ptr, local)
    local = reversed(local)
  end subroutine

  subroutine free_distribution(distribution)
    type(slabwire_distribution), intent(inout) :: distribution
    call c_distribution_free(distribution%handle)
  end subroutine
end module
