! What a reader takes on each axis. A list of these names the leading axes; the rest are taken whole.

module slabwire_selections
  use slabwire_core
  use slabwire_distributions
  implicit none

  type :: slabwire_axis
    private
    type(c_axis) :: c = c_axis(2, [0_c_int64_t, huge(0_c_int64_t), 1_c_int64_t, 0_c_int64_t])
  end type

  !> A combination of hyperslabs. Give it to slabwire_free when you are done with it.
  type :: slabwire_selection
    type(c_ptr) :: handle = c_null_ptr
  end type

  interface slabwire_combine
    module procedure combine_axes, combine_selection
  end interface

  interface slabwire_free
    module procedure free_selection
  end interface

  interface
    integer(c_int) function c_combine(selection, operation, other) bind(c, name="slabwire_combine")
      import
      type(c_ptr), intent(inout) :: selection
      integer(c_int), value :: operation
      type(c_ptr), value :: other
    end function

    integer(c_int) function c_elements(selection, elements) bind(c, name="slabwire_selection_elements")
      import
      type(c_ptr), value :: selection
      integer(c_int64_t), intent(out) :: elements
    end function

    integer(c_int) function c_select_distributed(selection, distribution) bind(c, name="slabwire_select_distributed")
      import
      type(c_ptr), intent(inout) :: selection
      type(c_ptr), value :: distribution
    end function

    integer(c_int) function c_select(selection, axes, count) bind(c, name="slabwire_select")
      import
      type(c_ptr), intent(out) :: selection
      type(c_axis), intent(in) :: axes(*)
      integer(c_size_t), value :: count
    end function

    subroutine c_selection_free(selection) bind(c, name="slabwire_selection_free")
      import
      type(c_ptr), intent(inout) :: selection
    end subroutine
  end interface

contains

  !> One index. The axis does not appear in the result.
  type(slabwire_axis) function slabwire_index(index) result(axis)
    class(*), intent(in) :: index
    axis%c = c_axis(1, [wide_one(index) - 1, 0_c_int64_t, 0_c_int64_t, 0_c_int64_t])
  end function

  !> Fortran's first:last:step, clipped to the shape. With no arguments it is the whole axis.
  type(slabwire_axis) function slabwire_range(first, last, step) result(axis)
    class(*), intent(in), optional :: first, last, step
    integer(c_int64_t), parameter :: far = huge(0_c_int64_t)
    integer(c_int64_t) :: from, to, stride
    stride = 1
    if (present(step)) stride = wide_one(step)
    from = merge(1_c_int64_t, far, stride > 0)
    to = merge(far, 1_c_int64_t, stride > 0)
    if (present(first)) from = wide_one(first)
    if (present(last)) to = wide_one(last)
    if (any([from, to, stride] == unfit)) axis%c%kind = 0
    ! C counts negative numbers from the end, so what lies before the start becomes -far.
    if (stride < 0) to = max(to, 1_c_int64_t) - 2
    axis%c%values(1:3) = [merge(from - 1, -far, from > 0), merge(to, -far, to >= 0), stride]
  end function

  !> HDF5's `count` blocks of `block` indices, `stride` apart. It must lie inside the shape.
  type(slabwire_axis) function slabwire_slab(start, stride, count, block) result(axis)
    class(*), intent(in) :: start, stride, count
    class(*), intent(in), optional :: block
    axis%c = c_axis(3, [wide_one(start) - 1, wide_one(stride), wide_one(count), 1_c_int64_t])
    if (present(block)) axis%c%values(4) = wide_one(block)
  end function

  !> This reader rank's even part of the axis.
  type(slabwire_axis) function slabwire_share() result(axis)
    axis%c%kind = 4
  end function

  !> Combines the selection with a hyperslab, which has slabwire_slab for every dimension. A new selection becomes
  !> the set of its indices. A combination arrives as a list, in array element order.
  subroutine combine_axes(selection, operation, axes, ierr)
    type(slabwire_selection), intent(inout) :: selection
    integer, intent(in) :: operation
    type(slabwire_axis), intent(in) :: axes(:)
    integer, intent(out) :: ierr
    type(slabwire_selection) :: other
    call make_selection(other%handle, ierr, axes)
    if (ierr == SLABWIRE_OK) call combine_selection(selection, operation, other, ierr)
    call free_selection(other)
  end subroutine

  subroutine combine_selection(selection, operation, other, ierr)
    type(slabwire_selection), intent(inout) :: selection
    integer, intent(in) :: operation
    type(slabwire_selection), intent(in) :: other
    integer, intent(out) :: ierr
    ierr = c_combine(selection%handle, int(operation, c_int), other%handle)
  end subroutine

  subroutine slabwire_elements(selection, elements, ierr)
    type(slabwire_selection), intent(in) :: selection
    integer(c_int64_t), intent(out) :: elements
    integer, intent(out) :: ierr
    ierr = c_elements(selection%handle, elements)
  end subroutine

  subroutine free_selection(selection)
    type(slabwire_selection), intent(inout) :: selection
    call c_selection_free(selection%handle)
  end subroutine

  !> Makes a C selection, which the caller frees. NULL is the whole variable.
  subroutine make_selection(handle, ierr, axes, selection, distribution)
    type(c_ptr), intent(out) :: handle
    integer, intent(out) :: ierr
    type(slabwire_axis), intent(in), optional :: axes(:)
    type(slabwire_selection), intent(in), optional :: selection
    type(slabwire_distribution), intent(in), optional :: distribution
    handle = c_null_ptr
    ierr = SLABWIRE_OK
    if (present(axes) .and. present(selection)) then
      ierr = invalid("both axes and a selection are given; give one")
    else if (present(selection)) then
      ierr = c_combine(handle, int(SLABWIRE_UNION, c_int), selection%handle)
    else if (present(axes)) then
      ierr = from_axes(handle, axes)
    end if
    if (ierr == SLABWIRE_OK .and. present(distribution)) ierr = c_select_distributed(handle, distribution%handle)
  end subroutine

  integer function from_axes(handle, axes) result(ierr)
    type(c_ptr), intent(inout) :: handle
    type(slabwire_axis), intent(in) :: axes(:)
    type(c_axis) :: list(0:size(axes))
    integer :: first, i
    list = [c_axis(5, 0), (axes(i)%c, i = size(axes), 1, -1)]
    do i = 1, size(axes)
      if (list(i)%kind == 0) then
        ierr = invalid("slabwire_range was given what is not an integer; convert it")
        return
      else if (any(list(i)%kind == [1, 3]) .and. list(i)%values(1) < 0) then
        ierr = invalid("the selection has the index " // listed(list(i)%values(1:1) + 1) // "; count from 1")
        return
      end if
    end do
    ! A hyperslab names every axis, and has no ellipsis.
    first = merge(1, 0, all(list(1:)%kind == 3))
    ierr = c_select(handle, list(first:), size(list(first:), kind=c_size_t))
  end function
end module
