#include "daemon/restart/mover.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/sharing.h"
#include "task/holdings.h"

/* It keeps a latch for as long as it had to wait for it, so that it gets its share beside long
 * updates. But for one piece at least, and for no longer than this. */
#define TURN_MAX (100 * MILLISECOND)

typedef struct status *move_fn(struct tensor *tensor, size_t *moved);

static struct status *move_until(struct tensor *tensor, move_fn *move, int64_t deadline,
                                 size_t *moved)
{
    if (!tensor || dtype_is_boxed(tensor->dtype))
        return NULL;
    tensor = tensor->owner ? tensor->owner : tensor;
    while (sharing_is_possible(tensor_bytes(tensor)) && (!*moved || clock_now() < deadline)) {
        size_t before = *moved;

        TRY(move(tensor, moved));
        if (*moved == before)
            break;
    }
    return NULL;
}

/* It takes no reference to a tensor, or an update would copy that. */
static struct status *take_turn(struct resource *resource, move_fn *move, size_t *moved)
{
    struct tensor *tensors[RESOURCE_MAX_PARTS] = {0};
    int64_t asked = clock_now();

    latch_wait_for(&resource->latch, LATCH_EXCLUSIVE);

    int64_t now = clock_now(), deadline = now + MIN(now - asked, TURN_MAX);
    struct status *status = NULL;
    resource->type->lend_tensors(resource, tensors);
    for (size_t i = 0; !status && i < RESOURCE_MAX_PARTS; i++)
        status = move_until(tensors[i], move, deadline, moved);
    latch_release(&resource->latch);
    return status;
}

/* One whose tensors are replaced all the time is left after twice its size. */
static struct status *move_resource(const struct holding *holding, move_fn *move,
                                    const struct cancellation *cancellation)
{
    struct resource *resource = holding->listed.resource;
    size_t moved = resource->type->lend_tensors && sharing_is_possible(holding->bytes);

    for (size_t total = 0; moved && total / 2 < resource->type->bytes(resource); total += moved) {
        TRY(object_ref(cancellation_reason(cancellation)));
        moved = 0;
        TRY(take_turn(resource, move, &moved));
    }
    return NULL;
}

static struct status *move_all(struct task *task, move_fn *move,
                               const struct cancellation *cancellation)
{
    struct holding *holdings;
    struct arena *arena;
    size_t count;

    TRY(arena_new(&arena));
    struct status *status = holdings_list(task, arena, &holdings, &count);
    for (size_t i = 0; !status && i < count; i++)
        status = move_resource(&holdings[i], move, cancellation);
    object_unref(arena);
    return status;
}

static struct status *move_out(struct tensor *tensor, size_t *moved)
{
    return sharing_move_out(tensor->data, tensor_bytes(tensor), moved);
}

static struct status *move_back(struct tensor *tensor, size_t *moved)
{
    return sharing_move_back(tensor->data, moved);
}

struct status *mover_share(struct task *task, const struct cancellation *cancellation)
{
    return move_all(task, move_out, cancellation);
}

static void report(struct status *status)
{
    if (status && status->code != STATUS_CANCELLED)
        log_warning("tensors stay in shared memory: %s", status->message);
    object_unref(status);
}

static void *settle(void *self)
{
    struct settler *settler = self;

    pthread_setname_np(pthread_self(), "tw-settle");
    budget_set_exempt(true);
    report(move_all(settler->task, move_back, &settler->cancellation));
    return NULL;
}

void settler_start(struct settler *settler, struct task *task)
{
    if (!sharing_bytes())
        return;
    settler->task = task;
    cancellation_init(&settler->cancellation);

    int error = pthread_create(&settler->thread, NULL, settle, settler);
    if (!(settler->is_started = !error)) {
        report(status_from_errno(error, "cannot start a thread"));
        cancellation_done(&settler->cancellation);
    }
}

void settler_stop(struct settler *settler)
{
    static struct status stopped = STATUS_CONSTANT(STATUS_CANCELLED, "stopped");

    if (!settler->is_started)
        return;
    cancellation_cancel(&settler->cancellation, &stopped);
    pthread_join(settler->thread, NULL);
    cancellation_done(&settler->cancellation);
    settler->is_started = false;
}
