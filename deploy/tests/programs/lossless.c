/* As lossless.py, from a C program that traps floating-point faults and leaves SIGPIPE fatal. */
#define _GNU_SOURCE
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <slabwire.h>

#define CELLS 40000
#define OK(call) do { if (call) { puts(slabwire_message()); exit(1); } } while (0)

static int64_t u[CELLS];

static void write_steps(int64_t steps) {
    const size_t count[] = {CELLS};
    const slabwire_block block = {.data = u, .type = SLABWIRE_INT64, .axes = 1, .count = count};
    slabwire_writer *writer;
    int64_t index = 0;
    OK(slabwire_writer_open(&writer, "run.toml", "sim", NULL, "keep_for = view"));
    for (; index < steps && access("stop", F_OK); index++) {
        for (int cell = 0; cell < CELLS; cell++) u[cell] = cell * (index + 1);
        OK(slabwire_begin_step(writer, 0));
        OK(slabwire_put(writer, "u", &block, NULL, NULL));
        OK(slabwire_end_step(writer));
        printf("wrote %ld\n", (long)index);
        usleep(20000);
    }
    OK(slabwire_writer_close(&writer, NULL));
    printf("closed %ld\n", (long)index);
}

static void read_steps(void) {
    slabwire_reader *reader;
    slabwire_step step;
    int status;
    OK(slabwire_reader_open(&reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, NULL, NULL));
    OK(slabwire_subscribe(reader, "u", NULL));
    while ((status = slabwire_next(reader, SLABWIRE_FOREVER, &step)) != SLABWIRE_END) {
        OK(status);
        OK(slabwire_read_into(reader, "u", SLABWIRE_INT64, u, CELLS));
        for (int cell = 0; cell < CELLS; cell++) OK(u[cell] != cell * (int64_t)(step.index + 1));
        printf("step %ld\n", (long)step.index);
    }
    OK(slabwire_reader_close(&reader));
    puts("end");
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    feenableexcept(FE_ALL_EXCEPT);
    if (argc > 2) write_steps(atol(argv[2]));
    else read_steps();
    return 0;
}
