! Slabwire for Fortran 2018. Compile this file with your own compiler, and link with -lslabwire.
!
! Arrays are column-major and count from 1; other languages see the same memory with the axes reversed.
! Steps and ranks count from 0 in every language. Each call sets `ierr` to SLABWIRE_OK or to another
! status, and slabwire_message() then says what went wrong. Shapes and starts may be of kind 4 or 8.

#include "slabwire/c.inc"
#include "slabwire/core.inc"
#include "slabwire/distributions.inc"
#include "slabwire/selections.inc"
#include "slabwire/writing.inc"
#include "slabwire/reading.inc"
#include "slabwire/reductions.inc"
#include "slabwire/meshes.inc"
#include "slabwire/steering.inc"
#include "slabwire/records.inc"
#include "slabwire/messages.inc"
#include "slabwire/collectives.inc"

! The calls that take an array are the same for every type, and their generic names merge.
module slabwire_logical8
#define ELEMENT logical(c_bool)
#define CODE SLABWIRE_BOOL
#include "slabwire/typed.inc"
end module

module slabwire_integer8
#define ELEMENT integer(c_int8_t)
#define CODE SLABWIRE_INT8
#include "slabwire/typed.inc"
end module

module slabwire_integer16
#define ELEMENT integer(c_int16_t)
#define CODE SLABWIRE_INT16
#include "slabwire/typed.inc"
end module

module slabwire_integer32
#define ELEMENT integer(c_int32_t)
#define CODE SLABWIRE_INT32
#include "slabwire/typed.inc"
end module

module slabwire_integer64
#define ELEMENT integer(c_int64_t)
#define CODE SLABWIRE_INT64
#include "slabwire/typed.inc"
end module

module slabwire_real32
#define ELEMENT real(c_float)
#define CODE SLABWIRE_FLOAT
#include "slabwire/typed.inc"
end module

module slabwire_real64
#define ELEMENT real(c_double)
#define CODE SLABWIRE_DOUBLE
#include "slabwire/typed.inc"
end module

module slabwire_complex32
#define ELEMENT complex(c_float_complex)
#define CODE SLABWIRE_FLOAT_COMPLEX
#include "slabwire/typed.inc"
end module

module slabwire_complex64
#define ELEMENT complex(c_double_complex)
#define CODE SLABWIRE_DOUBLE_COMPLEX
#include "slabwire/typed.inc"
end module

module slabwire
  use slabwire_constants
  use slabwire_core, only: slabwire_message, slabwire_launch_id
  use slabwire_selections, only: slabwire_axis, slabwire_index, slabwire_range, slabwire_slab, slabwire_share, &
    slabwire_selection, slabwire_combine, slabwire_elements, slabwire_free
  use slabwire_distributions, only: slabwire_distribution, slabwire_distribute, slabwire_distribute_scalapack, &
    slabwire_local_shape, slabwire_free
  use slabwire_writing, only: slabwire_writer, slabwire_open, slabwire_describe, slabwire_begin_step, &
    slabwire_wants, slabwire_end_step, slabwire_abort_step, slabwire_close, slabwire_abort
  use slabwire_reading, only: slabwire_reader, slabwire_step, slabwire_variable, slabwire_attribute, &
    slabwire_open, slabwire_variables, slabwire_subscribe, slabwire_unsubscribe, slabwire_next, &
    slabwire_ack, slabwire_inquire, slabwire_applied, slabwire_received_bytes, slabwire_stop, slabwire_close, slabwire_abort
  use slabwire_reductions, only: slabwire_reducer, slabwire_stats, slabwire_found, slabwire_subscribe_reduced, &
    slabwire_get_reduced, slabwire_read_stats, slabwire_read_found
  use slabwire_meshes, only: slabwire_filter, slabwire_subscribe_mesh, slabwire_get_mesh
  use slabwire_steering, only: slabwire_parameter, slabwire_declare, slabwire_steer, slabwire_value_of, &
    slabwire_parameters, slabwire_set_parameter, slabwire_pause, slabwire_resume, slabwire_single_step, slabwire_is_paused
  use slabwire_records, only: slabwire_member, slabwire_field, slabwire_record_type, slabwire_put_records, &
    slabwire_append_records, slabwire_read_records
  use slabwire_messages, only: slabwire_group, slabwire_request, slabwire_envelope, slabwire_open, slabwire_ranks_of, &
    slabwire_subgroup, slabwire_close, slabwire_abort, slabwire_isend, slabwire_irecv, slabwire_send, slabwire_recv, &
    slabwire_probe, slabwire_test, slabwire_wait, slabwire_waitall, slabwire_request_free, slabwire_stop
  use slabwire_collectives, only: slabwire_barrier, slabwire_broadcast, slabwire_reduce, slabwire_allreduce, &
    slabwire_scan, slabwire_exscan, slabwire_gather, slabwire_allgather, slabwire_scatter, slabwire_alltoall
  use slabwire_logical8
  use slabwire_integer8
  use slabwire_integer16
  use slabwire_integer32
  use slabwire_integer64
  use slabwire_real32
  use slabwire_real64
  use slabwire_complex32
  use slabwire_complex64
  implicit none
end module
