#include "resource/obstacle.h"

#include "base/clock.h"
#include "resource/resource.h"
#include "tensor/deferred.h"

struct status kernel_again = STATUS_CONSTANT(STATUS_OK, "the kernel must run again");

static _Thread_local struct {
    bool has_waited;
    struct obstacle obstacle;
} attempt;

void obstacle_reset(bool has_waited, int64_t stalled_since)
{
    attempt.has_waited = has_waited;
    attempt.obstacle.stalled_since = stalled_since;
}

struct obstacle obstacle_take(void)
{
    struct obstacle obstacle = attempt.obstacle;

    attempt.obstacle = (struct obstacle){OBSTACLE_NONE};
    return obstacle;
}

struct status *kernel_needs_pace(enum pace pace)
{
    if (thread_pace() >= pace)
        return NULL;
    attempt.obstacle.kind = OBSTACLE_PACE;
    attempt.obstacle.pace = pace;
    return KERNEL_AGAIN;
}

struct status *kernel_expect_work(size_t bytes)
{
    if (bytes <= HEAVY_BYTES)
        return NULL;
    return kernel_needs_pace(bytes > HUGE_BYTES ? PACE_SLOW : PACE_COMPUTE);
}

struct status *kernel_resolve(struct tensor **input)
{
    if (!tensor_is_deferred(*input))
        return NULL;

    struct tensor *plain = tensor_peek(*input);
    if (!plain) {
        TRY(kernel_needs_pace(PACE_SLOW));
        return tensor_resolve(input);
    }
    object_unref(*input);
    *input = plain;
    return NULL;
}

static struct status *wait_for_latch(struct resource *resource, struct latch *latch,
                                     enum latch_mode mode)
{
    attempt.obstacle.kind = OBSTACLE_LATCH;
    attempt.obstacle.resource = object_ref(resource);
    attempt.obstacle.latch = latch;
    attempt.obstacle.mode = mode;
    return KERNEL_AGAIN;
}

struct status *resource_acquire(struct resource *resource, enum latch_mode mode)
{
    if (latch_try(&resource->latch, mode, attempt.has_waited))
        return NULL;
    return wait_for_latch(resource, &resource->latch, mode);
}

struct status *resource_await(struct resource *resource, struct latch *door)
{
    return wait_for_latch(resource, door, LATCH_SHARED);
}

void resource_release(struct resource *resource)
{
    latch_release(&resource->latch);
}

struct status *kernel_wait_for_memory(void)
{
    attempt.obstacle.kind = OBSTACLE_MEMORY;
    if (!attempt.obstacle.stalled_since)
        attempt.obstacle.stalled_since = clock_now();
    return KERNEL_AGAIN;
}

int64_t kernel_time_stalled(void)
{
    int64_t since = attempt.obstacle.stalled_since;

    return since ? clock_now() - since : 0;
}
