! The writer's calls, but for those that take an array.

module slabwire_writing
  use slabwire_core
  use slabwire_distributions
  implicit none

  type :: slabwire_writer
    type(c_ptr) :: handle = c_null_ptr
  end type

  integer, parameter :: as_put = 1, as_static = 2, as_rows = 3

  interface slabwire_open
    module procedure open_writer
  end interface

  interface slabwire_describe
    module procedure describe_one, describe_list
  end interface

  interface slabwire_close
    module procedure close_writer
  end interface

  interface slabwire_abort
    module procedure abort_writer
  end interface

  abstract interface
    integer(c_int) function c_on_writer(writer) bind(c)
      import
      type(c_ptr), value :: writer
    end function

    integer(c_int) function c_placing(writer, name, block, shape, start) bind(c)
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: name(*)
      type(c_block), intent(in) :: block
      integer(c_int64_t), intent(in), optional :: shape(*), start(*)
    end function

    integer(c_int) function c_dealing(writer, name, block, shape, distribution) bind(c)
      import
      type(c_ptr), value :: writer, shape, distribution
      character(kind=c_char), intent(in) :: name(*)
      type(c_block), intent(in) :: block
    end function

    integer(c_int) function c_describing(writer, variable, key, values, count) bind(c)
      import
      type(c_ptr), value :: writer, values
      character(kind=c_char), intent(in) :: variable(*), key(*)
      integer(c_size_t), value :: count
    end function
  end interface

  procedure(c_on_writer), bind(c, name="slabwire_end_step") :: c_end_step
  procedure(c_on_writer), bind(c, name="slabwire_abort_step") :: c_abort_step
  procedure(c_placing), bind(c, name="slabwire_put") :: c_put
  procedure(c_placing), bind(c, name="slabwire_put_static") :: c_put_static
  procedure(c_dealing), bind(c, name="slabwire_put_distributed") :: c_put_distributed
  procedure(c_dealing), bind(c, name="slabwire_put_static_distributed") :: c_put_static_distributed
  procedure(c_describing), bind(c, name="slabwire_describe_texts") :: c_describe_texts
  procedure(c_describing), bind(c, name="slabwire_describe_integers") :: c_describe_integers
  procedure(c_describing), bind(c, name="slabwire_describe_numbers") :: c_describe_numbers

  interface
    integer(c_int) function c_writer_open(writer, file, job, place, settings) bind(c, name="slabwire_writer_open")
      import
      type(c_ptr), intent(out) :: writer
      character(kind=c_char), intent(in) :: file(*), job(*), settings(*)
      type(c_place), intent(in), optional :: place
    end function

    integer(c_int) function c_describe_text(writer, variable, key, text) bind(c, name="slabwire_describe_text")
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: variable(*), key(*), text(*)
    end function

    integer(c_int) function c_describe_integer(writer, variable, key, value) bind(c, name="slabwire_describe_integer")
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: variable(*), key(*)
      integer(c_int64_t), value :: value
    end function

    integer(c_int) function c_describe_number(writer, variable, key, value) bind(c, name="slabwire_describe_number")
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: variable(*), key(*)
      real(c_double), value :: value
    end function

    integer(c_int) function c_begin_step(writer, time) bind(c, name="slabwire_begin_step")
      import
      type(c_ptr), value :: writer
      real(c_double), value :: time
    end function

    integer(c_int) function c_begin_step_at(writer, index, time) bind(c, name="slabwire_begin_step_at")
      import
      type(c_ptr), value :: writer
      integer(c_int64_t), value :: index
      real(c_double), value :: time
    end function

    integer(c_int) function c_wants(writer, name, yes) bind(c, name="slabwire_wants")
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), intent(inout) :: yes
    end function

    integer(c_int) function c_put_level(writer, name, level, block, shape, start) bind(c, name="slabwire_put_level")
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: level
      type(c_block), intent(in) :: block
      integer(c_int64_t), intent(in), optional :: shape(*), start(*)
    end function

    integer(c_int) function c_append(writer, name, block) bind(c, name="slabwire_append")
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: name(*)
      type(c_block), intent(in) :: block
    end function

    integer(c_int) function c_writer_close(writer, summary) bind(c, name="slabwire_writer_close")
      import
      type(c_ptr), intent(inout) :: writer
      integer(c_int64_t), intent(inout) :: summary(3)
    end function

    integer(c_int) function c_writer_abort(writer) bind(c, name="slabwire_writer_abort")
      import
      type(c_ptr), intent(inout) :: writer
    end function
  end interface

