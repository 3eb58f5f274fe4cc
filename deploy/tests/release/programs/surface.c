/* Calls every function that the release declared in slabwire.h and slabwire_mpi.h. It runs on two ranks.
 *
 * This program is frozen. If it stops compiling or passing, so do users' programs: mend the library. */
#include <math.h>
#include <slabwire_mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == SLABWIRE_OK)
#define WORLD MPI_COMM_WORLD
#define FOREVER SLABWIRE_FOREVER

typedef struct particle {
    int id;
    double velocity[2];
} particle;

typedef struct node {
    struct node *next, **neighbours;
    char *name;
    float *weights;
    unsigned degree, weight_count;
} node;

static const slabwire_field particle_fields[] = {
    {.name = "id", .offset = offsetof(particle, id), .type = SLABWIRE_SIGNED(sizeof(int)), .form = SLABWIRE_VALUE},
    {.name = "velocity", .offset = offsetof(particle, velocity), .type = SLABWIRE_DOUBLE, .count = 2},
};
static const slabwire_record particle_record = {sizeof(particle), 2, particle_fields};

extern const slabwire_record node_record;
static const slabwire_field node_fields[] = {
    {"next", offsetof(node, next), 0, SLABWIRE_LINK, 0, &node_record, 0, 0},
    {"neighbours", offsetof(node, neighbours), 0, SLABWIRE_LINKS, 0, &node_record, offsetof(node, degree),
     SLABWIRE_UNSIGNED(sizeof(unsigned))},
    {"name", offsetof(node, name), 0, SLABWIRE_TEXT, 0, NULL, 0, 0},
    {"weights", offsetof(node, weights), SLABWIRE_FLOAT, SLABWIRE_LIST, 0, NULL, offsetof(node, weight_count),
     SLABWIRE_UINT32},
};
const slabwire_record node_record = {sizeof(node), 4, node_fields};

static int rank, particle_type;

static void check(int holds, const char *text, int line) {
    if (holds) return;
    fprintf(stderr, "line %d on rank %d: %s is false; the last fault is: %s\n", line, rank, text, slabwire_message());
    exit(1);
}

static void selections(void) {
    const slabwire_axis left = SLABWIRE_SLAB(0, 1, 5, 1), right = SLABWIRE_SLAB(3, 1, 4, 1);
    const int operations[] = {SLABWIRE_UNION, SLABWIRE_INTERSECTION, SLABWIRE_DIFFERENCE, SLABWIRE_SYMMETRIC_DIFFERENCE};
    const size_t expected[] = {7, 2, 3, 5};
    for (int i = 0; i < 4; i++) {
        slabwire_selection *set, *other;
        size_t elements;
        OK(slabwire_select(&set, &left, 1));
        OK(slabwire_select(&other, &right, 1));
        OK(slabwire_combine(&set, operations[i], other));
        OK(slabwire_selection_elements(set, &elements));
        slabwire_selection_free(&set);
        slabwire_selection_free(&other);
        CHECK(elements == expected[i] && !set);
    }

    slabwire_distribution *distribution;
    size_t local[2];
    OK(slabwire_distribute_scalapack(&distribution, (int[]){1, 0, 5, 4, 2, 2, 0, 0, 3}, 2, 1, 0, 0));
    OK(slabwire_local_shape(distribution, 2, NULL, local));
    CHECK(local[0] == 4 && local[1] == 3);
    slabwire_distribution_free(&distribution);
    OK(slabwire_distribute_darray(&distribution, 1, 1, (int[]){5}, (int[]){MPI_DISTRIBUTE_BLOCK},
                                  (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2}, MPI_ORDER_C));
    OK(slabwire_local_shape(distribution, 1, NULL, local));
    CHECK(local[0] == 2);
    slabwire_distribution_free(&distribution);
}

