/* Fuzz targets, which main.c gives to libFuzzer and test_seeded.c runs in `make check`. A target
 * aborts if the product misbehaves. For one thread. */
#pragma once

#include "base/wire.h"
#include "support/must.h"

struct fuzz_target {
    const char *name;

    /* Returns whether the product accepted the input, so that a test can tell that it got far. */
    bool (*run)(struct span input);

    /* Appends the example with this index, a good input to start from. False past the last. */
    bool (*example)(size_t index, struct buffer *input);

    size_t quick_runs; /* how many mutations of each example the test tries */
};

#define TARGET(name) extern const struct fuzz_target name##_target;
#include "fuzz/targets.def"
#undef TARGET

/* Ends with NULL. */
extern const struct fuzz_target *const fuzz_targets[];

/* Runs one input under a small memory limit, in an empty working directory, and requires that all
 * memory is given back. */
bool fuzz_run(const struct fuzz_target *target, struct span input);

/* The task that targets share. Its only storage root is the working directory. */
struct task *fuzz_task(void);

/* The working directory at the start, which is the top of the source. */
const char *fuzz_origin(void);

/* For `example`, when the examples are strings. */
bool example_among(const char *const *examples, size_t count, size_t index, struct buffer *input);

/* Consumes `writer`. */
void append_written(struct buffer *input, struct wire_writer *writer);

void write_whole_file(const char *path, struct span contents);

/* For a target that reads its input as a series of choices. Past its end they are pseudo-random. */
struct choices {
    struct span rest;
    uint64_t state;
};

struct choices choices_of(struct span input);

/* A number below `count`, which is at most 65536. */
size_t choose(struct choices *choices, size_t count);

static inline bool one_in(struct choices *choices, size_t count)
{
    return choose(choices, count) == count - 1;
}

#define PICK(choices, array) ((array)[choose(choices, ARRAY_SIZE(array))])