contains

  !> Waits for nobody. Without `rank` and `size`, they come from the launcher.
  !> `settings` is like "memory = 2 GiB; linger = 10s".
  subroutine open_writer(writer, file, job, ierr, rank, size, launch, settings)
    type(slabwire_writer), intent(out) :: writer
    character(*), intent(in) :: file, job
    integer, intent(out) :: ierr
    integer, intent(in), optional :: rank, size
    integer(c_int64_t), intent(in), optional :: launch
    character(*), intent(in), optional :: settings
    type(c_place), allocatable :: place
    call make_place(place, ierr, rank, size, launch)
    if (ierr == SLABWIRE_OK) ierr = c_writer_open(writer%handle, to_c(file), to_c(job), place, to_c(settings))
  end subroutine

  !> Sets an attribute to a text, an integer or a real.
  subroutine describe_one(writer, variable, key, value, ierr)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: variable, key
    class(*), intent(in) :: value
    integer, intent(out) :: ierr
    select type (value)
    type is (character(*))
      ierr = c_describe_text(writer%handle, to_c(variable), to_c(key), to_c(value))
    class default
      if (is_integer(value)) then
        ierr = c_describe_integer(writer%handle, to_c(variable), to_c(key), wide_one(value))
      else if (is_real(value)) then
        ierr = c_describe_number(writer%handle, to_c(variable), to_c(key), number(value, 0.0_c_double))
      else
        ierr = unfit_attribute(key)
      end if
    end select
  end subroutine

  !> Sets an attribute to a list. Give `origin`, `spacing`, `dims` and `coordinates` in Fortran's order of axes.
  subroutine describe_list(writer, variable, key, values, ierr)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: variable, key
    class(*), intent(in) :: values(:)
    integer, intent(out) :: ierr
    character(:, c_char), allocatable, target :: texts
    type(c_ptr), target :: pointers(size(values) + 1)
    integer(c_int64_t), target :: integers(size(values) + 1)
    real(c_double), target :: numbers(size(values) + 1)
    integer(c_size_t) :: count
    integer :: order(size(values)), i, first
    count = size(values)
    order = attribute_order(key, size(values))
    select type (values)
    type is (character(*))
      allocate (character((len(values) + 1) * size(values), c_char) :: texts)
      do i = 1, size(values)
        first = (len(values) + 1) * (i - 1) + 1
        texts(first:first + len(values)) = to_c(values(order(i)))
        pointers(i) = c_loc(texts(first:first))
      end do
      ierr = c_describe_texts(writer%handle, to_c(variable), to_c(key), c_loc(pointers), count)
      return
    end select
    if (all([(is_integer(values(i)), i = 1, size(values))])) then
      integers(:count) = [(wide_one(values(order(i))), i = 1, size(values))]
      ierr = c_describe_integers(writer%handle, to_c(variable), to_c(key), c_loc(integers), count)
    else if (is_real(values(1))) then
      numbers(:count) = [(number(values(order(i)), 0.0_c_double), i = 1, size(values))]
      ierr = c_describe_numbers(writer%handle, to_c(variable), to_c(key), c_loc(numbers), count)
    else
      ierr = unfit_attribute(key)
    end if
  end subroutine

  integer function unfit_attribute(key)
    character(*), intent(in) :: key
    unfit_attribute = invalid('attribute "' // trim(key) // '" has another type; give texts, integers or reals')
  end function

  logical function is_integer(value)
    class(*), intent(in) :: value
    select type (value)
    type is (integer(c_int32_t)); is_integer = .true.
    type is (integer(c_int64_t)); is_integer = .true.
    class default; is_integer = .false.
    end select
  end function

  pure logical function is_real(value)
    class(*), intent(in) :: value
    select type (value)
    type is (real(c_float)); is_real = .true.
    type is (real(c_double)); is_real = .true.
    class default; is_real = .false.
    end select
  end function

  !> Opens a step. Indices count from 0, unless you give one.
  subroutine slabwire_begin_step(writer, ierr, time, index)
    type(slabwire_writer), intent(in) :: writer
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: time, index
    real(c_double) :: at
    at = number(time, nan())
    if (present(time)) then
      if (.not. is_real(time) .and. wide_one(time) == unfit) then
        ierr = invalid("the time has another type; give a real of kind 4 or 8, or an integer")
        return
      end if
      if (.not. is_real(time) .and. 64 - leadz(abs(wide_one(time))) - trailz(wide_one(time)) > digits(at)) then
        ierr = invalid("the time " // listed([wide_one(time)]) // " has more digits than a real of kind 8; " // &
          "count from the start of the run, or in larger units")
        return
      end if
    end if
    if (present(index)) then
      ierr = c_begin_step_at(writer%handle, wide_one(index), at)
    else
      ierr = c_begin_step(writer%handle, at)
    end if
  end subroutine

  !> Whether any reader subscribes to a variable or has it kept. Ranks may differ for a step.
  subroutine slabwire_wants(writer, name, yes, ierr)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: name
    logical, intent(out) :: yes
    integer, intent(out) :: ierr
    integer(c_int) :: answer
    answer = 0
    ierr = c_wants(writer%handle, to_c(name), answer)
    yes = answer /= 0
  end subroutine

  !> Every rank ends every step, even with nothing put.
  subroutine slabwire_end_step(writer, ierr)
    type(slabwire_writer), intent(in) :: writer
    integer, intent(out) :: ierr
    ierr = c_end_step(writer%handle)
  end subroutine

  !> Makes the open step void on all ranks.
  subroutine slabwire_abort_step(writer, ierr)
    type(slabwire_writer), intent(in) :: writer
    integer, intent(out) :: ierr
    ierr = c_abort_step(writer%handle)
  end subroutine

  !> Waits for readers, for at most `linger`. `skipped` counts the steps for which there was no memory.
  subroutine close_writer(writer, ierr, steps, skipped, spooled)
    type(slabwire_writer), intent(inout) :: writer
    integer, intent(out) :: ierr
    integer(c_int64_t), intent(out), optional :: steps, skipped, spooled
    integer(c_int64_t) :: summary(3)
    summary = 0
    ierr = c_writer_close(writer%handle, summary)
    if (present(steps)) steps = summary(1)
    if (present(skipped)) skipped = summary(2)
    if (present(spooled)) spooled = summary(3)
  end subroutine

  !> Ends a run that has failed, at once. Readers are told.
  subroutine abort_writer(writer, ierr)
    type(slabwire_writer), intent(inout) :: writer
    integer, intent(out) :: ierr
    ierr = c_writer_abort(writer%handle)
  end subroutine

  !> Every call that copies an array ends up here. `extents` are those of the whole array, with its halo.
  integer function write_block(writer, how, name, data, type, extents, shape, start, halo, upper_halo, &
    distribution, level) result(ierr)
    type(slabwire_writer), intent(in) :: writer
    integer, intent(in) :: how, type
    integer, intent(in), optional :: level
    character(*), intent(in) :: name
    type(c_ptr), intent(in) :: data
    integer(c_int64_t), intent(in) :: extents(:)
    class(*), intent(in), optional :: shape(:), start(:)
    integer, intent(in), optional :: halo(:), upper_halo(:)
    type(slabwire_distribution), intent(in), optional :: distribution
    ! The arrays have one spare element, since an empty array has no address.
    integer(c_int64_t), dimension(size(extents) + 1), target :: count, buffer, corner
    integer(c_int64_t), allocatable :: lower(:), upper(:), global(:), first(:)
    type(c_block) :: block
    if (any(extents < 0)) then
      ierr = invalid('the array of "' // trim(name) // '" is assumed-size; give its last bound, as in a(:, 1:n)')
      return
    end if
    allocate (lower, source=0 * extents)
    if (present(halo)) lower = halo
    upper = lower
    if (present(upper_halo)) upper = upper_halo
    ierr = checked("halo", lower, 0)
    if (ierr == SLABWIRE_OK .and. present(distribution)) then
      call slabwire_local_shape(distribution, count(:size(extents)), ierr)
      if (present(shape) .or. present(start)) ierr = invalid("a distribution has its own shape and start; give neither")
      upper = max(extents - lower - count(:size(extents)), 0_c_int64_t)
    end if
    if (ierr == SLABWIRE_OK) ierr = checked("upper_halo", upper, 0)
    if (ierr == SLABWIRE_OK) ierr = checked("size without its halo", extents - lower - upper, 0)
    if (ierr == SLABWIRE_OK .and. present(shape)) ierr = checked("shape", wide(shape), 0)
    if (ierr == SLABWIRE_OK .and. present(start)) ierr = checked("start", wide(start), 1)
    if (ierr /= SLABWIRE_OK) return
    if (present(shape)) global = reversed(wide(shape))
    if (present(start)) first = reversed(wide(start)) - 1
    count(:size(extents)) = reversed(extents - lower - upper)
    buffer(:size(extents)) = reversed(extents)
    corner(:size(extents)) = reversed(lower)
    block = c_block(data, int(type, c_int), size(extents, kind=c_int), c_loc(count), c_loc(buffer), c_loc(corner))
    if (how == as_rows) then
      ierr = c_append(writer%handle, to_c(name), block)
    else if (present(level)) then
      ierr = c_put_level(writer%handle, to_c(name), int(level, c_int), block, global, first)
    else if (present(distribution)) then
      if (how == as_put) ierr = c_put_distributed(writer%handle, to_c(name), block, c_null_ptr, distribution%handle)
      if (how /= as_put) ierr = c_put_static_distributed(writer%handle, to_c(name), block, c_null_ptr, distribution%handle)
    else
      if (how == as_put) ierr = c_put(writer%handle, to_c(name), block, global, first)
      if (how /= as_put) ierr = c_put_static(writer%handle, to_c(name), block, global, first)
    end if
  contains
    integer function checked(what, values, least)
      character(*), intent(in) :: what
      integer(c_int64_t), intent(in) :: values(:)
      integer, intent(in) :: least
      checked = SLABWIRE_OK
      if (size(values) == size(extents) .and. all(values >= least)) return
      checked = invalid('the ' // what // ' of "' // trim(name) // '" is ' // listed(values) // ' for an array of ' &
        // listed(extents) // '; give one integer of ' // achar(iachar('0') + least) // ' or more for each dimension')
    end function
  end function
end module
