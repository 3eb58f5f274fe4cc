! The reader's calls, but for those that take an array. A timeout is in seconds; absent, it never runs out.

module slabwire_reading
  use slabwire_core
  use slabwire_selections
  implicit none

  type :: slabwire_reader
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(c) :: slabwire_step
    integer(c_int64_t) :: index
    integer(c_int64_t) :: skipped  !< since the previous step that this reader got
    integer(c_int64_t) :: run      !< differs between launches of the writer
    real(c_double) :: time         !< NaN if it has none
    real(c_double) :: age          !< seconds since the writer ended it
  end type

  type :: text
    character(:), allocatable :: text
  end type

  !> Either `texts` or `numbers` is allocated. Integers are in `integers` too.
  type :: slabwire_attribute
    character(:), allocatable :: key
    type(text), allocatable :: texts(:)
    real(c_double), allocatable :: numbers(:)
    integer(c_int64_t), allocatable :: integers(:)
  end type

  type :: slabwire_variable
    character(:), allocatable :: name
    integer :: type
    integer(c_int64_t), allocatable :: shape(:)
    logical :: is_static
    type(slabwire_attribute), allocatable :: attributes(:)
  end type

  real(c_double), parameter :: forever = -1

  interface slabwire_open
    module procedure open_reader
  end interface

  interface slabwire_close
    module procedure close_reader
  end interface

  interface slabwire_abort
    module procedure abort_reader
  end interface

  interface slabwire_stop
    module procedure stop_reader
  end interface

  abstract interface
    integer(c_int) function c_ending(reader) bind(c)
      import
      type(c_ptr), intent(inout) :: reader
    end function
  end interface

  procedure(c_ending), bind(c, name="slabwire_reader_close") :: c_reader_close
  procedure(c_ending), bind(c, name="slabwire_reader_abort") :: c_reader_abort

  interface
    integer(c_int) function c_reader_stop(reader) bind(c, name="slabwire_reader_stop")
      import
      type(c_ptr), value :: reader
    end function

    integer(c_int) function c_reader_open(reader, file, job, source, policy, place, settings) &
      bind(c, name="slabwire_reader_open")
      import
      type(c_ptr), intent(out) :: reader
      character(kind=c_char), intent(in) :: file(*), job(*), source(*), settings(*)
      integer(c_int), value :: policy
      type(c_place), intent(in), optional :: place
    end function

    integer(c_int) function c_variables(reader, timeout, list, count) bind(c, name="slabwire_variables")
      import
      type(c_ptr), value :: reader
      real(c_double), value :: timeout
      type(c_ptr), intent(out) :: list
      integer(c_size_t), intent(out) :: count
    end function

    integer(c_int) function c_subscribe_as(reader, label, name, selection) bind(c, name="slabwire_subscribe_as")
      import
      type(c_ptr), value :: reader, selection
      character(kind=c_char), intent(in) :: label(*), name(*)
    end function

    integer(c_int) function c_unsubscribe(reader, name) bind(c, name="slabwire_unsubscribe")
      import
      type(c_ptr), value :: reader
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function c_next(reader, timeout, step) bind(c, name="slabwire_next")
      import
      type(c_ptr), value :: reader
      real(c_double), value :: timeout
      type(slabwire_step), intent(inout) :: step
    end function

    integer(c_int) function c_ack(reader) bind(c, name="slabwire_ack")
      import
      type(c_ptr), value :: reader
    end function

    integer(c_int) function c_applied(reader, name, selection, yes) bind(c, name="slabwire_applied")
      import
      type(c_ptr), value :: reader, selection
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), intent(inout) :: yes
    end function

    integer(c_int) function c_read(reader, name, array) bind(c, name="slabwire_read")
      import
      type(c_ptr), value :: reader
      character(kind=c_char), intent(in) :: name(*)
      type(c_array), intent(out) :: array
    end function

    integer(c_int) function c_get(reader, name, selection, timeout, array) bind(c, name="slabwire_get")
      import
      type(c_ptr), value :: reader, selection
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: timeout
      type(c_array), intent(out) :: array
    end function

    subroutine c_array_free(array) bind(c, name="slabwire_array_free")
      import
      type(c_array), intent(inout) :: array
    end subroutine

    integer(c_int) function c_received_bytes(reader, bytes) bind(c, name="slabwire_received_bytes")
      import
      type(c_ptr), value :: reader
      integer(c_int64_t), intent(out) :: bytes
    end function
  end interface

