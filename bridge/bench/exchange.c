/* Times the same exchanges in three environments: exchange slabwire|mpi|sockets RANKS_A_SIDE NEAR_ADDRESS [RANK]
 * The first half of the ranks is at the near site. Rank 0 prints the medians, in seconds, as JSON. */
#define _GNU_SOURCE
#undef NDEBUG
#include <arpa/inet.h>
#include <assert.h>
#include <mpi.h>
#include <netinet/tcp.h>
#include <slabwire.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LARGEST = 16 << 20, MOST_RANKS = 64, MOST_REPEATS = 200 };
static enum { SLABWIRE, MPI, SOCKETS } environment;
static int rank, half, sockets[MOST_RANKS];
static slabwire_group *group;
static char buffer[LARGEST];

#define OK(call) assert((call) == SLABWIRE_OK || !fputs(slabwire_message(), stderr))

static void put(const void *bytes, int count, int to) {
    if (environment == SLABWIRE) OK(slabwire_send(group, bytes, count, SLABWIRE_UINT8, to, 0, SLABWIRE_FOREVER));
    else if (environment == MPI) MPI_Send(bytes, count, MPI_BYTE, to, 0, MPI_COMM_WORLD);
    else assert(send(sockets[to], bytes, count, 0) == count);
}

static void get(void *bytes, int count, int from) {
    if (environment == SLABWIRE) OK(slabwire_recv(group, bytes, count, SLABWIRE_UINT8, from, 0, SLABWIRE_FOREVER, NULL));
    else if (environment == MPI) MPI_Recv(bytes, count, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else assert(recv(sockets[from], bytes, count, MSG_WAITALL) == count);
}

/* With sockets, each site's first rank sums its site, and the two exchange their sums. */
static double allreduce(double own) {
    double sum = own, other;
    int first = rank / half * half;
    if (environment == SLABWIRE) {
        OK(slabwire_allreduce(group, &own, &sum, 1, SLABWIRE_DOUBLE, SLABWIRE_SUM, SLABWIRE_FOREVER));
    } else if (environment == MPI) {
        MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else if (rank != first) {
        put(&own, 8, first), get(&sum, 8, first);
    } else {
        for (int next = first + 1; next < first + half; next++) get(&other, 8, next), sum += other;
        put(&sum, 8, half - first), get(&other, 8, half - first), sum += other;
        for (int next = first + 1; next < first + half; next++) put(&sum, 8, next);
    }
    return sum;
}

static void broadcast(int count, int root) {
    int first = rank / half * half;
    if (environment == SLABWIRE) {
        OK(slabwire_broadcast(group, buffer, count, SLABWIRE_UINT8, root, SLABWIRE_FOREVER));
    } else if (environment == MPI) {
        MPI_Bcast(buffer, count, MPI_BYTE, root, MPI_COMM_WORLD);
    } else if (rank != first) {
        get(buffer, count, first);
    } else {
        if (rank == root) put(buffer, count, half - first);
        else get(buffer, count, root);
        for (int next = first + 1; next < first + half; next++) put(buffer, count, next);
    }
}

static void ping_pong(int count) {
    if (rank == 0) put(buffer, count, half), get(buffer, count, half);
    if (rank == half) get(buffer, count, 0), put(buffer, count, 0);
}

/* Collectives are timed in pairs, since a rank that enters one late spends less time in it. */
static void two_allreduces(int unused) { assert(allreduce(allreduce(1 + 0 * unused)) == 4 * half * half); }
static void two_broadcasts(int count) { broadcast(count, 0), broadcast(count, half); }

static int ascending(const void *a, const void *b) { return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b); }

static double seconds(void (*work)(int), int count) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    work(count);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}

static void report(const char *name, void (*work)(int), int count, int calls) {
    double times[MOST_REPEATS], first = seconds(work, count);
    int repeats = (int)allreduce(rank ? 0 : first > 0.1 ? 3 : first < 0.3 / MOST_REPEATS ? MOST_REPEATS : 0.3 / first);
    for (int turn = 0; turn < repeats; turn++) times[turn] = seconds(work, count) / calls;
    qsort(times, repeats, sizeof *times, ascending);
    if (rank == 0) printf(", \"%s %d\": %g", name, count, times[repeats / 2]);
}

/* A site's ranks dial its first, and the far site's first dials rank 0. */
static void connect_sockets(const char *near) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7300)};
    int yes = 1, listener = socket(AF_INET, SOCK_STREAM, 0), above = rank == half ? 0 : rank / half * half;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (rank % half == 0) assert(!bind(listener, (void *)&address, sizeof address) && !listen(listener, MOST_RANKS));
    inet_pton(AF_INET, rank == half ? near : "127.0.0.1", &address.sin_addr);
    for (int tries = 0; rank > 0; tries++) {
        assert(tries < 3000);
        if (!connect(sockets[above] = socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address)) break;
        close(sockets[above]), usleep(10000);
    }
    if (rank > 0) put(&rank, sizeof rank, above);
    for (int left = rank % half ? 0 : half - (rank > 0), peer; left > 0; left--) {
        int accepted = accept(listener, NULL, NULL);
        assert(recv(accepted, &peer, sizeof peer, MSG_WAITALL) == sizeof peer);
        sockets[peer] = accepted;
    }
    for (int peer = 0; peer < 2 * half; peer++) setsockopt(sockets[peer], IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
}

int main(int argc, char **argv) {
    environment = !strcmp(argv[1], "mpi") ? MPI : !strcmp(argv[1], "sockets") ? SOCKETS : SLABWIRE;
    half = atoi(argv[2]), rank = argc > 4 ? atoi(argv[4]) : 0;
    if (environment == MPI) MPI_Init(&argc, &argv), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (environment == SOCKETS) connect_sockets(argv[3]);
    slabwire_place place = {rank % half, half, 1};
    if (environment == SLABWIRE)
        OK(slabwire_group_open(&group, getenv("COUPLING"), rank < half ? "near" : "far", "near,far", &place, NULL, 60));
    if (rank == 0) printf("{\"ranks\": %d", 2 * half);
    report("ping-pong", ping_pong, 8, 1);
    for (int count = 256; half == 1 && count <= LARGEST; count *= 16) report("ping-pong", ping_pong, count, 1);
    report("allreduce", two_allreduces, 8, 2);
    report("broadcast", two_broadcasts, 64 << 10, 2);
    if (rank == 0) puts("}");
    if (environment == SLABWIRE) OK(slabwire_group_close(&group, 60));
    return environment == MPI ? MPI_Finalize() : 0;
}
