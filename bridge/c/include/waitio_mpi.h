/* WaitIO's calls in the manner of MPI. See waitio.h. */
#ifndef WAITIO_MPI_H
#define WAITIO_MPI_H

#include "waitio.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef waitio_group_t WAITIO_MPI_Comm;
typedef waitio_req_t WAITIO_MPI_Request;
typedef int WAITIO_MPI_Datatype;
typedef int WAITIO_MPI_Op;

#define WAITIO_MPI_INT 524289
#define WAITIO_MPI_INTEGER 524289
#define WAITIO_MPI_LONG 524290
#define WAITIO_MPI_CHAR 524291
#define WAITIO_MPI_FLOAT 524292
#define WAITIO_MPI_DOUBLE 524293
#define WAITIO_MPI_DOUBLE_PRECISION 524293

#define WAITIO_MPI_SUM 524289
#define WAITIO_MPI_MAX 524290
#define WAITIO_MPI_MIN 524291

/* The first makes a group of every rank of every block, and the second one of each block's rank 0.
 * They call waitio_init(0) if need be. */
int waitio_create_universe(WAITIO_MPI_Comm *comm);
int waitio_create_universe_pbhead(WAITIO_MPI_Comm *comm);

/* Each call has two spellings. */
#define WAITIO_CALL(lower, upper, ...) int waitio_mpi_##lower(__VA_ARGS__), WAITIO_MPI_##upper(__VA_ARGS__)

WAITIO_CALL(isend, Isend, const void *buf, int count, int type, int dst, int tag, WAITIO_MPI_Comm comm,
            WAITIO_MPI_Request *request);
WAITIO_CALL(irecv, Irecv, void *buf, int count, int type, int src, int tag, WAITIO_MPI_Comm comm,
            WAITIO_MPI_Request *request);
WAITIO_CALL(send, Send, const void *buf, int count, int type, int dst, int tag, WAITIO_MPI_Comm comm);
WAITIO_CALL(recv, Recv, void *buf, int count, int type, int src, int tag, WAITIO_MPI_Comm comm);
/* `statuses` is NULL, or gets one result for each request. */
WAITIO_CALL(waitall, Waitall, int count, WAITIO_MPI_Request *requests, int *statuses);
WAITIO_CALL(type_size, Type_size, int type, int *size);

WAITIO_CALL(barrier, Barrier, WAITIO_MPI_Comm comm);
WAITIO_CALL(bcast, Bcast, void *buf, int count, int type, int root, WAITIO_MPI_Comm comm);
WAITIO_CALL(reduce, Reduce, const void *sendbuf, void *recvbuf, int count, int type, int op, int root,
            WAITIO_MPI_Comm comm);
WAITIO_CALL(allreduce, Allreduce, const void *sendbuf, void *recvbuf, int count, int type, int op, WAITIO_MPI_Comm comm);
WAITIO_CALL(scan, Scan, const void *sendbuf, void *recvbuf, int count, int type, int op, WAITIO_MPI_Comm comm);
WAITIO_CALL(exscan, Exscan, const void *sendbuf, void *recvbuf, int count, int type, int op, WAITIO_MPI_Comm comm);
WAITIO_CALL(gather, Gather, const void *sendbuf, void *recvbuf, int count, int type, int root, WAITIO_MPI_Comm comm);
WAITIO_CALL(allgather, Allgather, const void *sendbuf, void *recvbuf, int count, int type, WAITIO_MPI_Comm comm);
WAITIO_CALL(scatter, Scatter, const void *sendbuf, int sendcount, int sendtype, void *recvbuf, int recvcount,
            int recvtype, int root, WAITIO_MPI_Comm comm);
WAITIO_CALL(scatterv, Scatterv, const void *sendbuf, const int *sendcounts, const int *displs, int sendtype,
            void *recvbuf, int recvcount, int recvtype, int root, WAITIO_MPI_Comm comm);
WAITIO_CALL(gatherv, Gatherv, const void *sendbuf, int sendcount, int sendtype, void *recvbuf, const int *recvcounts,
            const int *displs, int recvtype, int root, WAITIO_MPI_Comm comm);
WAITIO_CALL(allgatherv, Allgatherv, const void *sendbuf, int sendcount, int sendtype, void *recvbuf,
            const int *recvcounts, const int *displs, int recvtype, WAITIO_MPI_Comm comm);
WAITIO_CALL(alltoall, Alltoall, const void *sendbuf, int sendcount, int sendtype, void *recvbuf, int recvcount,
            int recvtype, WAITIO_MPI_Comm comm);

#undef WAITIO_CALL

#ifdef __cplusplus
}
#endif
#endif
