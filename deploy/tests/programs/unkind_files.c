/* Preloaded, it makes the folder UNKIND_FOLDER behave as a parallel file system may: it has no locks and no notifications.
 * With UNKIND_DELAY, what another site has made there shows only up to so many seconds later, and out of order.
 * The sites tell their files apart by their umasks: one lets the group write, and the other does not. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static mode_t own_mask;

__attribute__((constructor)) static void read_mask(void) { umask(own_mask = umask(0)); }

static int is_unkind(int descriptor) {
    char link[32], path[PATH_MAX] = "";
    const char *folder = getenv("UNKIND_FOLDER");
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return folder && readlink(link, path, sizeof path - 1) > 0 && !strncmp(path, folder, strlen(folder));
}

static int is_hidden(int folder, const char *name) {
    const char *delay = getenv("UNKIND_DELAY");
    struct statx file;
    struct timespec now;
    if (!delay || !is_unkind(folder) || statx(folder, name, AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &file)) return 0;
    if (!(file.stx_mask & STATX_BTIME)) abort();
    clock_gettime(CLOCK_REALTIME, &now);
    const double age = (double)(now.tv_sec - file.stx_btime.tv_sec) + 1e-9 * (double)(now.tv_nsec - file.stx_btime.tv_nsec);
    const int is_own = !(file.stx_mode & S_IWGRP) == !!(own_mask & S_IWGRP);
    return !is_own && age < atof(delay) * (double)(1 + (file.stx_ino + file.stx_btime.tv_nsec / 1000) % 4) / 4;
}

struct dirent64 *readdir64(DIR *folder) {
    for (;;) {
        struct dirent64 *entry = REAL(readdir64)(folder);
        const int error = errno, is_shown = !entry || !is_hidden(dirfd(folder), entry->d_name);
        errno = error;
        if (is_shown) return entry;
    }
}

int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    const int descriptor = REAL(open64)(path, flags, va_arg(arguments, mode_t));
    va_end(arguments);
    if (descriptor < 0 || !is_hidden(descriptor, "")) return descriptor;
    close(descriptor);
    errno = ENOENT;
    return -1;
}

int flock(int descriptor, int operation) {
    if (!is_unkind(descriptor)) return REAL(flock)(descriptor, operation);
    errno = ENOLCK;
    return -1;
}

int inotify_add_watch(int descriptor, const char *path, unsigned mask) {
    (void)descriptor, (void)path, (void)mask;
    errno = ENOSYS;
    return -1;
}
