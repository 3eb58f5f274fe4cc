/* Slabwire streams arrays and passes messages between running jobs. This header serves C99 and C++.
 *
 * Calls return SLABWIRE_OK or another slabwire_status; slabwire_message() then says what went wrong.
 * Among a stream's calls, only slabwire_steer is collective. One thread at a time may use a handle, but any may stop a
 * reader or a group. Shapes are row-major, and indices count from 0.
 * Timeouts are in seconds. Texts are UTF-8.
 */
#ifndef SLABWIRE_H
#define SLABWIRE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum slabwire_status {
    SLABWIRE_OK = 0,
    SLABWIRE_END = 1,              /* not a fault: the writer has closed */
    SLABWIRE_TIMEOUT = 2,          /* nothing was consumed; call again */
    SLABWIRE_CONFIG = 3,           /* the coupling file or a setting is wrong */
    SLABWIRE_INVALID = 4,          /* an argument is wrong; the call had no effect */
    SLABWIRE_USAGE = 5,            /* a call out of order, or after fork */
    SLABWIRE_UNKNOWN_VARIABLE = 6,
    SLABWIRE_TOO_LARGE = 7,        /* it could never fit `memory` */
    SLABWIRE_FULL = 8,             /* `memory` is full of kept steps, and when_full is "error" */
    SLABWIRE_STEP_GONE = 9,        /* slabwire_get came too late */
    SLABWIRE_STEP_VOID = 10,       /* the writer's ranks disagreed; go on to the next step */
    SLABWIRE_OVERRUN = 11,         /* an "all" reader has fallen too far behind */
    SLABWIRE_PEER_LOST = 12,
    SLABWIRE_UNDELIVERED = 13,
    SLABWIRE_DUPLICATE = 14,       /* a live job has this name */
    SLABWIRE_REFUSED = 15,         /* another secret, or no protocol version in common */
    SLABWIRE_NETWORK = 16,
    SLABWIRE_INTERNAL = 17,
    SLABWIRE_SPOOL = 18,           /* it is full, damaged or cannot be written */
    SLABWIRE_MISMATCH = 19,        /* what was sent is too long, or has another type or other fields */
    SLABWIRE_STOPPED = 20          /* another thread has stopped the reader or group */
};

enum slabwire_type {
    SLABWIRE_BOOL = 1, /* one byte */
    SLABWIRE_INT8, SLABWIRE_INT16, SLABWIRE_INT32, SLABWIRE_INT64,
    SLABWIRE_UINT8, SLABWIRE_UINT16, SLABWIRE_UINT32, SLABWIRE_UINT64,
    SLABWIRE_FLOAT, SLABWIRE_DOUBLE, SLABWIRE_FLOAT_COMPLEX, SLABWIRE_DOUBLE_COMPLEX
};

/* The integer type of this many bytes, as in SLABWIRE_SIGNED(sizeof(long)). */
#define SLABWIRE_SIGNED(size) (SLABWIRE_INT8 + ((size) > 1) + ((size) > 2) + ((size) > 4))
#define SLABWIRE_UNSIGNED(size) (SLABWIRE_SIGNED(size) + 4)

/* Any negative timeout never runs out. */
#define SLABWIRE_FOREVER (-1.0)

typedef struct slabwire_writer slabwire_writer;
typedef struct slabwire_reader slabwire_reader;
typedef struct slabwire_selection slabwire_selection;
typedef struct slabwire_distribution slabwire_distribution;

/* The message of this thread's last failure. It is valid until the next one, and is never NULL. */
const char *slabwire_message(void);

/* ---- Jobs ---- */

/* A process's place in its job. slabwire_mpi.h fills one in from a communicator. */
typedef struct slabwire_place {
    int rank, size;
    uint64_t launch; /* the same on all ranks and new for each launch; 0 takes the launcher's */
} slabwire_place;

/* A random launch id, for one rank to draw and hand to the others. */
uint64_t slabwire_launch_id(void);

/* ---- Records ---- */

/* What a field is. Only linked structures may have pointers. */
enum slabwire_form {
    SLABWIRE_VALUE = 0, /* a value, or an array of `count` */
    SLABWIRE_LINK,      /* a pointer to a `record`, or an array of `count` such pointers */
    SLABWIRE_TEXT,      /* a pointer to a string; NULL arrives as "" */
    SLABWIRE_LIST,      /* a pointer to as many values as the length says */
    SLABWIRE_LINKS      /* a pointer to as many pointers to a `record` as the length says */
};