static void write_steps(slabwire_writer *writer, const slabwire_distribution *cyclic) {
    const double padded[] = {-1, rank, rank + 0.5, -1}, spaced[] = {rank, -1, rank + 2};
    const particle own = {rank, {0.5, -1}};
    const slabwire_block row = {padded, SLABWIRE_DOUBLE, 2, (size_t[]){1, 2}, (size_t[]){1, 4}, (size_t[]){0, 1}, NULL};
    const slabwire_block local = {
        .data = spaced, .type = SLABWIRE_DOUBLE, .axes = 1, .count = (size_t[]){2}, .strides = (ptrdiff_t[]){16}};
    const slabwire_block rows = {.data = &own, .type = particle_type, .axes = 1, .count = (size_t[]){1}};
    int yes = 0;
    OK(slabwire_describe_text(writer, "u", "a", "K"));
    OK(slabwire_describe_integer(writer, "u", "b", -3));
    OK(slabwire_describe_number(writer, "u", "c", 0.5));
    OK(slabwire_describe_texts(writer, "u", "d", (const char *[]){"x", "y"}, 2));
    OK(slabwire_describe_integers(writer, "u", "e", (int64_t[]){1, 2}, 2));
    OK(slabwire_describe_numbers(writer, "u", "f", (double[]){1.5, 2.5}, 2));
    OK(slabwire_declare(writer, "feed", SLABWIRE_DOUBLE, 0.5, 0, 1));
    OK(slabwire_steer_mpi(writer, WORLD, FOREVER));
    OK(slabwire_put_static(writer, "height", &row, (size_t[]){3, 2}, (size_t[]){(size_t)rank, 0}));
    OK(slabwire_put_static_distributed(writer, "dealt once", &local, NULL, cyclic));
    CHECK(slabwire_end_step(writer) == SLABWIRE_USAGE && *slabwire_message());
    OK(slabwire_begin_step_at(writer, 5, 0.25));
    OK(slabwire_wants(writer, "u", &yes));
    CHECK(yes);
    CHECK(slabwire_put(writer, "u", &row, (size_t[]){2, 2}, (size_t[]){2, 0}) == SLABWIRE_INVALID);
    OK(slabwire_put(writer, "u", &row, (size_t[]){2, 2}, (size_t[]){(size_t)rank, 0}));
    OK(slabwire_put_distributed(writer, "dealt", &local, (size_t[]){4}, cyclic));
    OK(slabwire_append(writer, "particles", &rows));
    OK(slabwire_end_step(writer));
    OK(slabwire_begin_step(writer, NAN));
    OK(slabwire_abort_step(writer));
    OK(slabwire_begin_step(writer, NAN));
    OK(slabwire_end_step(writer));
}

static void check_variables(slabwire_reader *reader) {
    const slabwire_variable *list, *u = NULL;
    size_t count, statics = 0;
    OK(slabwire_variables(reader, FOREVER, &list, &count));
    for (size_t i = 0; i < count; i++) {
        statics += list[i].is_static != 0;
        if (!strcmp(list[i].name, "u")) u = &list[i];
    }
    CHECK(count == 5 && statics == 2 && u);
    CHECK(u->type == SLABWIRE_DOUBLE && u->axes == 2 && u->shape[1] == 2 && u->attribute_count == 6);
    const slabwire_attribute *all = u->attributes;
    CHECK(!strcmp(all[0].key, "a") && !strcmp(all[0].texts[0], "K") && !all[0].numbers);
    CHECK(all[1].integers[0] == -3 && all[2].numbers[0] == 0.5 && !all[2].integers);
    CHECK(all[3].count == 2 && !strcmp(all[3].texts[1], "y") && all[4].integers[1] == 2 && all[5].numbers[1] == 2.5);
}

