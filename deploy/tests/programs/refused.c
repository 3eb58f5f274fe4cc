/* Makes calls under a limit on its address space: refused SCENARIO PROCESS. Process 0 has the limit, and the others
 * are its partners. Each call must succeed, or say that the system has no memory for it. */
#define _XOPEN_SOURCE 700
#include <slabwire.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
/* More than the library keeps free, so that an allocation of this size that is not checked aborts. */
#define LARGE (20 * MIB)
#define PATIENCE 100.0
#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__))
#define OK(call) CHECK((call) == SLABWIRE_OK)

typedef struct node {
    struct node *next;
    int64_t length;
    char *bytes;
} node;

typedef struct {
    double z;
    int8_t a;
} pair;

static const slabwire_record node_record;
static const slabwire_field node_fields[] = {
    {.name = "next", .offset = offsetof(node, next), .form = SLABWIRE_LINK, .record = &node_record},
    {.name = "bytes", .offset = offsetof(node, bytes), .form = SLABWIRE_LIST, .type = SLABWIRE_UINT8,
     .length_offset = offsetof(node, length), .length_type = SLABWIRE_INT64},
};
static const slabwire_record node_record = {sizeof(node), 2, node_fields};
static const slabwire_field pair_fields[] = {
    {.name = "z", .offset = offsetof(pair, z), .type = SLABWIRE_DOUBLE},
    {.name = "a", .offset = offsetof(pair, a), .type = SLABWIRE_INT8},
};
static const slabwire_record pair_record = {sizeof(pair), 2, pair_fields};

static int process;
static slabwire_group *world;
static char *in, *out;

static void fail(int line) {
    fprintf(stderr, "process %d failed at line %d; the last message: %s\n", process, line, slabwire_message());
    exit(1);
}

static void set_limit(rlim_t bytes) {
    struct rlimit limits;
    CHECK(getrlimit(RLIMIT_AS, &limits) == 0);
    limits.rlim_cur = bytes < limits.rlim_max ? bytes : limits.rlim_max;
    CHECK(setrlimit(RLIMIT_AS, &limits) == 0);
}

/* Lets process 0 grow by this many bytes. */
static void limit(size_t bytes) {
    size_t pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes && fscanf(sizes, "%zu", &pages) == 1);
    fclose(sizes);
    if (process == 0) set_limit(pages * (size_t)sysconf(_SC_PAGESIZE) + bytes);
}

static void lift(void) { set_limit(RLIM_INFINITY); }

/* Any other failure ends the program. A collective's partners get the refusal inside an error of their own. */
static int is_refused(int status) {
    if (status == SLABWIRE_OK) return 0;
    CHECK(strstr(slabwire_message(), "the system has no ") && (status == SLABWIRE_INVALID || process > 0));
    return 1;
}

static int on_any_rank(int is_true) {
    OK(slabwire_allreduce(world, &is_true, &is_true, 1, SLABWIRE_INT32, SLABWIRE_MAX, PATIENCE));
    return is_true;
}

/* Raises the limit step by step, so that each of an attempt's large allocations is refused in its turn. */
static void sweep(int (*attempt)(int), int variant) {
    int refusals = 0;
    for (;; refusals++) {
        limit(8 * MIB + refusals * LARGE);
        int was_refused = attempt(variant);
        lift();
        if (!on_any_rank(was_refused)) break;
    }
    CHECK(refusals > 0);
}

static void open_group(int processes, const char *settings) {
    int is_last = process == processes - 1;
    slabwire_place place = {is_last ? 0 : process, is_last ? 1 : processes - 1, 1};
    OK(slabwire_group_open(&world, "run.toml", is_last ? "b" : "a", "a, b", &place, settings, PATIENCE));
    OK(slabwire_barrier(world, PATIENCE));
}

static int append(slabwire_writer *writer, int type, size_t count) {
    slabwire_block block = {.data = in, .type = type, .axes = 1, .count = &count};
    return slabwire_append(writer, type == SLABWIRE_UINT8 ? "u" : "records", &block);
}

