! Writes or reads what test_meshes.py describes. Nodes count from 1, so 1 is taken from them before they are printed.
program meshes
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use mpi
  use slabwire_mpi
  implicit none
  character(8) :: role
  integer :: rank, ierr
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call get_command_argument(1, role)
  if (role == "write") call write_step()
  if (role == "read") call read_step()
  call MPI_Finalize(ierr)

contains

  subroutine ok()
    if (ierr /= SLABWIRE_OK) error stop slabwire_message()
  end subroutine

  subroutine write_step()
    character(8), parameter :: types(2) = [character(8) :: "quad", "triangle"]
    type(slabwire_writer) :: writer
    real(real64) :: points(2, 5), t(5)
    integer :: k
    k = rank / 2
    points = reshape([2 * k, 0, 2 * k + 2, 0, 2 * k + 2, 1, 2 * k, 1, 2 * k + 1, 2], [2, 5])
    t = points(1, :) + 10 * points(2, :)
    call slabwire_open_mpi(writer, "run.toml", "sim", MPI_COMM_WORLD, ierr, "keep_for = view"); call ok()
    call slabwire_begin_step(writer, ierr); call ok()
    if (rank /= 1) then
      call slabwire_put_static_mesh(writer, "roof", points, ierr, cell_type="triangle", nodes=[0, 1, 2])
      if (index(slabwire_message(), "node 0") == 0) error stop "node 0"
      call slabwire_put_static_mesh(writer, "roof", points, ierr, cell_types=types, cell_counts=[1, 1], &
        nodes=[1, 2, 3, 4, 4, 3, 5], global_ids=k + [0, 1, 11, 10, 20]); call ok()
      call slabwire_put_field(writer, "roof", "T", t(:4), ierr)
      if (ierr /= SLABWIRE_INVALID) error stop "a short field"
      call slabwire_put_field(writer, "roof", "T", t, ierr); call ok()
      call slabwire_put_field(writer, "roof", "material", 10 * k + [1, 2], ierr, on="cells"); call ok()
    end if
    call slabwire_put_mesh(writer, "atoms", real(reshape([rank, 5, 6], [3, 1]), real64), ierr); call ok()
    call slabwire_put_field(writer, "atoms", "type", [rank], ierr); call ok()
    if (rank == 0) call slabwire_put_level(writer, "rho", 0, real(reshape([1, 2, 3, 4], [2, 2]), real64), ierr)
    if (rank == 2) call slabwire_put_level(writer, "rho", 1, real(reshape([8, 9], [2, 1]), real64), ierr, [4, 2], [3, 1])
    call ok()
    call slabwire_end_step(writer, ierr); call ok()
    call slabwire_close(writer, ierr); call ok()
  end subroutine

  subroutine read_step()
    type(slabwire_reader) :: reader
    type(slabwire_step) :: step
    real(real64) :: points(2, 8), t(8), atom(3, 1), rho(4, 2)
    integer(int64) :: triangles(3, 2), ids(5)
    integer :: material(4)
    call slabwire_open(reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, ierr); call ok()
    call slabwire_subscribe_mesh(reader, "roof", ierr); call ok()
    call slabwire_subscribe_mesh(reader, "roof", ierr, low=[2.5d0, 0d0, 0d0], high=[9d0, 9d0, 9d0], label="right"); call ok()
    call slabwire_subscribe(reader, "rho", ierr); call ok()
    call slabwire_next(reader, step, ierr); call ok()
    call slabwire_get_mesh(reader, "atoms", ierr, filters=[slabwire_filter("type", 2, 2)]); call ok()
    call slabwire_read(reader, "roof/points", points, ierr); call ok()
    call slabwire_read(reader, "roof/cells/triangle", triangles, ierr); call ok()
    call slabwire_read(reader, "roof/T", t, ierr); call ok()
    call slabwire_read(reader, "roof/material", material, ierr); call ok()
    call slabwire_read(reader, "right/global_ids", ids, ierr); call ok()
    call slabwire_read(reader, "atoms/points", atom, ierr); call ok()
    call slabwire_read(reader, "rho", rho, ierr); call ok()
    print "(*(i0, 1x))", nint(points)
    print "(*(i0, 1x))", triangles - 1
    print "(*(i0, 1x))", nint(t)
    print "(*(i0, 1x))", material
    print "(*(i0, 1x))", ids
    print "(*(i0, 1x))", nint(atom)
    print "(*(i0, 1x))", nint(rho)
    call slabwire_next(reader, step, ierr)
    if (ierr /= SLABWIRE_END) error stop "the end"
    call slabwire_close(reader, ierr); call ok()
  end subroutine
end program
