/* Other programs, run by a test. A failure here fails the test, and each child dies with it. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "support/test.h"

/* An array that ends with NULL, for the enclosing block. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct process {
    pid_t pid;
    int out, err; /* files in memory, so the child never blocks on them */
};

/* `changes` to the environment may be NULL: NAME=VALUE sets a variable and NAME removes it. */
struct process process_start(const char *const *words, const char *const *changes);

/* The exit code, or 128 plus the signal. The output can still be read afterwards. */
int process_wait(struct process *process);

/* Everything in a file or a child's output so far. It stays valid until the test ends. */
const char *read_descriptor(int fd);
const char *read_path(const char *path);

struct outcome {
    int exit_code;
    const char *out, *err;
};

struct outcome process_finish(struct process *process);
struct outcome process_run(const char *const *words, const char *const *changes);

/* Formatted text that stays valid until the test ends. */
PRINTF_LIKE(1, 2) const char *formatted(const char *format, ...);

/* The path of tensorworkerd or tensorworkerctl in the build under test. */
const char *built_program(const char *name);

/* Skips the rest of a test that cannot run here, saying why. */
#define SKIP_UNLESS(condition, reason)                                                             \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "SKIPPED %s: %s\n", tcase_name(), reason);                             \
            return;                                                                                \
        }                                                                                          \
    } while (0)

void check_contains(const char *text, const char *words, const char *file, int line);

#define assert_contains(text, words) check_contains(text, words, __FILE__, __LINE__)
