! As lossless.py, from a Fortran program that leaves SIGPIPE fatal. It is compiled with all floating-point traps.
program lossless
  use, intrinsic :: iso_c_binding, only: c_int
  use, intrinsic :: iso_fortran_env, only: int64, real32, real64, output_unit
  use slabwire
  implicit none
  interface
    subroutine usleep(microseconds) bind(c)
      import
      integer(c_int), value :: microseconds
    end subroutine
  end interface
  integer, parameter :: cells = 40000
  integer(int64) :: u(cells), numbers(cells)
  integer :: ierr, cell
  do cell = 1, cells
    numbers(cell) = cell - 1
  end do
  if (command_argument_count() > 1) then
    call write_steps()
  else
    call read_steps()
  end if

contains

  subroutine ok()
    if (ierr /= SLABWIRE_OK) error stop slabwire_message()
  end subroutine

  subroutine say(word, number)
    character(*), intent(in) :: word
    integer(int64), intent(in) :: number
    print "(a, 1x, i0)", word, number
    flush (output_unit)
  end subroutine

  !> Each of these would round or overflow if the module converted it.
  subroutine convert_parameters(writer)
    type(slabwire_writer), intent(in) :: writer
    real(real32) :: single
    integer :: whole
    call slabwire_declare(writer, "rate", 0.6_real64, ierr, 0, huge(0_int64)); call ok()
    call slabwire_declare(writer, "vast", 1e300_real64, ierr, 0, 1e301_real64); call ok()
    call slabwire_value_of(writer, "rate", single, ierr); call ok()
    call slabwire_value_of(writer, "rate", whole, ierr); call ok()
    if (transfer(single, 0) /= transfer(0.6_real32, 0) .or. whole /= 1) error stop "rate"
    call slabwire_value_of(writer, "vast", single, ierr)
    if (ierr /= SLABWIRE_INVALID) error stop "a real too large"
    call slabwire_value_of(writer, "vast", whole, ierr)
    if (ierr /= SLABWIRE_INVALID) error stop "an integer too large"
    call slabwire_begin_step(writer, ierr, time=2_int64**53 + 1)
    if (ierr /= SLABWIRE_INVALID) error stop "a time with too many digits"
  end subroutine

  subroutine write_steps()
    type(slabwire_writer) :: writer
    integer(int64) :: index
    logical :: is_stopped
    call slabwire_open(writer, "run.toml", "sim", ierr, settings="keep_for = view"); call ok()
    call convert_parameters(writer)
    do index = 0, huge(0)
      inquire (file="stop", exist=is_stopped)
      if (is_stopped) exit
      u = numbers * (index + 1)
      call slabwire_begin_step(writer, ierr); call ok()
      call slabwire_put(writer, "u", u, ierr); call ok()
      call slabwire_end_step(writer, ierr); call ok()
      call say("wrote", index)
      call usleep(20000)
    end do
    call slabwire_close(writer, ierr); call ok()
    call say("closed", index)
  end subroutine

  subroutine read_steps()
    type(slabwire_reader) :: reader
    type(slabwire_step) :: step
    call slabwire_open(reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, ierr); call ok()
    call slabwire_subscribe(reader, "u", ierr); call ok()
    do
      call slabwire_next(reader, step, ierr, 119.9)
      if (ierr == SLABWIRE_END) exit
      call ok()
      call slabwire_read(reader, "u", u, ierr); call ok()
      if (any(u /= numbers * (step%index + 1))) error stop "values"
      call say("step", step%index)
    end do
    call slabwire_stop(reader, ierr); call ok()
    call slabwire_next(reader, step, ierr)
    if (ierr /= SLABWIRE_STOPPED) error stop "it was not stopped"
    call slabwire_close(reader, ierr); call ok()
    print "(a)", "end"
  end subroutine
end program