contains

  !> Waits for nobody. `source` is the writer's job. The rest is as for a writer.
  subroutine open_reader(reader, file, job, source, policy, ierr, rank, size, launch, settings)
    type(slabwire_reader), intent(out) :: reader
    character(*), intent(in) :: file, job, source
    integer, intent(in) :: policy
    integer, intent(out) :: ierr
    integer, intent(in), optional :: rank, size
    integer(c_int64_t), intent(in), optional :: launch
    character(*), intent(in), optional :: settings
    type(c_place), allocatable :: place
    call make_place(place, ierr, rank, size, launch)
    if (ierr /= SLABWIRE_OK) return
    ierr = c_reader_open(reader%handle, to_c(file), to_c(job), to_c(source), int(policy, c_int), place, to_c(settings))
  end subroutine

  !> The current step's variables. Before the first step, it waits for the writer's.
  subroutine slabwire_variables(reader, variables, ierr, timeout)
    type(slabwire_reader), intent(in) :: reader
    type(slabwire_variable), allocatable, intent(out) :: variables(:)
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: timeout
    type(c_variable), pointer :: list(:)
    type(c_attribute), pointer :: attributes(:)
    type(c_ptr) :: first
    integer(c_size_t) :: count
    integer :: i, j
    ierr = c_variables(reader%handle, number(timeout, forever), first, count)
    if (ierr /= SLABWIRE_OK) return
    call c_f_pointer(first, list, [count])
    allocate (variables(count))
    do i = 1, size(list)
      variables(i)%name = from_c(list(i)%name)
      variables(i)%type = list(i)%type
      variables(i)%shape = from_c_axes(list(i)%shape, int(list(i)%axes))
      variables(i)%is_static = list(i)%is_static /= 0
      call c_f_pointer(list(i)%attributes, attributes, [list(i)%attribute_count])
      allocate (variables(i)%attributes(size(attributes)))
      do j = 1, size(attributes)
        call copy_attribute(attributes(j), variables(i)%attributes(j))
      end do
    end do
  end subroutine

  subroutine copy_attribute(from, to)
    type(c_attribute), intent(in) :: from
    type(slabwire_attribute), intent(out) :: to
    type(c_ptr), pointer :: texts(:)
    real(c_double), pointer :: numbers(:)
    integer(c_int64_t), pointer :: integers(:)
    integer :: order(from%count), i
    to%key = from_c(from%key)
    order = attribute_order(to%key, size(order))
    if (c_associated(from%texts)) then
      call c_f_pointer(from%texts, texts, [from%count])
      allocate (to%texts(from%count))
      do i = 1, size(order)
        to%texts(i)%text = from_c(texts(order(i)))
      end do
    end if
    if (c_associated(from%numbers)) then
      call c_f_pointer(from%numbers, numbers, [from%count])
      to%numbers = numbers(order)
    end if
    if (c_associated(from%integers)) then
      call c_f_pointer(from%integers, integers, [from%count])
      to%integers = integers(order)
    end if
  end subroutine

  !> Asks for a part of a variable in every step, or for all of it. A change applies from some later step.
  !> With a `label`, steps hold the part under that, so a reader can take several parts of one variable.
  subroutine slabwire_subscribe(reader, name, ierr, axes, label, selection, distribution)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: name
    integer, intent(out) :: ierr
    type(slabwire_axis), intent(in), optional :: axes(:)
    type(slabwire_selection), intent(in), optional :: selection
    type(slabwire_distribution), intent(in), optional :: distribution
    character(*), intent(in), optional :: label
    character(:, c_char), allocatable :: held_as
    type(c_ptr) :: handle
    held_as = to_c(name)
    if (present(label)) held_as = to_c(label)
    call make_selection(handle, ierr, axes, selection, distribution)
    if (ierr == SLABWIRE_OK) ierr = c_subscribe_as(reader%handle, held_as, to_c(name), handle)
    call c_selection_free(handle)
  end subroutine

  subroutine slabwire_unsubscribe(reader, name, ierr)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: name
    integer, intent(out) :: ierr
    ierr = c_unsubscribe(reader%handle, to_c(name))
  end subroutine

  !> Releases the current step, and waits for one that every rank holds. After the last, ierr is SLABWIRE_END.
  subroutine slabwire_next(reader, step, ierr, timeout)
    type(slabwire_reader), intent(in) :: reader
    type(slabwire_step), intent(inout) :: step
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: timeout
    ierr = c_next(reader%handle, number(timeout, forever), step)
  end subroutine

  !> With "ack = manual": this rank needs none of the steps so far again, as after its own checkpoint.
  subroutine slabwire_ack(reader, ierr)
    type(slabwire_reader), intent(in) :: reader
    integer, intent(out) :: ierr
    ierr = c_ack(reader%handle)
  end subroutine

  !> What a subscription brought in the current step: its shape, its lowest index on each axis of the
  !> variable, and how many of its elements no rank wrote.
  subroutine slabwire_inquire(reader, name, ierr, shape, start, missing)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: name
    integer, intent(out) :: ierr
    integer(c_int64_t), allocatable, intent(out), optional :: shape(:), start(:)
    integer(c_int64_t), intent(out), optional :: missing
    type(c_array) :: array
    ierr = c_read(reader%handle, to_c(name), array)
    if (ierr /= SLABWIRE_OK) return
    if (present(shape)) shape = from_c_axes(array%shape, int(array%axes))
    if (present(start)) start = from_c_axes(array%start, int(array%variable_axes)) + 1
    if (present(missing)) missing = array%missing
    call c_array_free(array)
  end subroutine

  !> Whether this selection is the one that applied to a subscription in the current step.
  subroutine slabwire_applied(reader, name, yes, ierr, axes, selection, distribution)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: name
    logical, intent(out) :: yes
    integer, intent(out) :: ierr
    type(slabwire_axis), intent(in), optional :: axes(:)
    type(slabwire_selection), intent(in), optional :: selection
    type(slabwire_distribution), intent(in), optional :: distribution
    type(c_ptr) :: handle
    integer(c_int) :: answer
    answer = 0
    call make_selection(handle, ierr, axes, selection, distribution)
    if (ierr == SLABWIRE_OK) ierr = c_applied(reader%handle, to_c(name), handle, answer)
    call c_selection_free(handle)
    yes = answer /= 0
  end subroutine

  !> The array bytes that this rank has received so far.
  subroutine slabwire_received_bytes(reader, bytes, ierr)
    type(slabwire_reader), intent(in) :: reader
    integer(c_int64_t), intent(out) :: bytes
    integer, intent(out) :: ierr
    ierr = c_received_bytes(reader%handle, bytes)
  end subroutine

  !> Releases the current step, and leaves.
  subroutine close_reader(reader, ierr)
    type(slabwire_reader), intent(inout) :: reader
    integer, intent(out) :: ierr
    ierr = c_reader_close(reader%handle)
  end subroutine

  !> Any thread may call this. A call that waits ends with SLABWIRE_STOPPED. Then close the reader as usual.
  subroutine stop_reader(reader, ierr)
    type(slabwire_reader), intent(in) :: reader
    integer, intent(out) :: ierr
    ierr = c_reader_stop(reader%handle)
  end subroutine

  !> Leaves at once, and does not release the current step.
  subroutine abort_reader(reader, ierr)
    type(slabwire_reader), intent(inout) :: reader
    integer, intent(out) :: ierr
    ierr = c_reader_abort(reader%handle)
  end subroutine

  !> Every call that fills an array ends up here. It frees `array`.
  integer function fill(array, name, data, type, extents, bytes) result(ierr)
    type(c_array), intent(inout) :: array
    character(*), intent(in) :: name
    type(c_ptr), intent(in) :: data
    integer, intent(in) :: type, bytes
    integer(c_int64_t), intent(in) :: extents(:)
    character(*), parameter :: names(13) = [character(11) :: "logical(1)", "integer(1)", "integer(2)", &
      "integer(4)", "integer(8)", "integer(1)", "integer(2)", "integer(4)", "integer(8)", "real(4)", "real(8)", &
      "complex(4)", "complex(8)"]
    integer(c_int64_t) :: shape(array%axes)
    shape = from_c_axes(array%shape, int(array%axes))
    ! Fortran has no unsigned integers, so they go into signed ones of their size.
    if (array%type < 1 .or. array%type > size(names)) then
      ierr = invalid('"' // trim(name) // '" holds records; subscribe to it, and use slabwire_read_records')
    else if (names(array%type) // listed(shape) == names(type) // listed(extents)) then
      call c_copy(data, array%data, array%elements * bytes)
      ierr = SLABWIRE_OK
    else
      ierr = invalid('"' // trim(name) // '" is ' // trim(names(array%type)) // ' ' // listed(shape) &
        // ', but the array is ' // trim(names(type)) // ' ' // listed(extents) // '; make them agree')
    end if
    call c_array_free(array)
  end function
end module
