! Texts, numbers and faults, on their way between Fortran and C.

module slabwire_core
  use slabwire_c
  use slabwire_constants
  implicit none

  integer(c_int64_t), parameter :: unfit = -huge(0_c_int64_t)

  !> The bits of a quiet NaN. The module does no arithmetic on reals, so that it trips no trap and sets no flag.
  integer(c_int64_t), protected :: nan_bits = shiftl(4095_c_int64_t, 51)

  interface
    !> A random launch id, for one rank to draw and hand to the others.
    integer(c_int64_t) function slabwire_launch_id() bind(c)
      import
    end function
  end interface

contains

  !> Returns the message of this thread's last failure.
  function slabwire_message() result(message)
    character(:), allocatable :: message
    message = from_c(c_message())
    if (index(message, " axis ") > 0 .or. index(message, "shape [") > 0) &
      message = message // " (axes and indices are given as in C: the last axis first, and counting from 0)"
  end function

  integer function invalid(message)
    character(*), intent(in) :: message
    invalid = c_fail(int(SLABWIRE_INVALID, c_int), to_c(message))
  end function

  !> Makes a C string, without the trailing blanks. An absent text gives an empty one.
  function to_c(text)
    character(*), intent(in), optional :: text
    character(:, c_char), allocatable :: to_c
    to_c = c_null_char
    if (present(text)) to_c = trim(text) // c_null_char
  end function

  function from_c(pointer) result(text)
    type(c_ptr), intent(in) :: pointer
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(pointer, letters, [c_strlen(pointer)])
    allocate (character(size(letters)) :: text)
    text = transfer(letters, text)
  end function

  !> Converts integers of any kind. Any other type gives `unfit`, which no call accepts.
  function wide(values)
    class(*), intent(in) :: values(:)
    integer(c_int64_t) :: wide(size(values))
    integer :: i
    wide = [(wide_one(values(i)), i = 1, size(values))]
  end function

  pure integer(c_int64_t) function wide_one(value)
    class(*), intent(in) :: value
    select type (value)
    type is (integer(c_int8_t)); wide_one = value
    type is (integer(c_int16_t)); wide_one = value
    type is (integer(c_int32_t)); wide_one = value
    type is (integer(c_int64_t)); wide_one = value
    class default; wide_one = unfit
    end select
  end function

  real(c_double) function nan()
    nan = transfer(nan_bits, nan)
  end function

  !> Converts a real or an integer of kind 4 or 8. An absent value gives `default`, and any other type gives NaN.
  real(c_double) function number(value, default)
    class(*), intent(in), optional :: value
    real(c_double), intent(in) :: default
    number = default
    if (.not. present(value)) return
    select type (value)
    type is (real(c_float)); number = c_from_real(value)
    type is (real(c_double)); number = value
    class default
      number = c_from_integer(wide_one(value))
      if (wide_one(value) == unfit) number = nan()
    end select
  end function

  !> Returns the array's shape. For an assumed-size array the last extent is -1, which the callers refuse.
  function extents(array)
    type(*), intent(in) :: array(..)
    integer(c_int64_t), allocatable :: extents(:)
    logical :: is_assumed_size
#ifdef __GFORTRAN__
    interface
      integer(c_int64_t) function slabwire_gfortran_last_lbound(array)
        import
        type(*), intent(in) :: array(..)
      end function
    end interface
#endif
    extents = shape(array, c_int64_t)
    is_assumed_size = any(extents(max(size(extents), 1):) == -1)
#ifdef __GFORTRAN__
    ! gfortran also gives -1 for an empty expression, whose bounds are 0:-1.
    if (is_assumed_size) is_assumed_size = slabwire_gfortran_last_lbound(array) /= 0
#endif
    extents = max(extents, 0_c_int64_t)
    if (is_assumed_size) extents(size(extents)) = -1
  end function

  function reversed(values)
    integer(c_int64_t), intent(in) :: values(:)
    integer(c_int64_t) :: reversed(size(values))
    reversed = values(size(values):1:-1)
  end function

  !> Reads a C list with one number for each axis, and returns it in Fortran's order.
  function from_c_axes(pointer, axes) result(values)
    type(c_ptr), intent(in) :: pointer
    integer, intent(in) :: axes
    integer(c_int64_t) :: values(axes)
    integer(c_int64_t), pointer :: list(:)
    call c_f_pointer(pointer, list, [axes])
    values = reversed(list)
  end function

  !> The order in which C holds an attribute's values. These attributes have one for each axis.
  function attribute_order(key, count) result(order)
    character(*), intent(in) :: key
    integer, intent(in) :: count
    integer :: order(count), i
    order = [(i, i = 1, count)]
    if (key == "origin" .or. key == "spacing" .or. key == "coordinates" .or. key == "dims") order = count + 1 - order
  end function

  function listed(values) result(text)
    integer(c_int64_t), intent(in) :: values(:)
    character(:), allocatable :: text
    character(24 * size(values) + 1) :: line
    write (line, "(*(i0, :, ', '))") values
    text = "(" // trim(line) // ")"
  end function

  !> Leaves `place` unallocated, and so absent, when the launcher is to give it.
  subroutine make_place(place, ierr, rank, size, launch)
    type(c_place), allocatable, intent(out) :: place
    integer, intent(out) :: ierr
    integer, intent(in), optional :: rank, size
    integer(c_int64_t), intent(in), optional :: launch
    ierr = SLABWIRE_OK
    if (present(rank) .and. present(size)) then
      place = c_place(int(rank, c_int), int(size, c_int), 0)
      if (present(launch)) place%launch = launch
    else if (present(rank) .or. present(size) .or. present(launch)) then
      ierr = invalid("rank, size or launch is given without both rank and size; give both")
    end if
  end subroutine
end module