/* Leave what you do not need zero. `slabwire typemap` writes these from a header. */
typedef struct slabwire_field {
    const char *name; /* the two sides' fields match by it */
    size_t offset;
    int type; /* unless there is a `record` */
    int form;
    size_t count;
    const struct slabwire_record *record;
    size_t length_offset; /* of the integer that holds a list's length, which needs no field of its own */
    int length_type;
} slabwire_field;

/* Bytes outside its fields are neither sent nor changed. */
typedef struct slabwire_record {
    size_t size;
    size_t field_count;
    const slabwire_field *fields;
} slabwire_record;

/* A number that serves wherever a slabwire_type does, until the process ends. */
int slabwire_record_type(int *type, const slabwire_record *record);
int slabwire_type_size(int type, size_t *size);

/* ---- Writing ---- */

/* The caller's memory that holds one block. Leave what you do not need zero. */
typedef struct slabwire_block {
    const void *data;
    int type;                 /* a slabwire_type */
    int axes;
    const size_t *count;      /* the block's extents */
    const size_t *buffer;     /* for ghost cells: the extents of the array at `data`, */
    const size_t *corner;     /* and where in it the block starts */
    const ptrdiff_t *strides; /* or, for any other view: the bytes between neighbours on each axis */
} slabwire_block;

typedef struct slabwire_summary {
    uint64_t steps;   /* ended or aborted on this rank */
    uint64_t skipped; /* for want of memory */
    uint64_t spooled; /* sealed into the spool, for `slabwire replay` */
} slabwire_summary;

/* Waits for nobody. With no `place`, rank and size come from the launcher. `settings` is NULL, or
 * like "memory = 2 GiB; linger = 10s". */
int slabwire_writer_open(slabwire_writer **writer, const char *coupling_file, const char *job,
                         const slabwire_place *place, const char *settings);

/* These set an attribute, for the steps that end from now on. */
int slabwire_describe_text(slabwire_writer *writer, const char *variable, const char *key, const char *text);
int slabwire_describe_integer(slabwire_writer *writer, const char *variable, const char *key, int64_t value);
int slabwire_describe_number(slabwire_writer *writer, const char *variable, const char *key, double value);
int slabwire_describe_texts(slabwire_writer *writer, const char *variable, const char *key,
                            const char *const *texts, size_t count);
int slabwire_describe_integers(slabwire_writer *writer, const char *variable, const char *key,
                               const int64_t *values, size_t count);
int slabwire_describe_numbers(slabwire_writer *writer, const char *variable, const char *key,
                              const double *values, size_t count);

/* Indices count from 0, unless you give one. A `time` of NAN stands for none. */
int slabwire_begin_step(slabwire_writer *writer, double time);
int slabwire_begin_step_at(slabwire_writer *writer, uint64_t index, double time);
/* Gives the open step another time, for a caller that learns it late. */
int slabwire_set_time(slabwire_writer *writer, double time);

/* Whether any reader subscribes to a variable or has it kept, so that a derived field need not be computed in vain.
 * Ranks may differ for a step. A variable that any rank leaves out after a no is absent from that step. */
int slabwire_wants(slabwire_writer *writer, const char *name, int *yes);

/* Copies a block that lies at `start` in a variable of the global `shape`. With both NULL, the block is
 * the whole variable. */
int slabwire_put(slabwire_writer *writer, const char *name, const slabwire_block *block, const size_t *shape,
                 const size_t *start);
/* Puts a block of a variable that never changes. It needs no open step, and is part of every later one. */
int slabwire_put_static(slabwire_writer *writer, const char *name, const slabwire_block *block,
                        const size_t *shape, const size_t *start);
/* These put this process's local array of a distributed variable. `shape` may be NULL if the
 * distribution was given one. For ScaLAPACK, the block's buffer is {local columns, LLD}. */
int slabwire_put_distributed(slabwire_writer *writer, const char *name, const slabwire_block *local,
                             const size_t *shape, const slabwire_distribution *distribution);
int slabwire_put_static_distributed(slabwire_writer *writer, const char *name, const slabwire_block *local,
                                    const size_t *shape, const slabwire_distribution *distribution);
