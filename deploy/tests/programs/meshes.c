/* Writes or reads what test_meshes.py describes. */
#undef NDEBUG
#include <assert.h>
#include <slabwire_mpi.h>
#include <stdio.h>
#include <string.h>

#define OK(call) assert((call) == SLABWIRE_OK || !fputs(slabwire_message(), stderr))
#define BLOCK(values, element, rank, ...) &(slabwire_block){.data = values, .type = element, .axes = rank, .count = (size_t[]){__VA_ARGS__}}

static void write_step(int rank) {
    const int k = rank / 2, ids[] = {k, k + 1, k + 11, k + 10, k + 20}, material[] = {10 * k + 1, 10 * k + 2};
    const double points[][2] = {{2 * k, 0}, {2 * k + 2, 0}, {2 * k + 2, 1}, {2 * k, 1}, {2 * k + 1, 2}};
    const double coarse[] = {1, 2, 3, 4}, fine[] = {8, 9}, atom[] = {rank, 5, 6};
    double t[5];
    int quad[] = {0, 1, 2, 7}, triangle[] = {3, 2, 4};
    const slabwire_cells cells[] = {{"quad", 1, quad}, {"triangle", 1, triangle}};
    const slabwire_piece piece = {BLOCK(points, SLABWIRE_DOUBLE, 2, 5, 2), cells, 2, SLABWIRE_INT32, 0, BLOCK(ids, SLABWIRE_INT32, 1, 5), NULL};
    slabwire_writer *writer;
    for (int i = 0; i < 5; i++) t[i] = points[i][0] + 10 * points[i][1];
    OK(slabwire_writer_open_mpi(&writer, "run.toml", "sim", MPI_COMM_WORLD, "keep_for = view"));
    OK(slabwire_begin_step(writer, 0));
    if (rank != 1) {
        assert(slabwire_put_static_mesh(writer, "roof", &piece) == SLABWIRE_INVALID && strstr(slabwire_message(), "node 7"));
        quad[3] = 3;
        OK(slabwire_put_static_mesh(writer, "roof", &piece));
        assert(slabwire_put_field(writer, "roof", "T", BLOCK(t, SLABWIRE_DOUBLE, 1, 4), "points") == SLABWIRE_INVALID);
        OK(slabwire_put_field(writer, "roof", "T", BLOCK(t, SLABWIRE_DOUBLE, 1, 5), "points"));
        OK(slabwire_put_field(writer, "roof", "material", BLOCK(material, SLABWIRE_INT32, 1, 2), "cells"));
    }
    OK(slabwire_put_mesh(writer, "atoms", &(slabwire_piece){.points = BLOCK(atom, SLABWIRE_DOUBLE, 2, 1, 3)}));
    OK(slabwire_put_field(writer, "atoms", "type", BLOCK(&rank, SLABWIRE_INT32, 1, 1), "points"));
    if (rank == 0) OK(slabwire_put_level(writer, "rho", 0, BLOCK(coarse, SLABWIRE_DOUBLE, 2, 2, 2), NULL, NULL));
    if (rank == 2) OK(slabwire_put_level(writer, "rho", 1, BLOCK(fine, SLABWIRE_DOUBLE, 2, 1, 2), (size_t[]){2, 4}, (size_t[]){0, 2}));
    OK(slabwire_end_step(writer));
    OK(slabwire_writer_close(&writer, NULL));
}

static void print(slabwire_reader *reader, const char *name) {
    slabwire_array array;
    OK(slabwire_read(reader, name, &array));
    for (size_t i = 0; i < array.elements; i++) {
        if (array.type == SLABWIRE_DOUBLE) printf("%.0f ", ((const double *)array.data)[i]);
        else if (array.type == SLABWIRE_INT32) printf("%d ", ((const int32_t *)array.data)[i]);
        else printf("%ld ", (long)((const int64_t *)array.data)[i]);
    }
    puts("");
    slabwire_array_free(&array);
}

static void read_step(void) {
    const double low[] = {2.5, 0, 0}, high[] = {9, 9, 9};
    const slabwire_filter second = {"type", 2, 2};
    const char *const names[] = {"roof/points", "roof/cells/triangle", "roof/T", "roof/material", "right/global_ids", "second/points", "rho"};
    slabwire_reader *reader;
    OK(slabwire_reader_open(&reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, NULL, NULL));
    OK(slabwire_subscribe_mesh(reader, "roof", "roof", NULL));
    OK(slabwire_subscribe_mesh(reader, "right", "roof", &(slabwire_mesh_selection){.low = low, .high = high}));
    OK(slabwire_subscribe(reader, "rho", NULL));
    OK(slabwire_next(reader, 60, NULL));
    OK(slabwire_get_mesh(reader, "second", "atoms", &(slabwire_mesh_selection){.filters = &second, .filter_count = 1}, 60));
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) print(reader, names[i]);
    assert(slabwire_next(reader, 60, NULL) == SLABWIRE_END);
    OK(slabwire_reader_close(&reader));
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(argv[1], "write")) write_step(rank);
    else read_step();
    return MPI_Finalize();
}
