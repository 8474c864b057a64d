/* Threads that work through a queue of jobs. Any thread may submit work. */
#pragma once

#include "base/list.h"
#include "base/status.h"

/* Embedded in whatever is to be done; it belongs to the pool until `run` is called. */
struct job {
    struct list link;
    void (*run)(struct job *job);
};

/* How long a thread may stay with one piece of work. */
enum pace {
    PACE_SERVING, /* microseconds; any thread outside a pool */
    PACE_COMPUTE, /* milliseconds */
    PACE_SLOW,    /* as long as it takes: files, compiling, huge tensors */
};

struct pool;

MUST_USE struct status *pool_new(enum pace pace, size_t threads, struct pool **pool);

/* Runs what was submitted, then stops the threads. */
void pool_free(struct pool *pool);

void pool_submit(struct pool *pool, struct job *job);

/* For a job that should not wait behind saves and restores, as compiling should not. These go
 * first, and a slow pool keeps a thread for them. */
void pool_submit_urgent(struct pool *pool, struct job *job);

/* That of the calling thread. */
enum pace thread_pace(void);

/* Whether any job is running or waiting to. */
bool pool_is_busy(struct pool *pool);

typedef void range_fn(void *context, int64_t begin, int64_t end);

/* Calls `work` on ranges that together cover [0, count), each at least `grain` long but for the
 * last, and returns when all are done. The caller works too, and other threads help only while
 * they have nothing else to do, so it may hold locks. `pool` may be NULL. */
void pool_split(struct pool *pool, int64_t count, int64_t grain, range_fn *work, void *context);
