/* The mutex of tf.CriticalSection. Locking outputs a token, and the mutex is free again when the
 * last reference to that goes: so a step that fails inside the section releases it too. */
#include "base/memory.h"
#include "kernels/kinds.h"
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

static struct status *token_new(void **place)
{
    struct token *token = mem_zalloc(1, sizeof *token);

    if (!token)
        return status_no_memory();
    object_init(&token->variant.object, token_destroy);
    token->variant.type = &mutex_token_type;
    *place = token;
    return NULL;
}

static void token_take(struct token *token, struct mutex *mutex)
{
    object_ref(&mutex->waitable.memory);
    token->mutex = mutex;
    mutex->is_held = true;
}

static struct status *hold(struct waiter *waiter)
{
    token_take(tensor_box(waiter->call->outputs[0], 0), (struct mutex *)waiter->waitable);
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
    TRY(token_new(output->data));
    return waiter_wait(waiter);
}

/* Its work is to be the token's last consumer. */
static struct status *consume(struct kernel_call *call)
{
    TRY(kernel_check_rank(call, 0, 0, "mutex_lock"));

    const struct variant *token = tensor_box(call->inputs[0], 0);
    if (!token || token->type != &mutex_token_type)
        return invalid_argument("the input is not a lock that MutexLock gave on this task");
    if (!object_is_unique(token))
        return invalid_argument("the lock was copied, so consuming it would not release the mutex");
    return NULL;
}

/* In an image a mutex is held if a token for it is there too. */

static void save_mutex(UNUSED struct image_writer *writer, UNUSED void *mutex)
{
}

static struct status *load_mutex(UNUSED struct image_reader *reader, void **mutex)
{
    return mutex_create(NULL, (struct resource **)mutex);
}

static const struct image_type mutex_image = {"mutex", save_mutex, load_mutex};

/* A token keeps only the memory of a mutex that has been deleted. */
static void save_token(struct image_writer *writer, void *token)
{
    struct mutex *mutex = ((struct token *)token)->mutex;

    if (mutex && !counter_try_increment(&mutex->waitable.resource.object.references))
        mutex = NULL;
    image_put_object(writer, &mutex_image, mutex);
    object_unref(mutex);
}

static struct status *load_token(struct image_reader *reader,
                                 UNUSED const struct variant_type *type, void **token)
{
    struct mutex *mutex;

    TRY(image_get_optional(reader, &mutex_image, &mutex));
    TRY(token_new(token));
    if (mutex)
        token_take(*token, mutex);
    return NULL;
}

const struct resource_type mutex_type = {"mutex", "mutex", count_bytes, .image = &mutex_image};
const struct variant_type mutex_token_type = {"mutex lock", NULL, save_token, load_token};

static const struct kernel kernels[] = {
    {"MutexV2", provide_mutex, prepare_mutex, sizeof(struct tensor *), .flags = KERNEL_CHEAP},
    {"MutexLock", lock, .flags = KERNEL_WAITS},
    {"ConsumeMutexLock", consume, .flags = KERNEL_CHEAP},
};

const struct kernel_family mutex_kernels =
    KERNEL_FAMILY("Queues, accumulators and mutexes", kernels);
