! Meshes and particles, but for the calls that depend on the type of an array. Nodes count from 1.

module slabwire_meshes
  use slabwire_core
  use slabwire_writing
  use slabwire_reading
  implicit none

  !> Keeps the cells or particles at which a field lies between two limits.
  type :: slabwire_filter
    character(256) :: field
    real(c_double) :: low, high
  end type

  type, bind(c) :: c_cells
    type(c_ptr) :: name
    integer(c_size_t) :: count
    type(c_ptr) :: nodes
  end type

  type, bind(c) :: c_piece
    type(c_ptr) :: points = c_null_ptr, cells = c_null_ptr
    integer(c_size_t) :: cell_lists = 0
    integer(c_int) :: node_type = SLABWIRE_INT32, first_node = 1
    type(c_ptr) :: global_ids = c_null_ptr, ghosts = c_null_ptr
  end type

  type, bind(c) :: c_filter
    type(c_ptr) :: field
    real(c_double) :: low, high
  end type

  type, bind(c) :: c_mesh_selection
    type(c_ptr) :: fields = c_null_ptr
    integer(c_size_t) :: field_count = 0
    type(c_ptr) :: low = c_null_ptr, high = c_null_ptr, origin = c_null_ptr, normal = c_null_ptr, filters = c_null_ptr
    integer(c_size_t) :: filter_count = 0
    integer(c_int) :: surface = 0, share = 0, first_node = 1
  end type

  !> The longest name of a field or a cell type, with the NUL that ends it in C.
  integer, parameter :: name_length = 257

  abstract interface
    integer(c_int) function c_putting_piece(writer, name, piece) bind(c)
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: name(*)
      type(c_piece), intent(in) :: piece
    end function
  end interface

  procedure(c_putting_piece), bind(c, name="slabwire_put_mesh") :: c_put_mesh
  procedure(c_putting_piece), bind(c, name="slabwire_put_static_mesh") :: c_put_static_mesh

  interface
    integer(c_size_t) function c_size_of_elements(array) bind(c, name="slabwire_fortran_element_size")
      import
      type(*), intent(in) :: array(..)
    end function

    integer(c_int) function c_cell_nodes(name, nodes) bind(c, name="slabwire_cell_nodes")
      import
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), intent(out) :: nodes
    end function

    integer(c_int) function c_put_field(writer, mesh, field, values, on) bind(c, name="slabwire_put_field")
      import
      type(c_ptr), value :: writer
      character(kind=c_char), intent(in) :: mesh(*), field(*), on(*)
      type(c_block), intent(in) :: values
    end function

    integer(c_int) function c_subscribe_mesh(reader, label, name, selection) bind(c, name="slabwire_subscribe_mesh")
      import
      type(c_ptr), value :: reader
      character(kind=c_char), intent(in) :: label(*), name(*)
      type(c_mesh_selection), intent(in) :: selection
    end function

    integer(c_int) function c_get_mesh(reader, label, name, selection, timeout) bind(c, name="slabwire_get_mesh")
      import
      type(c_ptr), value :: reader
      character(kind=c_char), intent(in) :: label(*), name(*)
      type(c_mesh_selection), intent(in) :: selection
      real(c_double), value :: timeout
    end function
  end interface

