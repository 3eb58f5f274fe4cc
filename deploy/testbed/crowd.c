/* Runs all ranks of a job as processes of this machine, and prints what each has cost as a line of JSON.
 *
 *   crowd write RANKS STEPS   Each rank puts its part of "u", and appends rows to "p" whose count changes with every step.
 *   crowd read RANKS STEPS    Each rank checks its share of both.
 *
 * The coupling file is run.toml. It fails if any rank does. */
#define _DEFAULT_SOURCE
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <slabwire.h>

#define CELLS 512
#define PATIENCE 300.0
#define OK(call) do { if (call) { printf("rank %d: %s: %s\n", place.rank, #call, slabwire_message()); exit(1); } } while (0)

static slabwire_place place;
static int most_descriptors;

static void count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    /* The folder also lists its own descriptor, itself and its parent. */
    int count = -3;
    OK(!folder);
    while (readdir(folder)) count++;
    closedir(folder);
    if (count > most_descriptors) most_descriptors = count;
}

static size_t rows_of(int rank, int step) { return (size_t)(1 + (rank + step) % 4); }

static void write_steps(int steps) {
    slabwire_writer *writer;
    int64_t values[CELLS];
    size_t count = CELLS, rows, shape = CELLS * (size_t)place.size, start = CELLS * (size_t)place.rank;
    const slabwire_block cells = {.data = values, .type = SLABWIRE_INT64, .axes = 1, .count = &count};
    const slabwire_block appended = {.data = values, .type = SLABWIRE_INT64, .axes = 1, .count = &rows};
    OK(slabwire_writer_open(&writer, "run.toml", "sim", &place, "keep_for = view; linger = 300s"));
    for (int step = 0; step < steps; step++) {
        for (int cell = 0; cell < CELLS; cell++) values[cell] = (int64_t)start + cell + step;
        rows = rows_of(place.rank, step);
        OK(slabwire_begin_step(writer, step));
        OK(slabwire_put(writer, "u", &cells, &shape, &start));
        OK(slabwire_append(writer, "p", &appended));
        OK(slabwire_end_step(writer));
        usleep(250000);
    }
    /* All links are open once the readers have had a step. */
    for (int waited = 0; access("flowing", F_OK); waited++) {
        OK(waited > PATIENCE);
        sleep(1);
    }
    count_descriptors();
    OK(slabwire_writer_close(&writer, NULL));
}

static void check_rows(const slabwire_array *array, int step) {
    const int64_t *values = array->data;
    size_t row = 0;
    for (int rank = 0; row < array->start[0] + array->elements; rank++) {
        for (size_t own = 0; own < rows_of(rank, step); own++, row++) {
            const size_t at = row - array->start[0];
            OK(at < array->elements && values[at] != CELLS * (int64_t)rank + (int64_t)own + step);
        }
    }
}

static void read_steps(int steps) {
    const slabwire_axis share = SLABWIRE_SHARE;
    slabwire_selection *selection;
    slabwire_reader *reader;
    slabwire_step step;
    slabwire_array array;
    OK(slabwire_reader_open(&reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, &place, NULL));
    OK(slabwire_select(&selection, &share, 1));
    OK(slabwire_subscribe(reader, "u", selection));
    OK(slabwire_subscribe(reader, "p", selection));
    for (int index = 0; index < steps; index++) {
        OK(slabwire_next(reader, PATIENCE, &step));
        OK(step.index != (uint64_t)index);
        OK(slabwire_read(reader, "u", &array));
        OK(!array.elements);
        for (size_t cell = 0; cell < array.elements; cell++) {
            OK(((const int64_t *)array.data)[cell] != (int64_t)(array.start[0] + cell) + index);
        }
        slabwire_array_free(&array);
        OK(slabwire_read(reader, "p", &array));
        check_rows(&array, index);
        slabwire_array_free(&array);
        count_descriptors();
        if (index == 0) OK(fclose(fopen("flowing", "w")));
    }
    OK(slabwire_next(reader, PATIENCE, &step) != SLABWIRE_END);
    OK(slabwire_reader_close(&reader));
}

static double seconds(struct timeval time) { return (double)time.tv_sec + (double)time.tv_usec / 1e6; }

int main(int argc, char **argv) {
    int status, has_failed = 0;
    struct rusage usage;
    if (argc != 4) return 2;
    place.size = atoi(argv[2]);
    place.launch = (uint64_t)getpid();
    for (place.rank = 0; place.rank < place.size; place.rank++) {
        const pid_t child = fork();
        OK(child < 0);
        if (child) continue;
        (strcmp(argv[1], "write") ? read_steps : write_steps)(atoi(argv[3]));
        getrusage(RUSAGE_SELF, &usage);
        printf("{\"rank\": %d, \"cpu\": %.3f, \"memory\": %ld, \"descriptors\": %d}\n", place.rank,
               seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss << 10, most_descriptors);
        return 0;
    }
    while (wait(&status) > 0) has_failed |= status != 0;
    return has_failed;
}