/* Copies rows of a variable whose first axis is all ranks' rows, joined in rank order. */
int slabwire_append(slabwire_writer *writer, const char *name, const slabwire_block *rows);

/* Every rank ends every step, or aborts it, which makes it void on all ranks. */
int slabwire_end_step(slabwire_writer *writer);
int slabwire_abort_step(slabwire_writer *writer);

/* Waits for readers, for at most `linger`. Frees the writer and sets it to NULL, whatever the result.
 * `summary` may be NULL. */
int slabwire_writer_close(slabwire_writer **writer, slabwire_summary *summary);
/* Frees the writer at once, for a run that has failed, and sets it to NULL. Readers are told. */
int slabwire_writer_abort(slabwire_writer **writer);

/* ---- Selections ---- */

/* What a selection takes on one axis. Initialise it with one of the macros. */
typedef struct slabwire_axis {
    int kind;
    int64_t values[4];
} slabwire_axis;

/* One index. The axis does not appear in the result. Negative numbers count from the end. */
#define SLABWIRE_INDEX(index) {1, {(int64_t)(index), 0, 0, 0}}
/* NumPy's start:stop:step, clipped to the shape. */
#define SLABWIRE_SLICE(start, stop, step) {2, {(int64_t)(start), (int64_t)(stop), (int64_t)(step), 0}}
#define SLABWIRE_EVERY(step) SLABWIRE_SLICE((step) < 0 ? INT64_MAX : 0, (step) < 0 ? INT64_MIN : INT64_MAX, step)
#define SLABWIRE_ALL SLABWIRE_EVERY(1)
/* HDF5's `count` blocks of `block` indices, `stride` apart. It must lie inside the shape. */
#define SLABWIRE_SLAB(start, stride, count, block) \
    {3, {(int64_t)(start), (int64_t)(stride), (int64_t)(count), (int64_t)(block)}}
/* This reader rank's even part of the axis. */
#define SLABWIRE_SHARE {4, {0, 0, 0, 0}}
/* All of every axis that is not otherwise named. */
#define SLABWIRE_ELLIPSIS {5, {0, 0, 0, 0}}

/* Makes a selection from one entry for each leading axis. The axes after those are taken whole. */
int slabwire_select(slabwire_selection **selection, const slabwire_axis *axes, size_t count);
/* Frees it, and sets it to NULL. Calls that take a selection keep a copy, so it can be freed at any time. */
void slabwire_selection_free(slabwire_selection **selection);

enum slabwire_operation {
    SLABWIRE_UNION = 1, SLABWIRE_INTERSECTION, SLABWIRE_DIFFERENCE, SLABWIRE_SYMMETRIC_DIFFERENCE
};

/* Replaces a selection with its combination with another, as in HDF5. Both are made of SLABWIRE_SLAB entries.
 * The result arrives flat, in row-major order. If `*selection` is NULL, it becomes the set of `other`'s indices. */
int slabwire_combine(slabwire_selection **selection, int operation, const slabwire_selection *other);
/* The number of indices in a selection that is made of hyperslabs. */
int slabwire_selection_elements(const slabwire_selection *selection, size_t *elements);

/* ---- Distributions ---- */

/* In place of a block size: one block for each process. */
#define SLABWIRE_BLOCK 0

/* Deals blocks of `blocks[axis]` indices in turn to a row-major `grid`, in which this process is `rank`. A rank
 * beyond the grid holds nothing. `shape` may be NULL. With `column_major`, all three lists are in Fortran's order,
 * and `shape` is needed. slabwire_mpi.h takes the arguments of MPI_Type_create_darray. */
int slabwire_distribute(slabwire_distribution **distribution, int axes, const size_t *blocks, const size_t *grid,
                        int rank, const size_t *shape, int column_major);
/* Takes a ScaLAPACK descriptor and BLACS_GRIDINFO's results. The matrix is column-major, so its shape is {N, M}. */
int slabwire_distribute_scalapack(slabwire_distribution **distribution, const int descriptor[9], int nprow,
                                  int npcol, int myrow, int mycol);
/* The shape of this process's local array. `shape` may be NULL if the distribution was given one. */
int slabwire_local_shape(const slabwire_distribution *distribution, int axes, const size_t *shape, size_t *local);
/* Replaces a selection, which may be NULL for all, with this process's part when the selected array is dealt. */
int slabwire_select_distributed(slabwire_selection **selection, const slabwire_distribution *distribution);
void slabwire_distribution_free(slabwire_distribution **distribution);

