/* The inside of a run, for run.c and kernel_run.c. */
#pragma once

#include "base/catalog.h"
#include "exec/dataflow.h"
#include "exec/run.h"

struct run {
    struct run_request request;
    struct run *outermost;
    int depth;

    pthread_mutex_t lock;
    struct dataflow flow;
    struct arena *kept;
    struct catalog *names; /* NULL until a kernel asks */
    atomic_bool failed;
};

static inline struct run *run_of(const struct activation *activation)
{
    return CONTAINER_OF(activation->iteration->frame->flow, struct run, flow);
}
