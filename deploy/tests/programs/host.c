/* A C program that has set or limited something, and then uses the library: host CONDITION.
 * It exits with 0 only if all its data arrives, and its own state is as it left it. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <slabwire.h>

#define CELLS 4096
#define STEPS 10
#define PATIENCE 60.0

/* Faults go to a file, since the standard streams are among what is tested. */
static int report = 2;
#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            dprintf(report, "line %d: %s (%s)\n", __LINE__, #condition, slabwire_message()); \
            _exit(1); \
        } \
    } while (0)
#define OK(call) CHECK((call) == SLABWIRE_OK)

#ifdef THREAD_LOCAL_BYTES
__thread volatile char thread_private[THREAD_LOCAL_BYTES];
#endif

static double field[CELLS], arrived[CELLS];
static const size_t count[] = {CELLS}, twice[] = {2 * CELLS}, origin[] = {0};
static const slabwire_block block = {.data = field, .type = SLABWIRE_DOUBLE, .axes = 1, .count = count};
static void (*while_open)(void);

static void write_step(slabwire_writer *writer) {
    static const int32_t flags[CELLS];
    const slabwire_block half = {.data = flags, .type = SLABWIRE_INT32, .axes = 1, .count = count};
    OK(slabwire_begin_step(writer, NAN));
    OK(slabwire_put(writer, "u", &block, NULL, NULL));
    /* The other half is filled with NaN as an integer, which is an invalid operation. */
    OK(slabwire_put(writer, "holes", &half, twice, origin));
    OK(slabwire_end_step(writer));
}

/* Streams through a spool with lossy compression, and reduces in a group. It does no arithmetic on reals itself. */
static void *use_everything(void *unused) {
    slabwire_writer *writer;
    slabwire_reader *reader;
    slabwire_group *group;
    slabwire_array array;
    const double extremes[] = {INFINITY, NAN, DBL_MAX, DBL_MIN};
    double reduced[4];
    OK(slabwire_writer_open(&writer, "run.toml", "sim", NULL, "keep_for = view; spool = spool; memory = 1.5 MB"));
    OK(slabwire_reader_open(&reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, NULL, "compression = 0.001"));
    OK(slabwire_describe_numbers(writer, "u", "extremes", extremes, 4));
    CHECK(slabwire_declare(writer, "rate", SLABWIRE_DOUBLE, NAN, 0, 1) == SLABWIRE_INVALID);
    CHECK(slabwire_declare(writer, "count", SLABWIRE_INT64, 1e300, 0, 1) == SLABWIRE_INVALID);
    CHECK(slabwire_next(reader, NAN, NULL) == SLABWIRE_INVALID);
    OK(slabwire_subscribe(reader, "u", NULL));
    for (int step = 0; step < STEPS; step++) {
        write_step(writer);
        OK(slabwire_next(reader, step % 2 ? 59.9 : DBL_MAX, NULL));
        OK(slabwire_read_into(reader, "u", SLABWIRE_DOUBLE, arrived, CELLS));
        OK(slabwire_get(reader, "holes", NULL, PATIENCE, &array));
        CHECK(array.missing == CELLS);
        slabwire_array_free(&array);
    }
    if (while_open) while_open();
    OK(slabwire_reader_close(&reader));
    OK(slabwire_writer_close(&writer, NULL));
    OK(slabwire_group_open(&group, "run.toml", "solo", "solo", NULL, NULL, PATIENCE));
    OK(slabwire_scan(group, extremes, reduced, 4, SLABWIRE_DOUBLE, SLABWIRE_PRODUCT, PATIENCE));
    OK(slabwire_group_close(&group, PATIENCE));
    return unused;
}

static void check_values(void) {
    CHECK(isnan(arrived[7]) && isinf(arrived[8]) && arrived[9] == DBL_MAX);
    for (int cell = 10; cell < CELLS; cell++) CHECK(fabs(arrived[cell] - field[cell]) <= 0.001);
}

static void with_traps(void) {
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_ALL_EXCEPT);
    use_everything(NULL);
    CHECK(fegetexcept() == FE_ALL_EXCEPT && fetestexcept(FE_ALL_EXCEPT) == 0 && fegetround() == FE_UPWARD);
    fesetenv(FE_DFL_ENV);
}

static void with_flags(void) {
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(FE_DIVBYZERO);
    use_everything(NULL);
    CHECK(fetestexcept(FE_ALL_EXCEPT) == FE_DIVBYZERO);
}

static void on_a_small_stack(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(!pthread_attr_setstacksize(&attributes, 128 << 10));
    CHECK(!pthread_create(&thread, &attributes, use_everything, NULL));
    pthread_join(thread, NULL);
}

/* A signal that the host blocks after it has opened must wait for the host, and not end the process on another thread. */
static void take_a_signal(void) {
    const struct timespec patience = {60, 0};
    sigset_t set, before;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &set, &before);
    CHECK(!sigismember(&before, SIGPIPE) && !sigismember(&before, SIGINT));
    kill(getpid(), SIGTERM);
    CHECK(sigtimedwait(&set, NULL, &patience) == SIGTERM);
}

static volatile sig_atomic_t ticks;
static void tick(int signal) { ticks += signal != 0; }

static void under_a_profiler_s_timer(void) {
    const struct sigaction action = {.sa_handler = tick};
    const struct itimerval often = {{0, 500}, {0, 500}};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    use_everything(NULL);
    CHECK(ticks > 0);
}