/* ---- Reading ---- */

enum slabwire_policy {
    SLABWIRE_POLICY_LATEST = 0, /* the newest whole step */
    SLABWIRE_POLICY_ALL = 1     /* every step, or SLABWIRE_OVERRUN */
};

typedef struct slabwire_step {
    uint64_t index;
    uint64_t skipped; /* since the previous step that this reader got */
    uint64_t run;     /* differs between launches of the writer */
    double time;      /* NAN if it has none */
    double age;       /* seconds since the writer ended it */
} slabwire_step;

/* Dense and row-major. It stays valid, even after the reader is closed, until slabwire_array_free. */
typedef struct slabwire_array {
    const void *data;
    int type;
    int axes;
    const size_t *shape;
    size_t elements;
    size_t missing;      /* elements that no rank wrote */
    size_t variable_axes;
    const size_t *start; /* the lowest selected index on each axis of the variable */
    const void *owner;   /* private to Slabwire */
} slabwire_array;

/* `count` values: texts, or else numbers. Integers and booleans are in both `integers` and `numbers`.
 * The other pointers are NULL. */
typedef struct slabwire_attribute {
    const char *key;
    size_t count;
    const char *const *texts;
    const double *numbers;
    const int64_t *integers;
} slabwire_attribute;

typedef struct slabwire_variable {
    const char *name;
    int type;
    int axes;
    const size_t *shape;
    int is_static;
    size_t attribute_count;
    const slabwire_attribute *attributes;
} slabwire_variable;

/* Waits for nobody. `source` is the writer's job. The rest is as for slabwire_writer_open. */
int slabwire_reader_open(slabwire_reader **reader, const char *coupling_file, const char *job,
                         const char *source, int policy, const slabwire_place *place, const char *settings);

/* The current step's variables; before the first step, it waits for the writer's. The list is valid until
 * this is called again or the reader is closed. */
int slabwire_variables(slabwire_reader *reader, double timeout, const slabwire_variable **list, size_t *count);

/* Asks for a part of a variable in every step; NULL is all of it. A change applies from some later step.
 * With a label, steps hold the part under that, so a reader can take several parts of one variable. */
int slabwire_subscribe(slabwire_reader *reader, const char *name, const slabwire_selection *selection);
int slabwire_subscribe_as(slabwire_reader *reader, const char *label, const char *name,
                          const slabwire_selection *selection);
int slabwire_unsubscribe(slabwire_reader *reader, const char *name);

/* Releases the current step, and waits for one that every rank holds. `step` may be NULL. */
int slabwire_next(slabwire_reader *reader, double timeout, slabwire_step *step);

/* With "ack = manual": this rank needs none of the steps so far again, as after its own checkpoint. */
int slabwire_ack(slabwire_reader *reader);

/* Whether this selection is the one that applied to a subscription in the current step. */
int slabwire_applied(slabwire_reader *reader, const char *name, const slabwire_selection *selection, int *yes);

/* What a subscription brought in the current step, with no copy. */
int slabwire_read(slabwire_reader *reader, const char *name, slabwire_array *array);
/* Copies what a subscription brought to a buffer that has room for `elements` of `type`.
 * Records are matched field by field. */
int slabwire_read_into(slabwire_reader *reader, const char *name, int type, void *buffer, size_t elements);
/* Fetches any part of any variable of the current step. It takes a round trip. */
int slabwire_get(slabwire_reader *reader, const char *name, const slabwire_selection *selection, double timeout,
                 slabwire_array *array);
/* Frees it, and zeroes the struct. An array that is zero, as after a call that failed, may be freed too. */
void slabwire_array_free(slabwire_array *array);

/* The array bytes that this rank has received so far. */
int slabwire_received_bytes(slabwire_reader *reader, uint64_t *bytes);

/* Any thread may call this. A call that waits returns SLABWIRE_STOPPED within a tenth of a second, and so does each later
 * slabwire_next. Once that thread is done with the reader, close it as usual. */
int slabwire_reader_stop(slabwire_reader *reader);

/* Both free the reader and set it to NULL. Closing releases the current step; aborting does not. */
int slabwire_reader_close(slabwire_reader **reader);
int slabwire_reader_abort(slabwire_reader **reader);

/* ---- Reductions ---- */