static void read_steps(slabwire_reader *reader, const slabwire_distribution *cyclic) {
    slabwire_selection *share, *mine = NULL, *part;
    slabwire_step step, last;
    slabwire_array array;
    OK(slabwire_select(&share, (slabwire_axis[]){SLABWIRE_SHARE, SLABWIRE_ALL}, 2));
    OK(slabwire_select_distributed(&mine, cyclic));
    OK(slabwire_subscribe(reader, "u", share));
    OK(slabwire_subscribe_as(reader, "mine", "dealt", mine));
    OK(slabwire_subscribe(reader, "particles", NULL));
    OK(slabwire_subscribe(reader, "height", NULL));
    OK(slabwire_unsubscribe(reader, "height"));
    OK(slabwire_next_mpi(reader, WORLD, FOREVER, &step));
    CHECK(step.index == 5 && step.time == 0.25 && step.age > 0);
    check_variables(reader);

    int yes = 0;
    OK(slabwire_applied(reader, "u", share, &yes));
    CHECK(yes);
    CHECK(slabwire_read(reader, "height", &array) == SLABWIRE_UNKNOWN_VARIABLE);
    OK(slabwire_read(reader, "u", &array));
    CHECK(array.type == SLABWIRE_DOUBLE && array.axes == 2 && array.shape[0] == 1 && array.elements == 2);
    CHECK(array.variable_axes == 2 && array.start[0] == (size_t)rank && ((const double *)array.data)[1] == rank + 0.5);
    slabwire_array_free(&array);
    CHECK(!array.data && !array.owner);
    double dealt[2];
    particle particles[2];
    OK(slabwire_read_into(reader, "mine", SLABWIRE_DOUBLE, dealt, 2));
    OK(slabwire_read_into(reader, "particles", particle_type, particles, 2));
    CHECK(dealt[1] == rank + 2 && particles[1].id == 1 && particles[1].velocity[1] == -1);
    OK(slabwire_select(&part, (slabwire_axis[]){SLABWIRE_EVERY(-1), SLABWIRE_ELLIPSIS, SLABWIRE_INDEX(-1)}, 3));
    OK(slabwire_get(reader, "height", part, FOREVER, &array));
    CHECK(array.axes == 1 && array.missing == 1 && ((const double *)array.data)[1] == 1.5);
    slabwire_array_free(&array);
    slabwire_selection_free(&part);
    OK(slabwire_select(&part, (slabwire_axis[]){SLABWIRE_SLICE(1, 4, 2)}, 1));
    OK(slabwire_get(reader, "dealt once", part, FOREVER, &array));
    CHECK(array.elements == 2 && ((const double *)array.data)[1] == 3);
    slabwire_array_free(&array);

    const slabwire_parameter *feed;
    size_t count;
    uint64_t bytes;
    OK(slabwire_parameters(reader, &feed, &count));
    CHECK(count == 1 && !strcmp(feed->name, "feed") && feed->type == SLABWIRE_DOUBLE);
    CHECK(feed->value == 0.5 && feed->low == 0 && feed->high == 1);
    OK(slabwire_received_bytes(reader, &bytes));
    CHECK(bytes >= 32);
    OK(slabwire_next(reader, FOREVER, &last));
    CHECK(last.index == 7 && last.skipped == 1 && last.run == step.run && isnan(last.time));
    OK(slabwire_ack(reader));
    slabwire_selection_free(&share);
    slabwire_selection_free(&mine);
    slabwire_selection_free(&part);
}

/* Both ranks get the same answers from steering, so they leave its loop together. */
static void steer(slabwire_writer *writer, slabwire_reader *reader) {
    MPI_Comm world = WORLD;
    int status, is_paused = 0;
    double feed;
    if (rank == 0) {
        OK(slabwire_set_parameter(reader, "feed", 0.75));
        OK(slabwire_pause(reader));
    }
    do status = slabwire_steer(writer, slabwire_broadcast_over, &world, 0.01);
    while (status == SLABWIRE_OK);
    CHECK(status == SLABWIRE_TIMEOUT);
    while (rank == 0 && !is_paused) OK(slabwire_is_paused(reader, &is_paused));
    if (rank == 0) OK(slabwire_single_step(reader));
    OK(slabwire_steer_mpi(writer, WORLD, FOREVER));
    OK(slabwire_value_of(writer, "feed", &feed));
    CHECK(feed == 0.75);
    if (rank == 0) OK(slabwire_resume(reader));
    OK(slabwire_steer_mpi(writer, WORLD, FOREVER));
}