/* What the host prints must not land in a socket or a spool. */
static void print_to_nowhere(void) {
    for (int stream = 0; stream < 3; stream++) CHECK(write(stream, "text", 4) == -1 && errno == EBADF);
}

/* The library warns of this on the caller's own thread. */
static void provoke_a_warning(void) {
    slabwire_writer *writer;
    sigset_t pending;
    OK(slabwire_writer_open(&writer, "run.toml", "other", NULL, NULL));
    OK(slabwire_writer_abort(&writer));
    sigpending(&pending);
    CHECK(sigisemptyset(&pending));
}

static void with_a_file_size_limit(void) {
    const struct rlimit limit = {20000, 20000};
    slabwire_writer *writer;
    setrlimit(RLIMIT_FSIZE, &limit);
    OK(slabwire_writer_open(&writer, "run.toml", "sim", NULL, "keep_for = view; spool = limited; linger = 0"));
    write_step(writer);
    CHECK(slabwire_writer_close(&writer, NULL) == SLABWIRE_SPOOL);
    /* Standard error is at the limit too. */
    CHECK(lseek(2, 20000, SEEK_SET) == 20000);
    provoke_a_warning();
}

/* Raises a limit from nothing, until the library can open. Each refusal must be an error, and leave no harm. */
static void with_too_few(int resource) {
    struct rlimit limit, before;
    slabwire_writer *writer;
    int status = SLABWIRE_NETWORK, refusals = -1;
    getrlimit(resource, &before);
    limit = before;
    for (limit.rlim_cur = 0; status != SLABWIRE_OK; limit.rlim_cur++, refusals++) {
        CHECK(status == SLABWIRE_NETWORK || status == SLABWIRE_CONFIG);
        CHECK(!setrlimit(resource, &limit));
        status = slabwire_writer_open(&writer, "run.toml", "sim", NULL, "keep_for = view; spool = few; linger = 0");
    }
    CHECK(refusals > 1);
    write_step(writer);
    setrlimit(resource, &before);
    status = slabwire_writer_close(&writer, NULL);
    CHECK(status == SLABWIRE_OK || status == SLABWIRE_SPOOL);
    use_everything(NULL);
}

static slabwire_reader *waiting_reader;
static slabwire_group *waiting_group;

static void *wait_in_both(void *unused) {
    double value;
    CHECK(slabwire_next(waiting_reader, SLABWIRE_FOREVER, NULL) == SLABWIRE_STOPPED);
    CHECK(slabwire_recv(waiting_group, &value, 1, SLABWIRE_DOUBLE, 0, 0, SLABWIRE_FOREVER, NULL) == SLABWIRE_STOPPED);
    return unused;
}

static void with_a_waiting_thread(void) {
    pthread_t thread;
    OK(slabwire_reader_open(&waiting_reader, "run.toml", "view", "sim", SLABWIRE_POLICY_ALL, NULL, NULL));
    OK(slabwire_group_open(&waiting_group, "run.toml", "solo", "solo", NULL, NULL, PATIENCE));
    CHECK(!pthread_create(&thread, NULL, wait_in_both, NULL));
    OK(slabwire_reader_stop(waiting_reader));
    OK(slabwire_group_stop(waiting_group));
    pthread_join(thread, NULL);
    OK(slabwire_reader_close(&waiting_reader));
    OK(slabwire_group_close(&waiting_group, PATIENCE));
    CHECK(slabwire_reader_stop(waiting_reader) == SLABWIRE_USAGE);
    use_everything(NULL);
}

int main(int argc, char **argv) {
    const char *condition = argc > 1 ? argv[1] : "";
    int broken[2];
#define IS(name) !strcmp(condition, name)
    report = fcntl(open("report.txt", O_WRONLY | O_CREAT, 0600), F_DUPFD, 100);
    for (int cell = 0; cell < CELLS; cell++) field[cell] = sin(cell * 0.01);
    field[7] = NAN;
    field[8] = INFINITY;
    field[9] = DBL_MAX;
    field[10] = DBL_MIN / 4;
    if (IS("traps")) {
        with_traps();
    } else if (IS("flags")) {
        with_flags();
    } else if (IS("small-stack")) {
        on_a_small_stack();
    } else if (IS("timer")) {
        under_a_profiler_s_timer();
    } else if (IS("file-size")) {
        with_a_file_size_limit();
        return 0;
    } else if (IS("descriptors")) {
        with_too_few(RLIMIT_NOFILE);
    } else if (IS("threads")) {
        with_too_few(RLIMIT_NPROC);
    } else if (IS("waiting-thread")) {
        with_a_waiting_thread();
    } else {
        if (IS("signal-mask")) {
            while_open = take_a_signal;
        } else if (IS("closed-streams")) {
            for (int stream = 0; stream < 3; stream++) close(stream);
            while_open = print_to_nowhere;
        } else if (IS("broken-pipe")) {
            CHECK(!pipe(broken) && dup2(broken[1], 2) == 2 && !close(broken[0]));
            while_open = provoke_a_warning;
        } else if (IS("locale")) {
            CHECK(setlocale(LC_ALL, "") && !strcmp(localeconv()->decimal_point, ","));
        } else {
            CHECK(IS("plain"));
        }
        use_everything(NULL);
    }
    check_values();
    return 0;
}
