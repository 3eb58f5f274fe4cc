! Parameters that readers may change. A value is a real, an integer or a logical.

module slabwire_steering
  use slabwire_core
  use slabwire_writing, only: slabwire_writer, is_integer
  use slabwire_reading, only: slabwire_reader, forever
  implicit none

  type :: slabwire_parameter
    character(:), allocatable :: name
    integer :: type  !< SLABWIRE_DOUBLE, SLABWIRE_INT64 or SLABWIRE_BOOL
    real(c_double) :: value, low, high
  end type

  type, bind(c) :: c_parameter
    type(c_ptr) :: name
    integer(c_int) :: type
    real(c_double) :: value, low, high
  end type

  abstract interface
    integer(c_int) function c_ordering(reader) bind(c)
      import
      type(c_ptr), value :: reader
    end function
  end interface

  procedure(c_ordering), bind(c, name="slabwire_pause") :: c_pause
  procedure(c_ordering), bind(c, name="slabwire_resume") :: c_resume
  procedure(c_ordering), bind(c, name="slabwire_single_step") :: c_single_step

  interface
    integer(c_int) function c_declare(writer, name, type, value, low, high) bind(c, name="slabwire_declare")
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: type
      real(c_double), value :: value, low, high
    end function

    integer(c_int) function c_steer(writer, broadcast, context, timeout) bind(c, name="slabwire_steer")
      import
      type(c_ptr), value :: writer, context
      type(c_funptr), value :: broadcast
      real(c_double), value :: timeout
    end function

    integer(c_int) function c_value_of(writer, name, value) bind(c, name="slabwire_value_of")
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(out) :: value
    end function

    integer(c_int) function c_store(name, value, type, place) bind(c, name="slabwire_fortran_store")
      import
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: value
      integer(c_int), value :: type
      type(c_ptr), value :: place
    end function

    integer(c_int) function c_parameters(reader, list, count) bind(c, name="slabwire_parameters")
      import
      type(c_ptr), value :: reader
      type(c_ptr), intent(out) :: list
      integer(c_size_t), intent(out) :: count
    end function

    integer(c_int) function c_set_parameter(reader, name, value) bind(c, name="slabwire_set_parameter")
      import
      type(c_ptr), value :: reader
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: value
    end function

    integer(c_int) function c_is_paused(reader, yes) bind(c, name="slabwire_is_paused")
      import
      type(c_ptr), value :: reader
      integer(c_int), intent(inout) :: yes
    end function
  end interface

contains

  !> Declares a parameter that readers may change. All ranks make this call. A logical needs no range.
  subroutine slabwire_declare(writer, name, value, ierr, low, high)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: name
    class(*), intent(in) :: value
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: low, high
    integer(c_int) :: type
    type = merge(SLABWIRE_INT64, SLABWIRE_DOUBLE, is_integer(value))
    select type (value)
    type is (logical); type = SLABWIRE_BOOL
    end select
    ierr = c_declare(writer%handle, to_c(name), type, as_number(value), number(low, nan()), number(high, nan()))
  end subroutine

  !> Takes up readers' changes, and waits while one has paused the run. This is for a job of one rank; see
  !> slabwire_steer_mpi, or give a `broadcast` as in C.
  subroutine slabwire_steer(writer, ierr, timeout, broadcast, context)
    type(slabwire_writer), intent(in) :: writer
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: timeout
    type(c_funptr), intent(in), optional :: broadcast
    type(c_ptr), intent(in), optional :: context
    if (present(broadcast) .and. present(context)) then
      ierr = c_steer(writer%handle, broadcast, context, number(timeout, forever))
    else
      ierr = c_steer(writer%handle, c_null_funptr, c_null_ptr, number(timeout, forever))
    end if
  end subroutine

  subroutine slabwire_value_of(writer, name, value, ierr)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: name
    class(*), intent(inout), target :: value
    integer, intent(out) :: ierr
    real(c_double) :: found
    logical(c_bool), target :: is_on
    ierr = c_value_of(writer%handle, to_c(name), found)
    if (ierr /= SLABWIRE_OK) return
    select type (value)
    type is (real(c_double)); value = found
    type is (real(c_float)); ierr = c_store(to_c(name), found, SLABWIRE_FLOAT, c_loc(value))
    type is (integer(c_int32_t)); ierr = c_store(to_c(name), found, SLABWIRE_INT32, c_loc(value))
    type is (integer(c_int64_t)); ierr = c_store(to_c(name), found, SLABWIRE_INT64, c_loc(value))
    type is (logical)
      ierr = c_store(to_c(name), found, SLABWIRE_BOOL, c_loc(is_on))
      value = is_on
    class default; ierr = invalid('the place for "' // trim(name) // '" has another type; give a real, an integer or a logical')
    end select
  end subroutine

  !> The values that were in force for the current step.
  subroutine slabwire_parameters(reader, parameters, ierr)
    type(slabwire_reader), intent(in) :: reader
    type(slabwire_parameter), allocatable, intent(out) :: parameters(:)
    integer, intent(out) :: ierr
    type(c_parameter), pointer :: list(:)
    type(c_ptr) :: first
    integer(c_size_t) :: count
    integer :: i
    ierr = c_parameters(reader%handle, first, count)
    if (ierr /= SLABWIRE_OK) return
    call c_f_pointer(first, list, [count])
    allocate (parameters(count))
    do i = 1, size(list)
      parameters(i)%name = from_c(list(i)%name)
      parameters(i)%type = list(i)%type
      parameters(i)%value = list(i)%value
      parameters(i)%low = list(i)%low
      parameters(i)%high = list(i)%high
    end do
  end subroutine

  !> Asks the writer to change a parameter. One rank's call is enough, as it is to pause, resume or make a single step.
  subroutine slabwire_set_parameter(reader, name, value, ierr)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: name
    class(*), intent(in) :: value
    integer, intent(out) :: ierr
    ierr = c_set_parameter(reader%handle, to_c(name), as_number(value))
  end subroutine

  !> Pauses the writer until any reader resumes it, or this job is gone.
  subroutine slabwire_pause(reader, ierr)
    type(slabwire_reader), intent(in) :: reader
    integer, intent(out) :: ierr
    ierr = c_pause(reader%handle)
  end subroutine

  subroutine slabwire_resume(reader, ierr)
    type(slabwire_reader), intent(in) :: reader
    integer, intent(out) :: ierr
    ierr = c_resume(reader%handle)
  end subroutine

  subroutine slabwire_single_step(reader, ierr)
    type(slabwire_reader), intent(in) :: reader
    integer, intent(out) :: ierr
    ierr = c_single_step(reader%handle)
  end subroutine

  subroutine slabwire_is_paused(reader, yes, ierr)
    type(slabwire_reader), intent(in) :: reader
    logical, intent(out) :: yes
    integer, intent(out) :: ierr
    integer(c_int) :: answer
    answer = 0
    ierr = c_is_paused(reader%handle, answer)
    yes = answer /= 0
  end subroutine

  real(c_double) function as_number(value)
    class(*), intent(in) :: value
    select type (value)
    type is (logical); as_number = merge(1, 0, value)
    class default; as_number = number(value, 0.0_c_double)
    end select
  end function
end module
