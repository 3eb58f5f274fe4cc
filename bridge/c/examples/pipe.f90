! Heat flows into the wall of a pipe, which is meshed with linear tetrahedra. Each rank owns a length of the pipe, and
! numbers its own nodes. The surface is held at 300 + 100 (z / 3) log(2 / r) / log(2) K, and the inside tends to the same.
!
!   mpiexec -n 3 ./pipe run.toml [STEPS]
program pipe
  use, intrinsic :: iso_fortran_env, only: real64, error_unit
  use mpi
  use slabwire_mpi
  implicit none
  ! The mesh has so many layers across the wall, around it and along it.
  integer, parameter :: nr = 4, nphi = 32, nz = 12, ring = (nr + 1) * nphi, every = 10
  real(real64), parameter :: length = 3, dt = 0.004_real64, pi = acos(-1.0_real64)
  real(real64), allocatable :: points(:, :), t(:), mass(:), volume(:), slopes(:, :, :), flux(:, :)
  integer, allocatable :: nodes(:, :), ids(:)
  logical, allocatable :: is_held(:)
  type(slabwire_writer) :: writer
  character(4096) :: file, argument
  integer :: rank, ranks, first, last, steps, step, iteration, ierr

  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  if (ranks > nz) error stop "use at most 12 ranks"
  call get_command_argument(1, file)
  call get_command_argument(2, argument)
  steps = 1000
  if (argument /= "") read (argument, *) steps
  first = nz * rank / ranks
  last = nz * (rank + 1) / ranks
  call make_points()
  call make_cells()

  call slabwire_open_mpi(writer, file, "sim", MPI_COMM_WORLD, ierr); call check()
  call slabwire_put_static_mesh(writer, "pipe", points, ierr, cell_type="tetra", nodes=nodes, global_ids=ids); call check()
  call slabwire_describe(writer, "pipe/points", "units", "m", ierr); call check()
  call slabwire_describe(writer, "pipe/T", "units", "K", ierr); call check()
  do step = 1, steps
    do iteration = 1, every
      call advance()
    end do
    call slabwire_begin_step(writer, ierr, step * every * dt); call check()
    call slabwire_put_field(writer, "pipe", "T", t, ierr); call check()
    call slabwire_put_field(writer, "pipe", "flux", flux, ierr, on="cells"); call check()
    call slabwire_end_step(writer, ierr); call check()
  end do
  call slabwire_close(writer, ierr); call check()
  call MPI_Finalize(ierr)

contains

  subroutine check()
    if (ierr == SLABWIRE_OK) return
    write (error_unit, "(a)") "pipe: " // slabwire_message()
    call MPI_Abort(MPI_COMM_WORLD, 1, ierr)
  end subroutine

  !> This rank's number for the node with these indices across the wall, around it and along it.
  integer function node(at)
    integer, intent(in) :: at(3)
    node = 1 + at(1) + (nr + 1) * modulo(at(2), nphi) + ring * (at(3) - first)
  end function

  subroutine make_points()
    real(real64) :: r, phi, z
    integer :: i, j, k, n
    n = ring * (last - first + 1)
    allocate (points(3, n), t(n), is_held(n))
    ids = [(ring * first + i, i = 1, n)]
    do k = first, last
      do j = 0, nphi - 1
        do i = 0, nr
          n = node([i, j, k])
          r = 1 + real(i, real64) / nr
          phi = 2 * pi * j / nphi
          z = length * k / nz
          points(:, n) = [r * cos(phi), r * sin(phi), z]
          is_held(n) = i == 0 .or. i == nr .or. k == 0 .or. k == nz
          t(n) = 300 + merge(100 * z / length * log(2 / r) / log(2.0_real64), 0.0_real64, is_held(n))
        end do
      end do
    end do
  end subroutine

  !> Each brick is split into six tetrahedra, one for each way along its edges from one corner to the opposite one.
  subroutine make_cells()
    integer, parameter :: ways(3, 6) = reshape([1, 2, 3, 2, 3, 1, 3, 1, 2, 1, 3, 2, 2, 1, 3, 3, 2, 1], [3, 6])
    integer :: at(3), brick, way, corner, cell
    cell = 6 * nr * nphi * (last - first)
    allocate (nodes(4, cell), volume(cell), slopes(3, 4, cell), flux(3, cell))
    allocate (mass(size(t)), source=0.0_real64)
    do brick = 0, nr * nphi * (last - first) - 1
      do way = 1, 6
        cell = 6 * brick + way
        at = [modulo(brick, nr), modulo(brick / nr, nphi), first + brick / (nr * nphi)]
        nodes(1, cell) = node(at)
        do corner = 2, 4
          at(ways(corner - 1, way)) = at(ways(corner - 1, way)) + 1
          nodes(corner, cell) = node(at)
        end do
        ! The last three ways give cells that are inside out.
        if (way > 3) nodes(2:3, cell) = nodes([3, 2], cell)
        call measure(cell)
      end do
    end do
    call add_neighbours(mass)
  end subroutine

  !> Works out a cell's volume and the gradient of each corner's shape function, and lumps its mass at its corners.
  subroutine measure(cell)
    integer, intent(in) :: cell
    real(real64) :: edges(3, 3), a(3), b(3)
    integer :: i
    edges = points(:, nodes(2:, cell)) - spread(points(:, nodes(1, cell)), 2, 3)
    do i = 1, 3
      a = edges(:, modulo(i, 3) + 1)
      b = edges(:, modulo(i + 1, 3) + 1)
      slopes(:, i + 1, cell) = cshift(a, 1) * cshift(b, 2) - cshift(a, 2) * cshift(b, 1)
    end do
    volume(cell) = dot_product(edges(:, 1), slopes(:, 2, cell)) / 6
    slopes(:, 2:, cell) = slopes(:, 2:, cell) / (6 * volume(cell))
    slopes(:, 1, cell) = -sum(slopes(:, 2:, cell), 2)
    mass(nodes(:, cell)) = mass(nodes(:, cell)) + volume(cell) / 4
  end subroutine

  subroutine advance()
    real(real64) :: heat(size(t))
    integer :: cell
    heat = 0
    do cell = 1, size(volume)
      flux(:, cell) = -matmul(slopes(:, :, cell), t(nodes(:, cell)))
      heat(nodes(:, cell)) = heat(nodes(:, cell)) + volume(cell) * matmul(flux(:, cell), slopes(:, :, cell))
    end do
    call add_neighbours(heat)
    where (.not. is_held) t = t + dt * heat / mass
  end subroutine

  !> Two ranks have each ring of nodes that lies between them. This gives both the sum of their parts.
  subroutine add_neighbours(values)
    real(real64), intent(inout) :: values(:)
    real(real64) :: from_below(ring), from_above(ring)
    integer :: below, above, top
    below = merge(rank - 1, MPI_PROC_NULL, rank > 0)
    above = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)
    top = size(values) - ring + 1
    from_below = 0
    from_above = 0
    call MPI_Sendrecv(values(:ring), ring, MPI_DOUBLE_PRECISION, below, 0, from_above, ring, MPI_DOUBLE_PRECISION, &
      above, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
    call MPI_Sendrecv(values(top:), ring, MPI_DOUBLE_PRECISION, above, 0, from_below, ring, MPI_DOUBLE_PRECISION, &
      below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
    values(:ring) = values(:ring) + from_below
    values(top:) = values(top:) + from_above
  end subroutine
end program
