/* No kernel blocks its thread. One that cannot go on, because a resource is busy, memory is short
 * or the work is too long for the thread at hand, returns KERNEL_AGAIN before it has changed
 * anything. The executor drops its outputs, waits for the obstacle to clear, and runs it from the
 * start.
 *
 * These are for the thread that is running the kernel, which holds the obstacle meanwhile. */
#pragma once

#include "base/latch.h"
#include "base/pool.h"

struct resource;
struct tensor;

/* It passes through TRY and status_prefix like a failure. Only the functions here may produce it.
 */
extern struct status kernel_again;
#define KERNEL_AGAIN (&kernel_again)

/* Work on more bytes than these is too long for a serving thread, and for a compute thread. */
#define HEAVY_BYTES (512 * KIB)
#define HUGE_BYTES (64 * MIB)

/* These return NULL or KERNEL_AGAIN. */
MUST_USE struct status *kernel_needs_pace(enum pace pace);
MUST_USE struct status *kernel_expect_work(size_t bytes);

/* Makes an input plain if it is deferred. It may return KERNEL_AGAIN. */
MUST_USE struct status *kernel_resolve(struct tensor **input);

/* Takes the resource's latch, which the kernel releases before it returns. It takes several in
 * order of address, and lets go of them all if one is busy. */
MUST_USE struct status *resource_acquire(struct resource *resource, enum latch_mode mode);
void resource_release(struct resource *resource);

/* Has the kernel tried again once nobody holds `door`, a latch that is a part of the resource. */
NEVER_NULL MUST_USE struct status *resource_await(struct resource *resource, struct latch *door);

/* Has the kernel tried again in a few milliseconds. */
NEVER_NULL MUST_USE struct status *kernel_wait_for_memory(void);

/* How long it has been waiting so. */
int64_t kernel_time_stalled(void);

/* For the executor */

struct obstacle {
    enum {
        OBSTACLE_NONE,
        OBSTACLE_PACE,
        OBSTACLE_LATCH,
        OBSTACLE_MEMORY
    } kind;
    enum pace pace;
    struct resource *resource; /* a reference */
    struct latch *latch;       /* of that resource */
    enum latch_mode mode;
    int64_t stalled_since;
};

/* Before each attempt. `stalled_since` is that of the last obstacle, or 0. */
void obstacle_reset(bool has_waited, int64_t stalled_since);

/* After KERNEL_AGAIN. */
struct obstacle obstacle_take(void);