/* What the writer's ranks are to compute from a selection. NaN, fill values and unwritten cells are left out.
 * Leave what you do not need zero. */
typedef struct slabwire_reducer {
    const char *name;      /* "stats", "histogram", "mean", "sum", "min", "max" or "where" */
    const int *axes;       /* the axes of the selected array over which a mean, sum, min or max is taken; NULL is all */
    size_t axis_count;
    const char *weights;   /* the variable that weights a mean or a sum */
    const size_t *factors; /* in place of axes: the sides of the blocks to coarsen, one for all axes or one for each */
    size_t factor_count;
    size_t bins;           /* of a histogram, whose counts are SLABWIRE_INT64 */
    const double *range;   /* the lowest and the highest value for "where", or for a histogram unless it is NULL */
} slabwire_reducer;

/* Places count the elements of the selected array from 0, in row-major order. With no values they are -1. */
typedef struct slabwire_stats {
    int64_t count;
    double min, max, mean, variance;
    int64_t argmin, argmax;
} slabwire_stats;

/* The result of "where" is an array of these. */
typedef struct slabwire_found {
    int64_t index;
    double value;
} slabwire_found;

/* Asks for a reduction in every step. slabwire_read then takes its result under `label`, as doubles unless said above. */
int slabwire_subscribe_reduced(slabwire_reader *reader, const char *label, const char *name,
                               const slabwire_selection *selection, const slabwire_reducer *reduction);
/* Has a reduction of the current step computed, for slabwire_read to take in the same way. It takes a round trip. */
int slabwire_get_reduced(slabwire_reader *reader, const char *label, const char *name,
                         const slabwire_selection *selection, const slabwire_reducer *reduction, double timeout);
int slabwire_read_stats(slabwire_reader *reader, const char *label, slabwire_stats *stats);
/* The list is valid until the next step, or until slabwire_get_reduced is given this label again. */
int slabwire_read_found(slabwire_reader *reader, const char *label, const slabwire_found **list, size_t *count);

/* ---- Meshes, particles and adaptive grids ---- */

/* Cells of one type. The names are meshio's, such as "tetra" or "quad8", and the order of the nodes is VTK's. */
typedef struct slabwire_cells {
    const char *name;
    size_t count;
    const void *nodes; /* a row for each cell, of the piece's `node_type` */
} slabwire_cells;

/* One rank's piece of a mesh, in its own numbering. Leave what you do not need zero. */
typedef struct slabwire_piece {
    const slabwire_block *points;     /* a row of one to three floats or doubles for each: x, y and z */
    const slabwire_cells *cells;      /* with none, the points are particles */
    size_t cell_lists;
    int node_type;                    /* an integer of 32 or 64 bits */
    int first_node;                   /* the number of the first point: 0 or 1 */
    const slabwire_block *global_ids; /* an integer for each point; readers merge those that have the same */
    const slabwire_block *ghosts;     /* an integer for each cell or particle; readers take those that have 0 */
} slabwire_piece;

/* How many nodes a cell of this type has. */
int slabwire_cell_nodes(const char *name, size_t *nodes);

/* Copies this rank's piece of a mesh that keeps its cells. It needs no open step, and is part of every later one. */
int slabwire_put_static_mesh(slabwire_writer *writer, const char *name, const slabwire_piece *piece);
/* Copies this rank's piece for the open step. For a static mesh, give only its points, to move them. */
int slabwire_put_mesh(slabwire_writer *writer, const char *name, const slabwire_piece *piece);
/* Copies a row for each point or each cell of this rank's piece. `on` is "points" or "cells". */
int slabwire_put_field(slabwire_writer *writer, const char *mesh, const char *field, const slabwire_block *values,
                       const char *on);
/* As slabwire_put, for a block of an adaptive grid. `shape` is that of the whole domain at this level. */
int slabwire_put_level(slabwire_writer *writer, const char *name, int level, const slabwire_block *block,
                       const size_t *shape, const size_t *start);

/* Keeps the cells or particles at which a field lies between two limits. */
typedef struct slabwire_filter {
    const char *field;
    double low, high;
} slabwire_filter;