static void stream(void) {
    slabwire_writer *writer;
    slabwire_reader *reader;
    slabwire_distribution *cyclic;
    slabwire_summary summary;
    OK(slabwire_distribute(&cyclic, 1, (size_t[]){1}, (size_t[]){2}, rank, (size_t[]){4}, 0));
    OK(slabwire_writer_open_mpi(&writer, "run.toml", "sim", WORLD, "keep_for = view; memory = 64 MiB"));
    OK(slabwire_reader_open_mpi(&reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, WORLD, "ack = manual"));
    write_steps(writer, cyclic);
    read_steps(reader, cyclic);
    steer(writer, reader);
    OK(slabwire_reader_close(&reader));
    OK(slabwire_writer_close(&writer, &summary));
    CHECK(!reader && !writer && summary.steps == 3 && summary.skipped == 0 && summary.spooled == 0);
    slabwire_distribution_free(&cyclic);
}

static void messages(const slabwire_group *group) {
    const int other = 1 - rank;
    const particle own = {rank, {0.5, -1}};
    particle got;
    slabwire_request *requests[2];
    slabwire_envelope envelopes[2];
    int has_ended = 1;
    OK(slabwire_irecv(group, &got, 1, particle_type, other, 9, &requests[0]));
    OK(slabwire_test(&requests[0], &has_ended, NULL));
    CHECK(!has_ended && slabwire_wait(&requests[0], 0, NULL) == SLABWIRE_TIMEOUT);
    slabwire_request_free(&requests[0]);
    OK(slabwire_irecv(group, &got, 1, particle_type, SLABWIRE_ANY, 1, &requests[0]));
    OK(slabwire_isend(group, &own, 1, particle_type, other, 1, &requests[1]));
    OK(slabwire_waitall(requests, 2, FOREVER, envelopes));
    CHECK(got.id == other && envelopes[0].rank == other && envelopes[0].tag == 1 && envelopes[0].count == 1);
    char text[8];
    OK(slabwire_send(group, "hi", 3, SLABWIRE_UINT8, other, 2, FOREVER));
    OK(slabwire_probe(group, other, SLABWIRE_ANY, FOREVER, envelopes));
    OK(slabwire_recv(group, text, 8, SLABWIRE_UINT8, other, 2, FOREVER, NULL));
    CHECK(envelopes[0].count == 3 && !strcmp(text, "hi"));
    OK(slabwire_send(group, "hi", 3, SLABWIRE_UINT8, other, 3, FOREVER));
    CHECK(slabwire_recv(group, text, 1, SLABWIRE_UINT8, other, 3, FOREVER, NULL) == SLABWIRE_MISMATCH);

    node leaf = {.weights = (float[]){1, 2}, .weight_count = 2};
    node root = {.next = &leaf, .neighbours = (node *[]){&leaf}, .name = text, .degree = 1};
    node *copy;
    leaf.next = &root;
    OK(slabwire_send_linked(group, &root, &node_record, other, 4, FOREVER));
    OK(slabwire_recv_linked(group, &copy, &node_record, other, 4, FOREVER, envelopes));
    CHECK(envelopes[0].count == 2 && copy->next->next == copy && copy->neighbours[0] == copy->next);
    CHECK(!strcmp(copy->name, "hi") && copy->next->weight_count == 2 && copy->next->weights[1] == 2);
    OK(slabwire_free_linked(copy, &node_record));
}