static void writing(void) {
    slabwire_writer *writer;
    slabwire_field field = {.name = "wide", .offset = 8, .type = SLABWIRE_UINT8, .count = 15 * MIB};
    slabwire_record wide = {16 * MIB, 1, &field};
    int type;
    OK(slabwire_record_type(&type, &wide));
    OK(slabwire_writer_open(&writer, "run.toml", "sim", NULL, "keep_for = absent; memory = 4 GiB"));
    OK(slabwire_begin_step(writer, 0));
    limit(8 * MIB);
    CHECK(is_refused(append(writer, SLABWIRE_UINT8, 3 * LARGE)));
    CHECK(is_refused(append(writer, type, 1)));
    for (size_t piece = 64; piece < MIB; piece *= 100) {
        limit(24 * MIB);
        size_t pieces = 0;
        while (!is_refused(append(writer, SLABWIRE_UINT8, piece))) {
            if (++pieces % 1000 > 0) continue;
            OK(slabwire_end_step(writer));
            OK(slabwire_begin_step(writer, 0));
        }
        CHECK(pieces > 0);
    }
    lift();
    OK(append(writer, type, 1));
    OK(slabwire_end_step(writer));
    OK(slabwire_writer_abort(&writer));
}

static void reading(void) {
    if (process > 0) {
        slabwire_writer *writer;
        OK(slabwire_writer_open(&writer, "run.toml", "sim", NULL, "keep_for = view"));
        OK(slabwire_begin_step(writer, 0));
        OK(append(writer, SLABWIRE_UINT8, 4 * LARGE));
        OK(slabwire_end_step(writer));
        OK(slabwire_writer_close(&writer, NULL));
        return;
    }
    static slabwire_array arrays[4000];
    slabwire_reader *reader;
    slabwire_selection *piece;
    slabwire_axis axis = SLABWIRE_SLICE(0, 100000, 1);
    size_t pieces = 0;
    OK(slabwire_select(&piece, &axis, 1));
    OK(slabwire_reader_open(&reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, NULL, NULL));
    OK(slabwire_next(reader, PATIENCE, NULL));
    limit(32 * MIB);
    CHECK(is_refused(slabwire_get(reader, "u", NULL, PATIENCE, arrays)));
    while (!is_refused(slabwire_get(reader, "u", piece, PATIENCE, &arrays[pieces]))) CHECK(++pieces < 4000);
    while (pieces > 0) slabwire_array_free(&arrays[--pieces]);
    OK(slabwire_get(reader, "u", piece, PATIENCE, arrays));
    OK(slabwire_reader_close(&reader));
}

/* Records change their layout on both sides, which takes a copy on each. */
static int records_to_itself(int type) {
    if (process > 0) return 0;
    slabwire_request *request;
    size_t count = LARGE / 9;
    if (is_refused(slabwire_isend(world, in, count, type, 0, 0, &request))) return 1;
    int was_refused = is_refused(slabwire_recv(world, out, count, type, 0, 0, PATIENCE, NULL));
    OK(slabwire_wait(&request, PATIENCE, NULL));
    return was_refused;
}

static void messages(void) {
    enum { PIECE = 4000, PIECES = 7000, COPIED = 1, SMALL, LAST };
    int type, refusals = 0;
    open_group(2, NULL);
    OK(slabwire_record_type(&type, &pair_record));
    sweep(records_to_itself, type);

    /* Small messages pile up at a receiver that has no memory for them all. */
    limit(20 * MIB);
    OK(slabwire_barrier(world, PATIENCE));
    if (process > 0) {
        for (int piece = 0; piece < PIECES; piece++) {
            memcpy(in, &piece, sizeof piece);
            OK(slabwire_send(world, in, PIECE, SLABWIRE_UINT8, 0, SMALL, PATIENCE));
        }
        OK(slabwire_send(world, in, 0, SLABWIRE_UINT8, 0, LAST, PATIENCE));
    } else {
        OK(slabwire_recv(world, out, 0, SLABWIRE_UINT8, 1, LAST, PATIENCE, NULL));
        for (int piece = 0; piece < PIECES; piece++) {
            if (is_refused(slabwire_recv(world, out, PIECE, SLABWIRE_UINT8, 1, SMALL, PATIENCE, NULL))) refusals++;
            else CHECK(memcmp(out, &piece, sizeof piece) == 0);
        }
        CHECK(refusals > 0 && refusals < PIECES);

        /* A send that times out needs a copy, whether it is large or one of many. */
        limit(24 * MIB);
        CHECK(is_refused(slabwire_send(world, in, 4 * LARGE, SLABWIRE_UINT8, 0, COPIED, 0)));
        int status, pieces = 0;
        do status = slabwire_send(world, in, PIECE, SLABWIRE_UINT8, 0, SMALL, 0);
        while ((status == SLABWIRE_TIMEOUT || !is_refused(status)) && ++pieces);
        lift();
        while (pieces-- > 0) OK(slabwire_recv(world, out, PIECE, SLABWIRE_UINT8, 0, SMALL, PATIENCE, NULL));

        /* A request that is freed has nobody to tell, so closing does. */
        slabwire_request *request;
        OK(slabwire_isend(world, in, 8 * LARGE, SLABWIRE_UINT8, 0, COPIED, &request));
        limit(8 * MIB);
        slabwire_request_free(&request);
        lift();
    }
    CHECK(!on_any_rank(0));
    CHECK(is_refused(slabwire_group_close(&world, PATIENCE)) == (process == 0));
}

