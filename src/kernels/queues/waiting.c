#include "kernels/queues/waiting.h"

#include "base/memory.h"

static void resume(struct job *job)
{
    struct waiter *waiter = CONTAINER_OF(job, struct waiter, resumption);

    kernel_finish(waiter->call, waiter->outcome);
}

/* For a waiter whose hook was removed. Another thread may free it at once. */
static void dismiss(struct waiter *waiter, struct status *outcome)
{
    list_remove(&waiter->link);
    waiter->outcome = outcome;
    if (waiter->resumption.run)
        pool_submit(waiter->call->pool, &waiter->resumption);
}

/* A cancelled waiter holds up its line until its hook, which is on its way, takes it out. */
static void serve_line(struct list *line, bool *progress)
{
    LIST_EACH (waiter, line, struct waiter, link) {
        struct cancellation *cancellation = waiter->call->cancellation;

        if (cancellation_reason(cancellation))
            return;

        struct status *status = waiter->rules->advance(waiter, progress);
        if (status == KERNEL_PENDING)
            return;
        if (!cancellation_remove(cancellation, &waiter->hook)) {
            object_unref(status);
            return;
        }
        dismiss(waiter, status ? status : waiter->rules->complete(waiter));
        *progress = true;
    }
}

static void serve(struct waitable *waitable)
{
    for (bool progress = true; progress;) {
        progress = false;
        for (int line = 0; line < LINE_COUNT; line++)
            serve_line(&waitable->lines[line], &progress);
    }
}

void waitable_lock(struct waitable *waitable)
{
    pthread_mutex_lock(&waitable->lock);
}

void waitable_unlock(struct waitable *waitable)
{
    serve(waitable);
    pthread_mutex_unlock(&waitable->lock);
}

/* The last reference to the resource has gone, so no op can come to end a wait. */
static void abandon(void *self)
{
    static struct status deleted = STATUS_CONSTANT(
        STATUS_CANCELLED, "the queue, accumulator or mutex was deleted while this op waited");
    struct waitable *waitable = self;

    pthread_mutex_lock(&waitable->lock);
    for (int line = 0; line < LINE_COUNT; line++)
        LIST_EACH (waiter, &waitable->lines[line], struct waiter, link)
            if (cancellation_remove(waiter->call->cancellation, &waiter->hook))
                dismiss(waiter, &deleted);
    pthread_mutex_unlock(&waitable->lock);
    object_unref(&waitable->memory);
}

static void free_memory(void *memory)
{
    struct waitable *waitable = CONTAINER_OF(memory, struct waitable, memory);

    pthread_mutex_destroy(&waitable->lock);
    resource_done(&waitable->resource);
    waitable->free(waitable);
}

void waitable_init(struct waitable *waitable, const struct resource_type *type,
                   void (*free)(struct waitable *waitable))
{
    resource_init(&waitable->resource, type, abandon);
    object_init(&waitable->memory, free_memory);
    waitable->free = free;
    pthread_mutex_init(&waitable->lock, NULL);
    for (int line = 0; line < LINE_COUNT; line++)
        list_init(&waitable->lines[line]);
}

struct status *waitable_provide(struct kernel_call *call, const struct tensor *handle,
                                const struct resource_type *type, resource_create_fn *create,
                                void *waitable)
{
    if (!handle) {
        struct tensor *anonymous;

        TRY(kernel_anonymous_handle(call, type, NULL, &anonymous));
        TRY(kernel_keep(call, anonymous));
        handle = anonymous;
    }
    TRY(resource_open(call->resources, handle, type, create, call, waitable));
    TRY(kernel_keep(call, *(struct waitable **)waitable));
    return kernel_output_handle(call, 0, handle);
}

static void cancelled(struct cancel_hook *hook, struct status *reason)
{
    struct waiter *waiter = CONTAINER_OF(hook, struct waiter, hook);

    waitable_lock(waiter->waitable);
    if (waiter->rules->withdraw)
        waiter->rules->withdraw(waiter);
    list_remove(&waiter->link);
    waitable_unlock(waiter->waitable);
    kernel_finish(waiter->call, object_ref(reason));
}

static void waiter_destroy(void *self)
{
    struct waiter *waiter = self;

    if (waiter->rules->done)
        waiter->rules->done(waiter);
    if (waiter->holds_resource)
        object_unref(waiter->waitable);
    object_unref(&waiter->waitable->memory);
    mem_free(waiter);
}

struct status *waiter_new(struct kernel_call *call, const struct resource_type *type,
                          resource_create_fn *create, const struct wait_rules *rules, void *waiter)
{
    struct waitable *waitable;

    TRY(resource_open(call->resources, call->inputs[0], type, create, call, &waitable));

    struct waiter *new = mem_zalloc(1, rules->size);
    if (!new) {
        object_unref(waitable);
        return status_no_memory();
    }
    *new = (struct waiter){.rules = rules,
                           .call = call,
                           .waitable = waitable,
                           .holds_resource = true,
                           .hook.cancelled = cancelled};
    object_init(&new->object, waiter_destroy);
    object_ref(&waitable->memory);
    TRY(kernel_keep(call, new));
    *(struct waiter **)waiter = new;
    return NULL;
}

struct status *waiter_wait(struct waiter *waiter)
{
    struct waitable *waitable = waiter->waitable;

    waiter->holds_resource = false;
    pthread_mutex_lock(&waitable->lock);
    struct status *status = cancellation_add(waiter->call->cancellation, &waiter->hook);
    if (!status) {
        waiter->outcome = KERNEL_PENDING;
        list_append(&waitable->lines[waiter->rules->line], &waiter->link);
        serve(waitable);
        /* Served at once, it goes on in this thread; from here on, in the pool. */
        status = waiter->outcome;
        waiter->resumption.run = resume;
    }
    pthread_mutex_unlock(&waitable->lock);
    object_unref(waitable);
    return status;
}