static void collectives(const slabwire_group *group) {
    const int type = SLABWIRE_INT32, own[] = {rank + 2, 10 * (rank + 2), 7};
    const size_t counts[] = {1, 2}, starts[] = {2, 0};
    int got[3] = {rank};
    OK(slabwire_barrier(group, FOREVER));
    CHECK(!slabwire_broadcast(group, got, 1, type, 1, FOREVER) && got[0] == 1);
    CHECK(!slabwire_reduce(group, own, got, 1, type, SLABWIRE_SUM, 0, FOREVER) && (rank || got[0] == 5));
    CHECK(!slabwire_allreduce(group, own, got, 1, type, SLABWIRE_PRODUCT, FOREVER) && got[0] == 6);
    CHECK(!slabwire_scan(group, own, got, 1, type, SLABWIRE_MAX, FOREVER) && got[0] == own[0]);
    CHECK(!slabwire_exscan(group, own, got, 1, type, SLABWIRE_MIN, FOREVER) && got[0] == 2);
    CHECK(!slabwire_gather(group, own, got, 1, type, 0, FOREVER) && (rank || got[1] == 3));
    CHECK(!slabwire_allgather(group, own + 1, got, 1, type, FOREVER) && got[0] == 20 && got[1] == 30);
    CHECK(!slabwire_scatter(group, own, got, 1, type, 1, FOREVER) && got[0] == (rank ? 30 : 3));
    CHECK(!slabwire_alltoall(group, own, got, 1, type, FOREVER) && got[0] == (rank ? 20 : 2));
    CHECK(!slabwire_gatherv(group, own, counts[rank], got, counts, NULL, type, 0, FOREVER) && (rank || got[2] == 30));
    CHECK(!slabwire_allgatherv(group, own, counts[rank], got, counts, starts, type, FOREVER) && got[2] == 2);
    CHECK(!slabwire_scatterv(group, own, counts, starts, got, counts[rank], type, 0, FOREVER) && got[0] == (rank ? 2 : 7));
}

static void groups(void) {
    slabwire_group *group, *turned;
    int place, size, ranks[2], count;
    OK(slabwire_group_open_mpi(&group, "run.toml", "pair", "pair", WORLD, NULL, FOREVER));
    OK(slabwire_group_ranks_of(group, "pair", ranks, 2, &count));
    OK(slabwire_subgroup(&turned, group, 1, (int[]){1, 0}, 2));
    OK(slabwire_group_place(turned, &place, &size));
    CHECK(count == 2 && ranks[1] == 1 && place == 1 - rank && size == 2);
    OK(slabwire_group_close(&turned, FOREVER));
    messages(group);
    collectives(group);
    OK(slabwire_group_close(&group, FOREVER));
}

static void abort_each(const char *job) {
    const slabwire_place alone = {.rank = 0, .size = 1, .launch = slabwire_launch_id()};
    slabwire_writer *writer;
    slabwire_reader *reader;
    slabwire_group *group;
    CHECK(slabwire_writer_open(&writer, "none.toml", job, &alone, NULL) == SLABWIRE_CONFIG);
    OK(slabwire_writer_open(&writer, "run.toml", job, &alone, NULL));
    OK(slabwire_reader_open(&reader, "run.toml", job, "nobody", SLABWIRE_POLICY_LATEST, &alone, NULL));
    OK(slabwire_group_open(&group, "run.toml", job, job, &alone, NULL, FOREVER));
    CHECK(slabwire_next(reader, 0.01, NULL) == SLABWIRE_TIMEOUT);
    OK(slabwire_writer_abort(&writer));
    OK(slabwire_reader_abort(&reader));
    OK(slabwire_group_abort(&group));
    CHECK(!writer && !reader && !group);
}

int main(int argc, char **argv) {
    size_t size;
    MPI_Init(&argc, &argv);
    rank = slabwire_place_in(WORLD).rank;
    OK(slabwire_record_type(&particle_type, &particle_record));
    CHECK(!slabwire_type_size(particle_type, &size) && size == sizeof(particle));
    const size_t sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 8, 16};
    for (int type = SLABWIRE_BOOL; type <= SLABWIRE_DOUBLE_COMPLEX; type++)
        CHECK(!slabwire_type_size(type, &size) && size == sizes[type - SLABWIRE_BOOL]);
    selections();
    stream();
    groups();
    abort_each(rank ? "second" : "first");
    printf("rank %d has passed\n", rank);
    return MPI_Finalize();
}