contains

  !> Asks for a mesh in every step. slabwire_read then takes "NAME/points", "NAME/cells/tetra" or "NAME/FIELD".
  !> `low` and `high` are the corners of a box, and `origin` and `normal` give a plane. Each has x, y and z.
  subroutine slabwire_subscribe_mesh(reader, name, ierr, fields, low, high, origin, normal, filters, surface, share, label)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: name
    integer, intent(out) :: ierr
    character(*), intent(in), optional :: fields(:), label
    real(c_double), intent(in), optional :: low(3), high(3), origin(3), normal(3)
    type(slabwire_filter), intent(in), optional :: filters(:)
    logical, intent(in), optional :: surface, share
    ierr = ask_for_mesh(reader, name, fields, low, high, origin, normal, filters, surface, share, label)
  end subroutine

  !> Fetches a part of a mesh of the current step, for slabwire_read to take. It takes a round trip.
  subroutine slabwire_get_mesh(reader, name, ierr, fields, low, high, origin, normal, filters, surface, share, label, timeout)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: name
    integer, intent(out) :: ierr
    character(*), intent(in), optional :: fields(:), label
    real(c_double), intent(in), optional :: low(3), high(3), origin(3), normal(3)
    type(slabwire_filter), intent(in), optional :: filters(:)
    logical, intent(in), optional :: surface, share
    class(*), intent(in), optional :: timeout
    ierr = ask_for_mesh(reader, name, fields, low, high, origin, normal, filters, surface, share, label, number(timeout, forever))
  end subroutine

  !> Without a timeout, it subscribes.
  integer function ask_for_mesh(reader, name, fields, low, high, origin, normal, filters, surface, share, label, &
    timeout) result(ierr)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: name
    character(*), intent(in), optional :: fields(:), label
    real(c_double), intent(in), optional, target :: low(3), high(3), origin(3), normal(3)
    type(slabwire_filter), intent(in), optional :: filters(:)
    logical, intent(in), optional :: surface, share
    real(c_double), intent(in), optional :: timeout
    type(c_mesh_selection) :: selection
    character(name_length, c_char), allocatable, target :: field_names(:), filter_names(:)
    type(c_ptr), allocatable, target :: field_list(:)
    type(c_filter), allocatable, target :: filter_list(:)
    character(:, c_char), allocatable :: held_as
    integer :: i
    ! The lists have one spare element, since an empty array has no address.
    if (present(fields)) then
      allocate (field_names(size(fields)), field_list(size(fields) + 1))
      do i = 1, size(fields)
        field_list(i) = stored_name(fields(i), field_names(i))
      end do
      selection%fields = c_loc(field_list)
      selection%field_count = size(fields)
    end if
    if (present(filters)) then
      allocate (filter_names(size(filters)), filter_list(size(filters) + 1))
      do i = 1, size(filters)
        filter_list(i) = c_filter(stored_name(filters(i)%field, filter_names(i)), filters(i)%low, filters(i)%high)
      end do
      selection%filters = c_loc(filter_list)
      selection%filter_count = size(filters)
    end if
    if (present(low)) selection%low = c_loc(low)
    if (present(high)) selection%high = c_loc(high)
    if (present(origin)) selection%origin = c_loc(origin)
    if (present(normal)) selection%normal = c_loc(normal)
    if (present(surface)) selection%surface = merge(1, 0, surface)
    if (present(share)) selection%share = merge(1, 0, share)
    held_as = to_c(name)
    if (present(label)) held_as = to_c(label)
    if (present(timeout)) then
      ierr = c_get_mesh(reader%handle, held_as, to_c(name), selection, timeout)
    else
      ierr = c_subscribe_mesh(reader%handle, held_as, to_c(name), selection)
    end if
  end function

  !> Every call that copies a piece ends up here.
  integer function write_piece(writer, how, name, points, type, shape, cell_type, cell_types, cell_counts, nodes, &
    global_ids, ghosts) result(ierr)
    type(slabwire_writer), intent(in) :: writer
    integer, intent(in) :: how, type
    character(*), intent(in) :: name
    type(c_ptr), intent(in) :: points
    integer(c_int64_t), intent(in) :: shape(:)
    character(*), intent(in), optional :: cell_type, cell_types(:)
    class(*), intent(in), optional :: cell_counts(:)
    type(*), intent(in), optional, contiguous, target :: nodes(..), global_ids(..), ghosts(..)
    type(c_piece) :: piece
    type(c_block), target :: blocks(3)
    integer(c_int64_t), target :: counts(16, 3)
    type(c_cells), allocatable, target :: lists(:)
    character(name_length, c_char), allocatable, target :: names(:)
    blocks(1) = dense_block(points, type, shape, counts(:, 1))
    piece%points = c_loc(blocks(1))
    if (present(global_ids)) then
      blocks(2) = dense_block(address_of(global_ids), integer_type(global_ids), extents(global_ids), counts(:, 2))
      piece%global_ids = c_loc(blocks(2))
    end if
    if (present(ghosts)) then
      blocks(3) = dense_block(address_of(ghosts), integer_type(ghosts), extents(ghosts), counts(:, 3))
      piece%ghosts = c_loc(blocks(3))
    end if
    ierr = SLABWIRE_OK
    if (present(nodes) .and. present(cell_type) .and. .not. (present(cell_types) .or. present(cell_counts))) then
      ierr = list_cells([cell_type], [-1_c_int64_t], nodes)
    else if (present(nodes) .and. present(cell_types) .and. present(cell_counts) .and. .not. present(cell_type)) then
      ierr = list_cells(cell_types, max(wide(cell_counts), 0_c_int64_t), nodes)
    else if (present(nodes) .or. present(cell_type) .or. present(cell_types) .or. present(cell_counts)) then
      ierr = invalid('the cells of "' // trim(name) // '" need nodes, and either cell_type or cell_types and cell_counts')
    end if
    if (ierr /= SLABWIRE_OK) return
    if (how == as_put) ierr = c_put_mesh(writer%handle, to_c(name), piece)
    if (how /= as_put) ierr = c_put_static_mesh(writer%handle, to_c(name), piece)
  contains
    !> A count of -1 stands for as many cells as the array holds.
    integer function list_cells(types, numbers, array) result(ierr)
      character(*), intent(in) :: types(:)
      integer(c_int64_t), intent(in) :: numbers(:)
      type(*), intent(in), contiguous, target :: array(..)
      integer(c_size_t) :: width, given, used
      integer(c_int8_t), pointer :: bytes(:)
      integer(c_int64_t), allocatable :: sides(:)
      integer :: i
      allocate (sides, source=extents(array))
      given = product(sides)
      used = 0
      allocate (lists(size(types) + 1), names(size(types)))
      call c_f_pointer(address_of(array), bytes, [max(given, 0_c_size_t) * c_size_of_elements(array)])
      do i = 1, min(size(types), size(numbers))
        ierr = c_cell_nodes(to_c(types(i)), width)
        if (ierr /= SLABWIRE_OK) return
        lists(i) = c_cells(stored_name(types(i), names(i)), merge(given / width, numbers(i), numbers(i) < 0), c_null_ptr)
        if (numbers(i) < 0 .and. size(sides) == 2 .and. sides(1) /= width) given = -1
        if (used < given) lists(i)%nodes = c_loc(bytes(used * c_size_of_elements(array) + 1))
        used = used + max(lists(i)%count, 0_c_size_t) * width
      end do
      ierr = SLABWIRE_OK
      if (used /= given .or. size(types) /= size(numbers)) ierr = invalid('the nodes of "' // trim(name) // '" are ' // &
        listed(sides) // ', which does not fit their cell types; give a column for each cell, or the lists end to end')
      piece%cells = c_loc(lists)
      piece%cell_lists = size(types)
      piece%node_type = integer_type(array)
    end function
  end function

  integer function write_field(writer, mesh, field, values, type, shape, on) result(ierr)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: mesh, field
    type(c_ptr), intent(in) :: values
    integer, intent(in) :: type
    integer(c_int64_t), intent(in) :: shape(:)
    character(*), intent(in), optional :: on
    integer(c_int64_t), target :: count(16)
    character(:, c_char), allocatable :: place
    place = to_c("points")
    if (present(on)) place = to_c(on)
    ierr = c_put_field(writer%handle, to_c(mesh), to_c(field), dense_block(values, type, shape, count), place)
  end function

  !> The block points into `count`, which gets its extents in C's order.
  type(c_block) function dense_block(data, type, shape, count)
    type(c_ptr), intent(in) :: data
    integer, intent(in) :: type
    integer(c_int64_t), intent(in) :: shape(:)
    integer(c_int64_t), intent(out), target :: count(16)
    count(:size(shape)) = reversed(shape)
    dense_block = c_block(data, int(type, c_int), size(shape, kind=c_int), c_loc(count))
  end function

  !> Writes a name into `store` as a C string, and points to it.
  type(c_ptr) function stored_name(name, store)
    character(*), intent(in) :: name
    character(name_length, c_char), intent(out), target :: store
    store = to_c(name(:min(len(name), name_length - 1)))
    stored_name = c_loc(store(1:1))
  end function

  !> A logical counts as the integer of its size.
  integer function integer_type(array)
    type(*), intent(in) :: array(..)
    integer_type = SLABWIRE_INT8 + trailz(c_size_of_elements(array))
  end function

  type(c_ptr) function address_of(array)
    type(*), intent(in), target :: array(..)
    address_of = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) address_of = c_loc(array)
  end function
end module
