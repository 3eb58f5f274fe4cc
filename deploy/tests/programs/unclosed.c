/* Writes five steps, and ends without a plain call of close: unclosed return|signal|handler. */
#define _POSIX_C_SOURCE 200809L
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <slabwire.h>

#define OK(call) do { if (call) { puts(slabwire_message()); _Exit(2); } } while (0)

static slabwire_writer *writer;

static void close_writer(void) { OK(slabwire_writer_close(&writer, NULL)); }
static void exit_on(int signal) { exit(signal != SIGTERM); }

int main(int argc, char **argv) {
    const char *how = argv[argc - 1];
    /* As a static object's destructor would be, it is registered before the library is first used. */
    if (!strcmp(how, "handler")) atexit(close_writer);
    OK(slabwire_writer_open(&writer, "run.toml", "sim", NULL, "keep_for = view; linger = 0"));
    for (int step = 0; step < 5; step++) {
        const slabwire_block block = {.data = &step, .type = SLABWIRE_SIGNED(sizeof step)};
        OK(slabwire_begin_step(writer, step));
        OK(slabwire_put(writer, "u", &block, NULL, NULL));
        OK(slabwire_end_step(writer));
    }
    if (!strcmp(how, "signal")) {
        signal(SIGTERM, exit_on);
        raise(SIGTERM);
    }
    return 0;
}