/* The part of a mesh that a reader takes. Leave what you do not need zero. */
typedef struct slabwire_mesh_selection {
    const char *const *fields;     /* NULL is all of them */
    size_t field_count;
    const double *low, *high;      /* x, y and z of a box: the cells whose bounds meet it, or the particles inside */
    const double *origin, *normal; /* x, y and z of a plane: the cells that it cuts */
    const slabwire_filter *filters;
    size_t filter_count;
    int surface;                   /* the outer faces of the selected cells, in their place */
    int share;                     /* this rank's share of what is selected */
    int first_node;                /* the number that the cells are to give the first point: 0 or 1 */
} slabwire_mesh_selection;

/* Asks for a part of a mesh in every step; NULL is all of it. slabwire_read then takes its arrays, joined and renumbered:
 * "LABEL/points", "LABEL/cells/TYPE" (SLABWIRE_INT64), "LABEL/global_ids" and "LABEL/FIELD". */
int slabwire_subscribe_mesh(slabwire_reader *reader, const char *label, const char *name,
                            const slabwire_mesh_selection *selection);
/* Fetches a part of a mesh of the current step, for slabwire_read to take in the same way. It takes a round trip. */
int slabwire_get_mesh(slabwire_reader *reader, const char *label, const char *name,
                      const slabwire_mesh_selection *selection, double timeout);

/* ---- Steering ---- */

typedef struct slabwire_parameter {
    const char *name;
    int type; /* SLABWIRE_DOUBLE, SLABWIRE_INT64 or SLABWIRE_BOOL */
    double value, low, high;
} slabwire_parameter;

/* A parameter that readers may change. Every later step records its value. All ranks make this call. */
int slabwire_declare(slabwire_writer *writer, const char *name, int type, double value, double low, double high);
/* Takes up readers' changes, and waits while one has paused the run. All ranks call it once a step. `broadcast`
 * overwrites the bytes with rank 0's, and may be NULL in a job of one rank. slabwire_mpi.h takes a communicator. */
int slabwire_steer(slabwire_writer *writer, void (*broadcast)(void *bytes, size_t count, void *context), void *context,
                   double timeout);
int slabwire_value_of(const slabwire_writer *writer, const char *name, double *value);

/* The values that were in force for the current step. The list is valid until the next such call. */
int slabwire_parameters(slabwire_reader *reader, const slabwire_parameter **list, size_t *count);
/* Asks the writer to change a parameter. A value outside the range is SLABWIRE_INVALID.
 * One rank's call is enough, as it is to pause, resume or make a single step. */
int slabwire_set_parameter(slabwire_reader *reader, const char *name, double value);
/* A pause lasts until any reader resumes, or this job is gone. */
int slabwire_pause(slabwire_reader *reader);
int slabwire_resume(slabwire_reader *reader);
int slabwire_single_step(slabwire_reader *reader);
int slabwire_is_paused(slabwire_reader *reader, int *yes);

/* ---- Messages ---- */

typedef struct slabwire_group slabwire_group;
typedef struct slabwire_request slabwire_request;

/* Any rank, or any tag. */
#define SLABWIRE_ANY (-1)

/* The rank, tag and length of a message. Calls that fill one in take NULL too. */
typedef struct slabwire_envelope {
    int rank;
    int64_t tag;
    size_t count;
} slabwire_envelope;

/* Waits until every rank of all `jobs`, such as "ocean, air", has opened it. Ranks are numbered job after job. */
int slabwire_group_open(slabwire_group **group, const char *coupling_file, const char *job, const char *jobs,
                        const slabwire_place *place, const char *settings, double timeout);
/* Gives this process's rank, and the number of ranks. Either pointer may be NULL. */
int slabwire_group_place(const slabwire_group *group, int *rank, int *size);
/* How many ranks belong to a job, and the first `room` of them. */
int slabwire_group_ranks_of(const slabwire_group *group, const char *job, int *ranks, int room, int *count);
/* The group of these ranks, in this order, or NULL if this rank is not among them. It does not communicate.
 * Members give the same `id` and ranks. */
int slabwire_subgroup(slabwire_group **subgroup, const slabwire_group *group, int64_t id, const int *ranks, int count);
/* As slabwire_reader_stop, for the group that slabwire_group_open gave, with its subgroups and requests. */
int slabwire_group_stop(slabwire_group *group);

/* Waits until this rank's messages have arrived, or their receivers have closed.
 * A job's rank 0 also waits for its other ranks to close.
 * Both free the group and set it to NULL. For a subgroup that is all that they do. */
