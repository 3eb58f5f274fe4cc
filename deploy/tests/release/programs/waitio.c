/* Calls every function that the release declared in waitio.h and waitio_mpi.h. It is block 0, of one rank, and
 * waitio.f90 is block 1. This program is frozen, as surface.c is. */
#include <waitio_mpi.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
/* Each call has two spellings, and each round of `exchange` uses one of them. */
#define CALL(lower, upper, ...) ((round ? WAITIO_MPI_##upper : waitio_mpi_##lower)(__VA_ARGS__) == 0)
#define INT WAITIO_MPI_INT

static void check(int holds, const char *text, int line) {
    if (holds) return;
    fprintf(stderr, "line %d: %s is false\n", line, text);
    exit(1);
}

static int everyone(int pbid, int rank) { return pbid >= 0 && rank >= 0; }

static void exchange(WAITIO_MPI_Comm all, int round) {
    const int own[] = {2, 20}, counts[] = {1, 1}, turned[] = {1, 0};
    const WAITIO_MPI_Datatype type = WAITIO_MPI_DOUBLE;
    const WAITIO_MPI_Op sum = WAITIO_MPI_SUM;
    int got[2], statuses[2];
    WAITIO_MPI_Request requests[2];
    CHECK(CALL(type_size, Type_size, type, got) && got[0] == 8);
    CHECK(CALL(irecv, Irecv, got, 1, INT, 1, 1, all, &requests[0]));
    CHECK(CALL(isend, Isend, own, 1, INT, 1, 1, all, &requests[1]));
    CHECK(CALL(waitall, Waitall, 2, requests, statuses) && got[0] == 3 && statuses[1] == 0);
    CHECK(CALL(send, Send, own + 1, 1, INT, 1, 2, all));
    CHECK(CALL(recv, Recv, got, 1, INT, 1, 2, all) && got[0] == 30);
    CHECK(CALL(barrier, Barrier, all));
    CHECK(CALL(bcast, Bcast, got, 1, INT, 1, all) && got[0] == 3);
    CHECK(CALL(reduce, Reduce, own, got, 1, INT, sum, 0, all) && got[0] == 5);
    CHECK(CALL(allreduce, Allreduce, own, got, 1, INT, WAITIO_MPI_MAX, all) && got[0] == 3);
    CHECK(CALL(scan, Scan, own, got, 1, INT, sum, all) && got[0] == 2);
    CHECK(CALL(exscan, Exscan, own, got, 1, INT, WAITIO_MPI_MIN, all));
    CHECK(CALL(gather, Gather, own, got, 1, INT, 0, all) && got[1] == 3);
    CHECK(CALL(allgather, Allgather, own + 1, got, 1, INT, all) && got[1] == 30);
    CHECK(CALL(scatter, Scatter, own, 1, INT, got, 1, INT, 1, all) && got[0] == 3);
    CHECK(CALL(scatterv, Scatterv, own, counts, turned, INT, got, 1, INT, 0, all) && got[0] == 20);
    CHECK(CALL(gatherv, Gatherv, own, 1, INT, got, counts, turned, INT, 0, all) && got[0] == 3);
    CHECK(CALL(allgatherv, Allgatherv, own + 1, 1, INT, got, counts, turned, INT, all) && got[0] == 30);
    CHECK(CALL(alltoall, Alltoall, own, 1, INT, got, 1, INT, all) && got[0] == 2 && got[1] == 3);
}

int main(void) {
    WAITIO_MPI_Comm all, heads;
    waitio_req_t receive, send;
    int got[2];
    CHECK(!waitio_init(100));
    CHECK(!waitio_pb_size(got) && got[0] == 2);
    CHECK(!waitio_pb_rank(got) && got[0] == 0);
    CHECK(!waitio_get_nprocs(got) && got[0] == 1 && got[1] == 1);
    CHECK(!waitio_create_universe(&all) && !waitio_create_universe_pbhead(&heads));
    CHECK(!waitio_group_size(heads, got) && got[0] == 2);
    waitio_group_t own = waitio_create_group(7, (waitio_filter_func_t[]){everyone, NULL}, (int[]){0, 1});
    CHECK(waitio_group_ismember(own) && !waitio_group_rank(own, got) && got[0] == 0);
    CHECK(!waitio_irecv(own, 0, got, sizeof(int), 5, &receive) && waitio_test(&receive) == 1);
    CHECK(!waitio_isend(own, 0, (int[]){42}, sizeof(int), 5, &send));
    CHECK(!waitio_wait(&send) && !waitio_wait(&receive) && got[0] == 42);
    exchange(all, 0);
    exchange(all, 1);
    CHECK(!waitio_finalize());
    puts("block 0 has passed");
    return 0;
}
