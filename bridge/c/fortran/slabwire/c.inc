! The constants and structs of slabwire.h, and the C functions that all parts of the module use.

module slabwire_constants
  implicit none
  integer, parameter :: SLABWIRE_OK = 0, SLABWIRE_END = 1, SLABWIRE_TIMEOUT = 2, SLABWIRE_CONFIG = 3, &
    SLABWIRE_INVALID = 4, SLABWIRE_USAGE = 5, SLABWIRE_UNKNOWN_VARIABLE = 6, SLABWIRE_TOO_LARGE = 7, &
    SLABWIRE_FULL = 8, SLABWIRE_STEP_GONE = 9, SLABWIRE_STEP_VOID = 10, SLABWIRE_OVERRUN = 11, &
    SLABWIRE_PEER_LOST = 12, SLABWIRE_UNDELIVERED = 13, SLABWIRE_DUPLICATE = 14, SLABWIRE_REFUSED = 15, &
    SLABWIRE_NETWORK = 16, SLABWIRE_INTERNAL = 17, SLABWIRE_SPOOL = 18, SLABWIRE_MISMATCH = 19, &
    SLABWIRE_STOPPED = 20
  integer, parameter :: SLABWIRE_BOOL = 1, SLABWIRE_INT8 = 2, SLABWIRE_INT16 = 3, SLABWIRE_INT32 = 4, &
    SLABWIRE_INT64 = 5, SLABWIRE_UINT8 = 6, SLABWIRE_UINT16 = 7, SLABWIRE_UINT32 = 8, SLABWIRE_UINT64 = 9, &
    SLABWIRE_FLOAT = 10, SLABWIRE_DOUBLE = 11, SLABWIRE_FLOAT_COMPLEX = 12, SLABWIRE_DOUBLE_COMPLEX = 13
  integer, parameter :: SLABWIRE_POLICY_LATEST = 0, SLABWIRE_POLICY_ALL = 1
  integer, parameter :: SLABWIRE_UNION = 1, SLABWIRE_INTERSECTION = 2, SLABWIRE_DIFFERENCE = 3, &
    SLABWIRE_SYMMETRIC_DIFFERENCE = 4
  integer, parameter :: SLABWIRE_BLOCK = 0
  integer, parameter :: SLABWIRE_ANY = -1, SLABWIRE_SUM = 1, SLABWIRE_PRODUCT = 2, SLABWIRE_MIN = 3, SLABWIRE_MAX = 4
end module

module slabwire_c
  use, intrinsic :: iso_c_binding
  implicit none

  type, bind(c) :: c_place
    integer(c_int) :: rank, size
    integer(c_int64_t) :: launch
  end type

  type, bind(c) :: c_block
    type(c_ptr) :: data = c_null_ptr
    integer(c_int) :: type = 0, axes = 0
    type(c_ptr) :: count = c_null_ptr, buffer = c_null_ptr, corner = c_null_ptr, strides = c_null_ptr
  end type

  type, bind(c) :: c_axis
    integer(c_int) :: kind
    integer(c_int64_t) :: values(4)
  end type

  type, bind(c) :: c_array
    type(c_ptr) :: data
    integer(c_int) :: type, axes
    type(c_ptr) :: shape
    integer(c_size_t) :: elements, missing, variable_axes
    type(c_ptr) :: start, owner
  end type

  type, bind(c) :: c_attribute
    type(c_ptr) :: key
    integer(c_size_t) :: count
    type(c_ptr) :: texts, numbers, integers
  end type

  type, bind(c) :: c_variable
    type(c_ptr) :: name
    integer(c_int) :: type, axes
    type(c_ptr) :: shape
    integer(c_int) :: is_static
    integer(c_size_t) :: attribute_count
    type(c_ptr) :: attributes
  end type

  interface
    integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function

    subroutine c_copy(to, from, bytes) bind(c, name="slabwire_fortran_copy")
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
    end subroutine

    real(c_double) function c_from_real(value) bind(c, name="slabwire_fortran_from_real")
      import
      real(c_float), value :: value
    end function

    real(c_double) function c_from_integer(value) bind(c, name="slabwire_fortran_from_integer")
      import
      integer(c_int64_t), value :: value
    end function

    type(c_ptr) function c_message() bind(c, name="slabwire_message")
      import
    end function

    integer(c_int) function c_fail(status, message) bind(c, name="slabwire_fortran_fail")
      import
      integer(c_int), value :: status
      character(kind=c_char), intent(in) :: message(*)
    end function
  end interface
end module
