! Asks for what test_reductions.py describes.
program reductions
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use slabwire
  implicit none
  type(slabwire_reader) :: reader
  type(slabwire_step) :: step
  type(slabwire_stats) :: stats
  type(slabwire_found), allocatable :: found(:)
  integer(int64) :: counts(3)
  real(real64) :: means(2), maxima(2, 2)
  integer :: i, ierr
  call slabwire_open(reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, ierr); call ok()
  call slabwire_subscribe_reduced(reader, "stats", "u", slabwire_reducer("stats"), ierr); call ok()
  call slabwire_subscribe_reduced(reader, "counts", "u", slabwire_reducer("histogram", bins=3), ierr); call ok()
  call slabwire_next(reader, step, ierr); call ok()
  call slabwire_get_reduced(reader, "means", "u", slabwire_reducer("mean", dims=[1], weights="w"), ierr); call ok()
  call slabwire_get_reduced(reader, "maxima", "u", slabwire_reducer("max", factors=[2, 1]), ierr); call ok()
  call slabwire_get_reduced(reader, "found", "u", slabwire_reducer("where", range=[20d0, 21d0]), ierr); call ok()
  call slabwire_read_stats(reader, "stats", stats, ierr); call ok()
  call slabwire_read(reader, "counts", counts, ierr); call ok()
  call slabwire_read(reader, "means", means, ierr); call ok()
  call slabwire_read(reader, "maxima", maxima, ierr); call ok()
  call slabwire_read_found(reader, "found", found, ierr); call ok()
  print "(*(i0, 1x))", stats%count, nint(stats%min), nint(stats%max), stats%argmin - 1, stats%argmax - 1
  print "(*(i0, 1x))", counts
  print "(*(i0, 1x))", nint(means)
  print "(*(i0, 1x))", nint(maxima)
  print "(*(i0, 1x))", (found(i)%index - 1, nint(found(i)%value), i = 1, size(found))
  call slabwire_close(reader, ierr); call ok()

contains

  subroutine ok()
    if (ierr /= SLABWIRE_OK) error stop slabwire_message()
  end subroutine
end program
