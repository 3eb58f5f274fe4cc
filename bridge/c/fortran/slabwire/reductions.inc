! Reductions. Dimensions and places count from 1, in Fortran's order.

module slabwire_reductions
  use slabwire_core
  use slabwire_distributions
  use slabwire_selections
  use slabwire_reading
  implicit none

  !> What the writer's ranks are to compute: "stats", "histogram", "mean", "sum", "min", "max" or "where".
  type :: slabwire_reducer
    character(:), allocatable :: name
    !> The dimensions of the selected array over which a mean, sum, min or max is taken. By default it is all.
    integer, allocatable :: dims(:)
    !> The variable that weights a mean or a sum.
    character(:), allocatable :: weights
    !> In place of dims: the sides of the blocks to coarsen, one for all dimensions or one for each.
    integer, allocatable :: factors(:)
    integer :: bins = 0
    !> The lowest and the highest value for "where", and if you like for a histogram.
    real(c_double), allocatable :: range(:)
  end type

  !> Places count the elements of the selected array. With no values they are 0.
  type, bind(c) :: slabwire_stats
    integer(c_int64_t) :: count
    real(c_double) :: min, max, mean, variance
    integer(c_int64_t) :: argmin, argmax
  end type

  type, bind(c) :: slabwire_found
    integer(c_int64_t) :: index
    real(c_double) :: value
  end type

  type, bind(c) :: c_reduction
    type(c_ptr) :: name = c_null_ptr, axes = c_null_ptr
    integer(c_size_t) :: axis_count = 0
    type(c_ptr) :: weights = c_null_ptr, factors = c_null_ptr
    integer(c_size_t) :: factor_count = 0, bins = 0
    type(c_ptr) :: range = c_null_ptr
  end type

  interface
    integer(c_int) function c_subscribe_reduced(reader, label, name, selection, reduction) &
      bind(c, name="slabwire_subscribe_reduced")
      import
      type(c_ptr), value :: reader, selection
      character(kind=c_char), intent(in) :: label(*), name(*)
      type(c_reduction), intent(in) :: reduction
    end function

    integer(c_int) function c_get_reduced(reader, label, name, selection, reduction, timeout) &
      bind(c, name="slabwire_get_reduced")
      import
      type(c_ptr), value :: reader, selection
      character(kind=c_char), intent(in) :: label(*), name(*)
      type(c_reduction), intent(in) :: reduction
      real(c_double), value :: timeout
    end function

    integer(c_int) function c_read_stats(reader, label, stats) bind(c, name="slabwire_read_stats")
      import
      type(c_ptr), value :: reader
      character(kind=c_char), intent(in) :: label(*)
      type(slabwire_stats), intent(out) :: stats
    end function

    integer(c_int) function c_read_found(reader, label, list, count) bind(c, name="slabwire_read_found")
      import
      type(c_ptr), value :: reader
      character(kind=c_char), intent(in) :: label(*)
      type(c_ptr), intent(out) :: list
      integer(c_size_t), intent(out) :: count
    end function
  end interface

contains

  !> Asks for a reduction in every step. Under `label`, slabwire_read then takes its result as real(8), or a
  !> histogram's as integer(8). slabwire_read_stats and slabwire_read_found take the others.
  subroutine slabwire_subscribe_reduced(reader, label, name, reduction, ierr, axes, selection)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: label, name
    type(slabwire_reducer), intent(in) :: reduction
    integer, intent(out) :: ierr
    type(slabwire_axis), intent(in), optional :: axes(:)
    type(slabwire_selection), intent(in), optional :: selection
    ierr = ask_for_reduction(reader, label, name, reduction, axes, selection)
  end subroutine

  !> Has a reduction of the current step computed, to be taken in the same way. It takes a round trip.
  subroutine slabwire_get_reduced(reader, label, name, reduction, ierr, axes, selection, timeout)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: label, name
    type(slabwire_reducer), intent(in) :: reduction
    integer, intent(out) :: ierr
    type(slabwire_axis), intent(in), optional :: axes(:)
    type(slabwire_selection), intent(in), optional :: selection
    class(*), intent(in), optional :: timeout
    ierr = ask_for_reduction(reader, label, name, reduction, axes, selection, number(timeout, forever))
  end subroutine

  subroutine slabwire_read_stats(reader, label, stats, ierr)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: label
    type(slabwire_stats), intent(out) :: stats
    integer, intent(out) :: ierr
    ierr = c_read_stats(reader%handle, to_c(label), stats)
    if (ierr /= SLABWIRE_OK) return
    stats%argmin = stats%argmin + 1
    stats%argmax = stats%argmax + 1
  end subroutine

  subroutine slabwire_read_found(reader, label, found, ierr)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: label
    type(slabwire_found), allocatable, intent(out) :: found(:)
    integer, intent(out) :: ierr
    type(slabwire_found), pointer :: records(:)
    type(c_ptr) :: first
    integer(c_size_t) :: count
    ierr = c_read_found(reader%handle, to_c(label), first, count)
    if (ierr /= SLABWIRE_OK) return
    allocate (found(count))
    if (count == 0) return
    call c_f_pointer(first, records, [count])
    found = records
    found%index = found%index + 1
  end subroutine

  !> Without a timeout, it subscribes.
  integer function ask_for_reduction(reader, label, name, reduction, axes, selection, timeout) result(ierr)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: label, name
    type(slabwire_reducer), intent(in), target :: reduction
    type(slabwire_axis), intent(in), optional :: axes(:)
    type(slabwire_selection), intent(in), optional :: selection
    real(c_double), intent(in), optional :: timeout
    type(c_reduction) :: own
    character(:, c_char), allocatable, target :: kind, weights
    integer(c_int), allocatable, target :: dims(:)
    integer(c_size_t), allocatable, target :: factors(:)
    type(c_ptr) :: handle
    ierr = SLABWIRE_OK
    if (allocated(reduction%name)) then
      kind = to_c(reduction%name)
      own%name = c_loc(kind(1:1))
    end if
    if (allocated(reduction%weights)) then
      weights = to_c(reduction%weights)
      own%weights = c_loc(weights(1:1))
    end if
    ! The lists have one spare element, since an empty array has no address.
    if (allocated(reduction%dims)) then
      if (any(reduction%dims < 1)) ierr = invalid('the dimensions of a reduction count from 1')
      ! Fortran's first dimension is C's last.
      dims = [-reduction%dims, 0]
      own%axes = c_loc(dims)
      own%axis_count = size(reduction%dims)
    end if
    if (allocated(reduction%factors)) then
      factors = [max(reduction%factors(size(reduction%factors):1:-1), 0), 0]
      own%factors = c_loc(factors)
      own%factor_count = size(reduction%factors)
    end if
    if (allocated(reduction%range)) then
      if (size(reduction%range) /= 2) ierr = invalid('the range of a reduction needs two numbers')
      if (ierr == SLABWIRE_OK) own%range = c_loc(reduction%range)
    end if
    own%bins = max(reduction%bins, 0)
    if (ierr /= SLABWIRE_OK) return
    call make_selection(handle, ierr, axes, selection)
    if (ierr == SLABWIRE_OK .and. present(timeout)) then
      ierr = c_get_reduced(reader%handle, to_c(label), to_c(name), handle, own, timeout)
    else if (ierr == SLABWIRE_OK) then
      ierr = c_subscribe_reduced(reader%handle, to_c(label), to_c(name), handle, own)
    end if
    call c_selection_free(handle)
  end function
end module
