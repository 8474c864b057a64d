/* The mutex of tf.CriticalSection. Locking outputs a token, and the mutex is free again when the
 * last reference to that goes: so a step that fails inside the section releases it too. */
#include "base/memory.h"
#include "kernels/queues/waiting.h"
#include "kernels/registry.h"

struct mutex {
    struct waitable waitable;
    bool is_held;
};

struct token {
    struct variant variant;
    struct mutex *mutex; /* NULL until its turn has come */
};

static size_t count_bytes(UNUSED struct resource *resource)
{
    return sizeof(struct mutex);
}

static const struct resource_type mutex_type = {"mutex", "mutex", count_bytes};
static const struct variant_type token_type = {"mutex lock"};

static void mutex_free(struct waitable *waitable)
{
    bulk_free(waitable, sizeof(struct mutex));
}

static struct status *mutex_create(UNUSED void *call, struct resource **resource)
{
    void *block;

    TRY(bulk_alloc(sizeof(struct mutex), &block));

    struct mutex *mutex = block;
    mutex->is_held = false;
    waitable_init(&mutex->waitable, &mutex_type, mutex_free);
    *resource = block;
    return NULL;
}

static struct status *prepare_mutex(struct kernel_setup *setup)
{
    return kernel_prepare_handle(setup, &mutex_type, true, setup->state);
}

static struct status *provide_mutex(struct kernel_call *call)
{
    struct mutex *mutex;

    return waitable_provide(call, *(struct tensor **)call->state, &mutex_type, mutex_create,
                            &mutex);
}

static void token_destroy(void *self)
{
    struct mutex *mutex = ((struct token *)self)->mutex;

    if (mutex) {
        waitable_lock(&mutex->waitable);
        mutex->is_held = false;
        waitable_unlock(&mutex->waitable);
        object_unref(&mutex->waitable.memory);
    }
    mem_free(self);
}

static struct status *await_release(struct waiter *waiter, UNUSED bool *progress)
{
    return ((struct mutex *)waiter->waitable)->is_held ? KERNEL_PENDING : NULL;
}

static struct status *hold(struct waiter *waiter)
{
    struct token *token = tensor_box(waiter->call->outputs[0], 0);

    object_ref(&waiter->waitable->memory);
    token->mutex = (struct mutex *)waiter->waitable;
    token->mutex->is_held = true;
    return NULL;
}

static struct status *lock(struct kernel_call *call)
{
    static const struct wait_rules rules = {LINE_TAKERS, sizeof(struct waiter), await_release,
                                            hold};
    struct waiter *waiter;
    struct tensor *output;

    TRY(waiter_new(call, &mutex_type, mutex_create, &rules, &waiter));
    TRY(kernel_output(call, 0, SHAPE_SCALAR, &output));

    struct token *token = mem_zalloc(1, sizeof *token);
    if (!token)
        return status_no_memory();
    object_init(&token->variant.object, token_destroy);
    token->variant.type = &token_type;
    *(struct token **)output->data = token;
    return waiter_wait(waiter);
}

/* Its work is to be the token's last consumer. */
static struct status *consume(struct kernel_call *call)
{
    TRY(kernel_check_rank(call, 0, 0, "mutex_lock"));

    const struct variant *token = tensor_box(call->inputs[0], 0);
    if (!token || token->type != &token_type)
        return invalid_argument("the input is not a lock that MutexLock gave on this task");
    if (!object_is_unique(token))
        return invalid_argument("the lock was copied, so consuming it would not release the mutex");
    return NULL;
}

static const struct kernel kernels[] = {
    {"MutexV2", provide_mutex, prepare_mutex, sizeof(struct tensor *), .flags = KERNEL_CHEAP},
    {"MutexLock", lock, .flags = KERNEL_WAITS},
    {"ConsumeMutexLock", consume, .flags = KERNEL_CHEAP},
};

const struct kernel_family mutex_kernels =
    KERNEL_FAMILY("Queues, accumulators and mutexes", kernels);