int slabwire_group_close(slabwire_group **group, double timeout);
int slabwire_group_abort(slabwire_group **group);

/* Leave the buffer alone until the request has ended. A message may be shorter than its receive. */
int slabwire_isend(const slabwire_group *group, const void *data, size_t count, int type, int to, int64_t tag,
                   slabwire_request **request);
int slabwire_irecv(const slabwire_group *group, void *data, size_t count, int type, int from, int64_t tag,
                   slabwire_request **request);
/* A request that has ended, well or not, is freed and set to NULL. NULL counts as ended. */
int slabwire_test(slabwire_request **request, int *has_ended, slabwire_envelope *envelope);
int slabwire_wait(slabwire_request **request, double timeout, slabwire_envelope *envelope);
/* Waits for each request in turn, and stops at the first that fails or times out. */
int slabwire_waitall(slabwire_request **requests, size_t count, double timeout, slabwire_envelope *envelopes);
/* Gives the buffer back. A send goes on from a copy, and a receive is cancelled. */
void slabwire_request_free(slabwire_request **request);

/* After a timeout, the message is still on its way. */
int slabwire_send(const slabwire_group *group, const void *data, size_t count, int type, int to, int64_t tag,
                  double timeout);
/* The timeout limits only the wait for the message to begin. */
int slabwire_recv(const slabwire_group *group, void *data, size_t count, int type, int from, int64_t tag,
                  double timeout, slabwire_envelope *envelope);
int slabwire_probe(const slabwire_group *group, int from, int64_t tag, double timeout, slabwire_envelope *envelope);

/* Sends every node that can be reached from `root`. Each pointer must be NULL or lead to what its field says. */
int slabwire_send_linked(const slabwire_group *group, const void *root, const slabwire_record *record, int to,
                         int64_t tag, double timeout);
/* `root` is the address of your pointer. Each node, list and text is from malloc. The count is that of the nodes. */
int slabwire_recv_linked(const slabwire_group *group, void *root, const slabwire_record *record, int from,
                         int64_t tag, double timeout, slabwire_envelope *envelope);
/* Frees every node, list and text that can be reached from `root`. */
int slabwire_free_linked(void *root, const slabwire_record *record);

/* ---- Collectives ---- */

enum slabwire_reduction { SLABWIRE_SUM = 1, SLABWIRE_PRODUCT, SLABWIRE_MIN, SLABWIRE_MAX };

/* As in MPI, but with one type, and `count` for each rank. The two buffers may overlap. A call that fails or times
 * out on one rank ends that group's collectives on all. */
int slabwire_barrier(const slabwire_group *group, double timeout);
int slabwire_broadcast(const slabwire_group *group, void *data, size_t count, int type, int root, double timeout);
int slabwire_reduce(const slabwire_group *group, const void *send, void *receive, size_t count, int type,
                    int reduction, int root, double timeout);
int slabwire_allreduce(const slabwire_group *group, const void *send, void *receive, size_t count, int type,
                       int reduction, double timeout);
int slabwire_scan(const slabwire_group *group, const void *send, void *receive, size_t count, int type,
                  int reduction, double timeout);
int slabwire_exscan(const slabwire_group *group, const void *send, void *receive, size_t count, int type,
                    int reduction, double timeout);
int slabwire_gather(const slabwire_group *group, const void *send, void *receive, size_t count, int type, int root,
                    double timeout);
int slabwire_allgather(const slabwire_group *group, const void *send, void *receive, size_t count, int type,
                       double timeout);
int slabwire_scatter(const slabwire_group *group, const void *send, void *receive, size_t count, int type, int root,
                     double timeout);
int slabwire_alltoall(const slabwire_group *group, const void *send, void *receive, size_t count, int type,
                      double timeout);
/* `counts` and `starts` have one entry for each rank. With NULL for `starts`, the parts lie end to end. */
int slabwire_gatherv(const slabwire_group *group, const void *send, size_t count, void *receive,
                     const size_t *counts, const size_t *starts, int type, int root, double timeout);
int slabwire_allgatherv(const slabwire_group *group, const void *send, size_t count, void *receive,
                        const size_t *counts, const size_t *starts, int type, double timeout);
int slabwire_scatterv(const slabwire_group *group, const void *send, const size_t *counts, const size_t *starts,
                      void *receive, size_t count, int type, int root, double timeout);

#ifdef __cplusplus
}
#endif
#endif
