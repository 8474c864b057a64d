#include "health/health.h"

#include <pthread.h>

#include "base/memory.h"
#include "proto/health.pb-c.h"
#include "task/task.h"

#define ANSWER(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

/* The call's state. While it is in the list it holds a reference to the call. */
struct watch {
    struct object object;
    struct list link;
    struct health *health;
    struct rpc_call *call;
    bool is_known;
};

struct health {
    const struct task *task;
    pthread_mutex_t lock;
    struct list watches;
    atomic_bool is_serving;
};

static struct status *init(void *self, struct task *task, UNUSED const struct task_options *options)
{
    struct health *health = self;

    *health = (struct health){.task = task, .is_serving = true};
    pthread_mutex_init(&health->lock, NULL);
    list_init(&health->watches);
    return NULL;
}

static void done(void *self)
{
    pthread_mutex_destroy(&((struct health *)self)->lock);
}

static bool is_known(const struct health *health, const struct rpc_call *call)
{
    const char *name = ((const Grpc__Health__V1__HealthCheckRequest *)rpc_message(call))->service;

    EACH_FEATURE (feature, health->task, services[0])
        EACH_SERVICE (offered, feature->row)
            if (string_equal((*offered)->name, name))
                return true;
    return !name[0];
}

static Grpc__Health__V1__HealthCheckResponse state_of(const struct health *health, bool known)
{
    Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;

    response.status = !known               ? ANSWER(SERVICE_UNKNOWN)
                      : health->is_serving ? ANSWER(SERVING)
                                           : ANSWER(NOT_SERVING);
    return response;
}

static struct status *check(void *health, struct rpc_call *call)
{
    Grpc__Health__V1__HealthCheckResponse response = state_of(health, true);

    return is_known(health, call) ? rpc_reply(call, &response) : not_found("no such service");
}

static void notify(const struct watch *watch)
{
    Grpc__Health__V1__HealthCheckResponse response = state_of(watch->health, watch->is_known);
    struct wire_writer message = {0};

    message_encode(&message, &response);
    rpc_write(watch->call, &message);
}

static void watcher_left(void *context)
{
    struct watch *watch = context;

    pthread_mutex_lock(&watch->health->lock);
    list_remove(&watch->link);
    pthread_mutex_unlock(&watch->health->lock);
    rpc_finish(watch->call, NULL, NULL);
    object_unref(watch->call);
}

static struct status *start_watch(void *context, struct rpc_call *call)
{
    struct health *health = context;
    struct watch *watch = mem_alloc(sizeof *watch);
    if (!watch)
        return status_no_memory();
    *watch = (struct watch){.health = health, .call = call, .is_known = is_known(health, call)};
    object_init(&watch->object, mem_free);
    rpc_set_state(call, watch);
    rpc_pause(call); /* Watch takes one request */
    rpc_on_cancel(object_ref(call), watcher_left, watch);

    pthread_mutex_lock(&health->lock);
    list_append(&health->watches, &watch->link);
    notify(watch);
    pthread_mutex_unlock(&health->lock);
    return NULL;
}

static void set_draining(void *self, bool is_draining)
{
    struct health *health = self;

    pthread_mutex_lock(&health->lock);
    if (atomic_exchange(&health->is_serving, !is_draining) == is_draining)
        LIST_EACH (watch, &health->watches, struct watch, link)
            if (watch->is_known)
                notify(watch);
    pthread_mutex_unlock(&health->lock);
}

#define REQUEST &grpc__health__v1__health_check_request__descriptor

static const struct rpc_method methods[] = {
    {"Check", check, REQUEST},
    {"Watch", start_watch, REQUEST, RPC_STREAM},
};

static const struct rpc_service service = {"grpc.health.v1.Health", methods, ARRAY_SIZE(methods)};

const struct feature health_feature = {
    {&service}, sizeof(struct health), init, .done = done, .set_draining = set_draining};
