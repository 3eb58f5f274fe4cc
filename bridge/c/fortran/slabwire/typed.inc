! The body of a module: the calls that take an array, of any rank, for one element type.

  use slabwire_core
  use slabwire_selections
  use slabwire_writing
  use slabwire_reading
  use slabwire_meshes
  implicit none
  private
  public :: slabwire_put, slabwire_put_static, slabwire_append, slabwire_read, slabwire_get
  public :: slabwire_put_level, slabwire_put_mesh, slabwire_put_static_mesh, slabwire_put_field
  integer, parameter :: element_code = CODE

  interface slabwire_put
    module procedure put
  end interface

  interface slabwire_put_static
    module procedure put_static
  end interface

  interface slabwire_append
    module procedure append
  end interface

  interface slabwire_put_level
    module procedure put_level
  end interface

  interface slabwire_put_mesh
    module procedure put_mesh
  end interface

  interface slabwire_put_static_mesh
    module procedure put_static_mesh
  end interface

  interface slabwire_put_field
    module procedure put_field
  end interface

  interface slabwire_read
    module procedure read
  end interface

  interface slabwire_get
    module procedure get
  end interface

contains

  !> Copies a block that lies at `start` in a variable of the global `shape`; without those, it is the whole
  !> variable. Give the whole array: `halo` cells at each end of each dimension are left out, or at the upper
  !> ends `upper_halo`, if that is given. A section would cost a temporary copy.
  !> With a `distribution` in place of shape and start, it is the local array, and may be larger than is needed.
  subroutine put(writer, name, array, ierr, shape, start, halo, upper_halo, distribution)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: name
    ELEMENT, intent(in), contiguous, target :: array(..)
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: shape(:), start(:)
    integer, intent(in), optional :: halo(:), upper_halo(:)
    type(slabwire_distribution), intent(in), optional :: distribution
    ierr = write_block(writer, as_put, name, address(array), element_code, extents(array), &
      shape, start, halo, upper_halo, distribution)
  end subroutine

  !> Puts a block of a variable that never changes. It needs no open step, and is part of every later one.
  subroutine put_static(writer, name, array, ierr, shape, start, halo, upper_halo, distribution)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: name
    ELEMENT, intent(in), contiguous, target :: array(..)
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: shape(:), start(:)
    integer, intent(in), optional :: halo(:), upper_halo(:)
    type(slabwire_distribution), intent(in), optional :: distribution
    ierr = write_block(writer, as_static, name, address(array), element_code, extents(array), &
      shape, start, halo, upper_halo, distribution)
  end subroutine

  !> Copies this rank's part of a variable whose last dimension is all ranks' parts, joined in rank order.
  subroutine append(writer, name, array, ierr)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: name
    ELEMENT, intent(in), contiguous, target :: array(..)
    integer, intent(out) :: ierr
    ierr = write_block(writer, as_rows, name, address(array), element_code, extents(array))
  end subroutine

  !> As slabwire_put, for a block of an adaptive grid. `shape` is that of the whole domain at this level. Levels count from 0.
  subroutine put_level(writer, name, level, array, ierr, shape, start, halo, upper_halo)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: name
    integer, intent(in) :: level
    ELEMENT, intent(in), contiguous, target :: array(..)
    integer, intent(out) :: ierr
    class(*), intent(in), optional :: shape(:), start(:)
    integer, intent(in), optional :: halo(:), upper_halo(:)
    ierr = write_block(writer, as_put, name, address(array), element_code, extents(array), &
      shape, start, halo, upper_halo, level=level)
  end subroutine

  !> Copies this rank's piece of a mesh. `points` has a column for each point, and `nodes` one for each cell of `cell_type`.
  !> For several types, give `cell_types` and `cell_counts`, and their nodes end to end. Nodes count the points from 1.
  !> With no cells, the points are particles, or the moved points of a static mesh.
  subroutine put_mesh(writer, name, points, ierr, cell_type, nodes, cell_types, cell_counts, global_ids, ghosts)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: name
    ELEMENT, intent(in), contiguous, target :: points(..)
    integer, intent(out) :: ierr
    character(*), intent(in), optional :: cell_type, cell_types(:)
    class(*), intent(in), optional :: cell_counts(:)
    type(*), intent(in), optional, contiguous, target :: nodes(..), global_ids(..), ghosts(..)
    ierr = write_piece(writer, as_put, name, address(points), element_code, extents(points), &
      cell_type, cell_types, cell_counts, nodes, global_ids, ghosts)
  end subroutine

  !> The same for a mesh that keeps its cells. It needs no open step, and is part of every later one.
  subroutine put_static_mesh(writer, name, points, ierr, cell_type, nodes, cell_types, cell_counts, global_ids, ghosts)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: name
    ELEMENT, intent(in), contiguous, target :: points(..)
    integer, intent(out) :: ierr
    character(*), intent(in), optional :: cell_type, cell_types(:)
    class(*), intent(in), optional :: cell_counts(:)
    type(*), intent(in), optional, contiguous, target :: nodes(..), global_ids(..), ghosts(..)
    ierr = write_piece(writer, as_static, name, address(points), element_code, extents(points), &
      cell_type, cell_types, cell_counts, nodes, global_ids, ghosts)
  end subroutine

  !> Copies a field, whose last dimension runs over this rank's points, or with on="cells" over its cells.
  subroutine put_field(writer, mesh, field, array, ierr, on)
    type(slabwire_writer), intent(in) :: writer
    character(*), intent(in) :: mesh, field
    ELEMENT, intent(in), contiguous, target :: array(..)
    integer, intent(out) :: ierr
    character(*), intent(in), optional :: on
    ierr = write_field(writer, mesh, field, address(array), element_code, extents(array), on)
  end subroutine

  !> Fills the array with what a subscription brought. slabwire_inquire tells the shape that it must have.
  subroutine read(reader, name, array, ierr)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: name
    ELEMENT, intent(inout), contiguous, target :: array(..)
    integer, intent(out) :: ierr
    type(c_array) :: held
    ierr = c_read(reader%handle, to_c(name), held)
    if (ierr == SLABWIRE_OK) ierr = fill(held, name, address(array), element_code, extents(array), storage_size(array) / 8)
  end subroutine

  !> Fills the array with any part of any variable of the current step. It takes a round trip.
  subroutine get(reader, name, array, ierr, axes, timeout, selection, distribution)
    type(slabwire_reader), intent(in) :: reader
    character(*), intent(in) :: name
    ELEMENT, intent(inout), contiguous, target :: array(..)
    integer, intent(out) :: ierr
    type(slabwire_axis), intent(in), optional :: axes(:)
    type(slabwire_selection), intent(in), optional :: selection
    type(slabwire_distribution), intent(in), optional :: distribution
    class(*), intent(in), optional :: timeout
    type(c_array) :: held
    type(c_ptr) :: handle
    call make_selection(handle, ierr, axes, selection, distribution)
    if (ierr == SLABWIRE_OK) ierr = c_get(reader%handle, to_c(name), handle, number(timeout, forever), held)
    call c_selection_free(handle)
    if (ierr == SLABWIRE_OK) ierr = fill(held, name, address(array), element_code, extents(array), storage_size(array) / 8)
  end subroutine

  type(c_ptr) function address(array)
    ELEMENT, intent(in), target :: array(..)
    address = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) address = c_loc(array)
  end function

#undef ELEMENT
#undef CODE
