/* Slabwire over an MPI communicator. These calls are collective. They are compiled with your MPI, so the
 * library itself needs none. */
#ifndef SLABWIRE_MPI_H
#define SLABWIRE_MPI_H

#include <mpi.h>

#include "slabwire.h"

/* The ranks of this application, on a line such as "mpiexec -n 8 A : -n 2 B". Use it in place of MPI_COMM_WORLD.
 * It is one MPI_Comm_split of the world by MPI_APPNUM, so every program of the launch must call it, or make one such
 * split of its own. A program that is launched alone gets all ranks. You may free the result with MPI_Comm_free. */
static inline MPI_Comm slabwire_application_comm(void) {
    int *number = NULL, is_numbered = 0;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &is_numbered);
    MPI_Comm_split(MPI_COMM_WORLD, is_numbered ? *number : 0, 0, &comm);
    return comm;
}

/* This process's place in a job that is made of the communicator's ranks. It costs one broadcast. */
static inline slabwire_place slabwire_place_in(MPI_Comm comm) {
    slabwire_place place = {0, 0, slabwire_launch_id()};
    MPI_Comm_rank(comm, &place.rank);
    MPI_Comm_size(comm, &place.size);
    MPI_Bcast(&place.launch, 1, MPI_UINT64_T, 0, comm);
    return place;
}

static inline int slabwire_writer_open_mpi(slabwire_writer **writer, const char *coupling_file, const char *job,
                                           MPI_Comm comm, const char *settings) {
    slabwire_place place = slabwire_place_in(comm);
    return slabwire_writer_open(writer, coupling_file, job, &place, settings);
}

static inline int slabwire_reader_open_mpi(slabwire_reader **reader, const char *coupling_file, const char *job,
                                           const char *source, int policy, MPI_Comm comm, const char *settings) {
    slabwire_place place = slabwire_place_in(comm);
    return slabwire_reader_open(reader, coupling_file, job, source, policy, &place, settings);
}

static inline int slabwire_group_open_mpi(slabwire_group **group, const char *coupling_file, const char *job,
                                          const char *jobs, MPI_Comm comm, const char *settings, double timeout) {
    slabwire_place place = slabwire_place_in(comm);
    return slabwire_group_open(group, coupling_file, job, jobs, &place, settings, timeout);
}

/* Makes a distribution from the arguments of MPI_Type_create_darray. It is not collective. */
static inline int slabwire_distribute_darray(slabwire_distribution **distribution, int rank, int ndims,
                                             const int *gsizes, const int *distribs, const int *dargs,
                                             const int *psizes, int order) {
    size_t blocks[32], grid[32], shape[32];
    if (!gsizes || !distribs || !dargs || !psizes) return slabwire_distribute(distribution, ndims, 0, 0, rank, 0, 0);
    for (int axis = 0; axis < ndims && axis < 32; axis++) {
        if (distribs[axis] != MPI_DISTRIBUTE_NONE && dargs[axis] != MPI_DISTRIBUTE_DFLT_DARG)
            blocks[axis] = dargs[axis] > 0 ? (size_t)dargs[axis] : SIZE_MAX;
        else
            blocks[axis] = distribs[axis] == MPI_DISTRIBUTE_CYCLIC ? 1 : SLABWIRE_BLOCK;
        grid[axis] = (size_t)psizes[axis];
        shape[axis] = (size_t)gsizes[axis];
    }
    return slabwire_distribute(distribution, ndims, blocks, grid, rank, shape, order == MPI_ORDER_FORTRAN);
}

/* As slabwire_next, but either all ranks time out or none does. So MPI calls can follow. */
static inline int slabwire_next_mpi(slabwire_reader *reader, MPI_Comm comm, double timeout, slabwire_step *step) {
    int status = slabwire_next(reader, timeout, step), has_come = status != SLABWIRE_TIMEOUT;
    MPI_Allreduce(MPI_IN_PLACE, &has_come, 1, MPI_INT, MPI_MAX, comm);
    return status == SLABWIRE_TIMEOUT && has_come ? slabwire_next(reader, SLABWIRE_FOREVER, step) : status;
}

static inline void slabwire_broadcast_over(void *bytes, size_t count, void *comm) {
    MPI_Bcast(bytes, (int)count, MPI_BYTE, 0, *(MPI_Comm *)comm);
}

/* Calls slabwire_steer over the communicator whose ranks make up the job. */
static inline int slabwire_steer_mpi(slabwire_writer *writer, MPI_Comm comm, double timeout) {
    return slabwire_steer(writer, slabwire_broadcast_over, &comm, timeout);
}

#endif
