/* Which task is at which address. Immutable once built and counted, so any thread may read it. */
#pragma once

#include "base/span.h"

struct cluster_task {
    const char *job;
    int index;
    const char *address; /* host:port */
};

struct cluster_spec {
    struct object object;
    size_t count;
    struct cluster_task tasks[]; /* by job, then index */
};

/* Copies the tasks, strings included. */
MUST_USE struct status *cluster_spec_new(const struct cluster_task *tasks, size_t count,
                                         struct cluster_spec **spec);

/* NULL if there is no such task. */
const struct cluster_task *cluster_spec_find(const struct cluster_spec *spec, struct span job,
                                             int index);
