#include "base/hash.h"
#include "base/memory.h"
#include "collectives/internal.h"

#define DEFAULT_MAX_CHUNK 4096

/* Beyond these, what was used longest ago is forgotten. */
#define KNOWN_GROUPS_MAX 10000
#define KNOWN_INSTANCES_MAX 100000
#define SEQUENCES_MAX 100000

static struct status *init(void *self, struct task *task, const struct task_options *options)
{
    struct collectives *collectives = self;
    const char *leader = options->collective_leader;

    collectives->task = task;
    pthread_mutex_init(&collectives->lock, NULL);
    catalog_init(&collectives->groups, KNOWN_GROUPS_MAX);
    catalog_init(&collectives->instances, KNOWN_INSTANCES_MAX);
    catalog_init(&collectives->sequences, SEQUENCES_MAX);
    if (leader && !(collectives->configured_leader = mem_strdup(leader)))
        return status_no_memory();
    return group_leader_new(&collectives->leader);
}

static void done(void *self)
{
    struct collectives *collectives = self;

    object_unref(collectives->eager_step);
    group_leader_free(collectives->leader);
    catalog_done(&collectives->groups);
    catalog_done(&collectives->instances);
    catalog_done(&collectives->sequences);
    pthread_mutex_destroy(&collectives->lock);
    mem_free(collectives->configured_leader);
}

static struct status *configure(void *self, const struct live_options *options)
{
    int size = options->recv_buf_max_chunk;

    ((struct collectives *)self)->max_chunk = size < 0 ? SIZE_MAX
                                              : size   ? (size_t)size
                                                       : DEFAULT_MAX_CHUNK;
    return NULL;
}

static void list_waits(void *self, struct arena *arena, struct buffer *waits)
{
    group_leader_list_waits(((struct collectives *)self)->leader, arena, waits);
}

struct status *collectives_check_serving(const struct collectives *collectives)
{
    struct steps *steps = collectives->task->steps;

    return steps_are_draining(steps) && steps_in_flight(steps) ? NULL : steps_check_serving(steps);
}

/* Its id is not 0, so that no client's step can get in its way. */
struct status *collectives_eager_step(const struct task *task, struct step **step)
{
    struct collectives *collectives = collectives_of(task);

    pthread_mutex_lock(&collectives->lock);
    struct status *status = collectives->stopped;
    if (!status && !collectives->eager_step)
        status = steps_open_lasting(collectives->task->steps, (int64_t)random_id(),
                                    &collectives->eager_step);
    if (!status)
        *step = object_ref(collectives->eager_step);
    pthread_mutex_unlock(&collectives->lock);
    return status;
}

void collectives_recover(const struct task *task)
{
    struct collectives *collectives = collectives_of(task);

    pthread_mutex_lock(&collectives->lock);
    struct step *step = collectives->eager_step;
    bool has_failed = step && cancellation_reason(step_cancellation(step));
    if (has_failed)
        collectives->eager_step = NULL;
    pthread_mutex_unlock(&collectives->lock);

    if (has_failed) {
        task_clean_up_step(collectives->task, step_id(step));
        object_unref(step);
    }
}

static void stop(void *self)
{
    struct collectives *collectives = self;
    static struct status stopped = STATUS_CONSTANT(STATUS_UNAVAILABLE, "tensorworkerd is stopping");

    pthread_mutex_lock(&collectives->lock);
    collectives->stopped = &stopped;
    struct step *step = object_ref(collectives->eager_step);
    pthread_mutex_unlock(&collectives->lock);

    group_leader_stop(collectives->leader, &stopped);
    if (step)
        cancellation_cancel(step_cancellation(step), &stopped);
    object_unref(step);
}

static struct status *parse_task(const char *text, struct device_name *name)
{
    if (device_name_parse(span_of(text), name) && name->job.size && name->task != NAME_UNSET &&
        !name->type.size)
        return NULL;
    return invalid_argument("\"%s\" is not a task's name, such as /job:worker/replica:0/task:0",
                            text);
}

struct status *collectives_check_leader(const char *leader)
{
    return parse_task(leader, &(struct device_name){0});
}

struct status *collectives_find_leader(const struct collectives *collectives, const char *named,
                                       const char *own_task, const struct cluster_spec *cluster,
                                       const struct cluster_task **leader)
{
    const char *text = collectives->configured_leader ? collectives->configured_leader : named;
    struct device_name name, own;

    *leader = NULL;
    if (!text || !*text)
        return NULL;
    TRY(status_prefix(parse_task(text, &name), "the collective leader "));
    TRY(parse_task(own_task, &own));
    if ((span_equal(name.job, own.job) && name.task == own.task) ||
        (*leader = cluster_spec_find(cluster, name.job, name.task)))
        return NULL;
    return invalid_argument("the collective leader %s is not in the cluster of %s", text, own_task);
}

const struct feature collectives_feature = {
    .services = {&collectives_service},
    .size = sizeof(struct collectives),
    .init = init,
    .configure = configure,
    .stop = stop,
    .done = done,
    .name = "collectives",
    .save = collectives_save,
    .load = collectives_load,
    .list_waits = list_waits,
};