static int call_collective(const slabwire_group *group, int which) {
    const int type = SLABWIRE_UINT64, sum = SLABWIRE_SUM;
    const size_t count = LARGE / 8;
    switch (which) {
    case 0: return slabwire_broadcast(group, out, count, type, 2, PATIENCE);
    case 1: return slabwire_reduce(group, in, out, count, type, sum, 0, PATIENCE);
    case 2: return slabwire_allreduce(group, in, out, count, type, sum, PATIENCE);
    case 3: return slabwire_scan(group, in, out, count, type, sum, PATIENCE);
    case 4: return slabwire_exscan(group, in, out, count, type, sum, PATIENCE);
    case 5: return slabwire_gather(group, in, out, count / 2, type, 0, PATIENCE);
    case 6: return slabwire_allgather(group, in, out, count / 2, type, PATIENCE);
    case 7: return slabwire_scatter(group, in, out, count, type, 0, PATIENCE);
    default: return slabwire_alltoall(group, in, out, count / 3, type, PATIENCE);
    }
}

/* A failure ends a group's collectives, so each attempt has a subgroup. */
static int collective(int which) {
    static int64_t id;
    const int ranks[] = {0, 1, 2};
    slabwire_group *group;
    OK(slabwire_subgroup(&group, world, ++id, ranks, 3));
    int was_refused = is_refused(call_collective(group, which));
    OK(slabwire_group_close(&group, 0));
    return was_refused;
}

static void collectives(void) {
    open_group(3, NULL);
    for (int which = 0; which < 9; which++) sweep(collective, which);
    OK(slabwire_group_close(&world, PATIENCE));
}

static node *nodes;
static size_t node_count;

/* The sender follows each attempt with one that fits, which must be found whole. */
static int structure_from(int sender) {
    node single = {NULL, 0, NULL}, *root;
    slabwire_envelope envelope;
    if (process == sender) {
        int was_refused = is_refused(slabwire_send_linked(world, nodes, &node_record, 1 - sender, 0, PATIENCE));
        lift();
        OK(slabwire_send_linked(world, &single, &node_record, 1 - sender, 0, PATIENCE));
        return was_refused;
    }
    int status = slabwire_recv_linked(world, &root, &node_record, sender, 0, PATIENCE, &envelope);
    int was_refused = status == SLABWIRE_MISMATCH ? !!strstr(slabwire_message(), "gave up") : is_refused(status);
    CHECK(was_refused || status == SLABWIRE_OK);
    lift();
    OK(slabwire_free_linked(root, &node_record));
    /* A sender that was refused before its first packet has sent only the single node. */
    if (!was_refused && envelope.count == 1) return 1;
    CHECK(was_refused || envelope.count == node_count);
    OK(slabwire_recv_linked(world, &root, &node_record, sender, 0, PATIENCE, &envelope));
    CHECK(envelope.count == 1);
    OK(slabwire_free_linked(root, &node_record));
    return was_refused;
}

static void sweep_list(size_t count, size_t length) {
    nodes = calloc(node_count = count, sizeof(node));
    CHECK(nodes);
    for (size_t place = 0; place < count; place++)
        nodes[place] = (node){place + 1 < count ? &nodes[place + 1] : NULL, (int64_t)length, in};
    sweep(structure_from, 0);
    sweep(structure_from, 1);
    free(nodes);
}

static void structures(void) {
    open_group(2, "memory = 16 MiB");
    sweep_list(2, LARGE);
    sweep_list(400000, 50);
    OK(slabwire_group_close(&world, PATIENCE));
}

int main(int count, char **words) {
    CHECK(count == 3);
    process = atoi(words[2]);
    in = calloc(8, LARGE);
    out = calloc(3, LARGE);
    CHECK(in && out);
    if (!strcmp(words[1], "writing")) writing();
    else if (!strcmp(words[1], "reading")) reading();
    else if (!strcmp(words[1], "messages")) messages();
    else if (!strcmp(words[1], "collectives")) collectives();
    else structures();
    return 0;
}
