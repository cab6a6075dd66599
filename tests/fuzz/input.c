#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): asks libc for memfd_create
#include "input.h"
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void require(bool condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "not so: %s\n", what);
    abort();
}

const char *path_holding(const uint8_t *bytes, size_t count) {
    static int file = -1;
    static char path[32];
    if (file < 0) file = memfd_create("input", 0);
    require(ftruncate(file, 0) == 0 && pwrite(file, bytes, count, 0) == (ssize_t)count,
            "the input can be written");
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}
