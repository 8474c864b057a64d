/* A function that arrived whole, placed and cut into a part for each device that it touches. A
 * counted object that does not change, but for `is_registered`; any thread may use it. */
#pragma once

#include "eager/context.h"
#include "graph/partition.h"

/* A part for another task, as that task must be told of it. */
struct remote_part {
    const struct part *part;
    const struct cluster_task *task;
    Tensorflow__FunctionDef *function;
    Tensorflow__FunctionDefLibrary *library;
    atomic_bool is_registered;
};

struct partitioned_function {
    struct object object;
    const char *function;
    const struct view *view;
    uint64_t serial; /* in the names of its parts and of what passes between them */
    size_t result_count;
    const struct part *local; /* NULL, as is the plan, if this task has nothing to do */
    struct plan *plan;
    struct remote_part *remotes;
    size_t remote_count;
    struct arena *arena;
};

struct partition_request {
    const char *function;
    struct span node;           /* the call, as an encoded NodeDef */
    const struct span *devices; /* where each argument is */
    size_t argument_count;
    struct view *view;

    /* Optional, and ending with 0: how many of the arguments stand for each of the function's own.
     * More than one are the parts of a pack. */
    const size_t *widths;
};

/* A reference. The context keeps those of a function until that is removed. Only a slow thread
 * makes a new one; any other gets NULL. */
MUST_USE struct status *context_partition(struct context *context,
                                          const struct partition_request *request,
                                          struct partitioned_function **partitioned);

/* For images */

/* What a context keeps under a function's name: its partitioned functions. A counted object. */
struct variants {
    struct object object;
    struct catalog catalog;
};

/* The part of a key in that catalog that describes the call, and reading it back. */
struct span partition_key_arguments(struct span key);
MUST_USE struct status *partition_arguments_read(struct arena *arena, struct span arguments,
                                                 struct partition_request *request);

/* As context_partition, but it always makes one, on whatever thread. */
MUST_USE struct status *context_partition_anew(struct context *context,
                                               const struct partition_request *request,
                                               uint64_t serial,
                                               struct partitioned_function **partitioned);

void partitions_put(struct image_writer *writer, struct context *context, const struct view *view);
MUST_USE struct status *partitions_get(struct image_reader *reader, struct context *context);
