#include "base/hash.h"
#include "base/memory.h"
#include "collectives/internal.h"

#define DEFAULT_MAX_CHUNK 4096

/* Beyond these, what was used longest ago is forgotten. */
#define KNOWN_GROUPS_MAX 10000
#define KNOWN_INSTANCES_MAX 100000
#define SEQUENCES_MAX 100000

enum {
    CONFIG_EXPERIMENTAL = 16,
    EXPERIMENTAL_LEADER = 1
};

struct status *collectives_new(struct worker *worker, struct peers *peers, const char *leader,
                               struct collectives **collectives)
{
    struct collectives *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    new->worker = worker;
    new->peers = peers;
    pthread_mutex_init(&new->lock, NULL);
    catalog_init(&new->groups, KNOWN_GROUPS_MAX);
    catalog_init(&new->instances, KNOWN_INSTANCES_MAX);
    catalog_init(&new->sequences, SEQUENCES_MAX);

    struct status *status = group_leader_new(&new->leader);
    if (!status && leader && !(new->configured_leader = mem_strdup(leader)))
        status = status_no_memory();
    if (status) {
        collectives_free(new);
        return status;
    }
    worker->run_collective = operation_run;
    *collectives = worker->collectives = new;
    return NULL;
}

void collectives_free(struct collectives *collectives)
{
    if (!collectives)
        return;
    object_unref(collectives->eager_step);
    group_leader_free(collectives->leader);
    catalog_done(&collectives->groups);
    catalog_done(&collectives->instances);
    catalog_done(&collectives->sequences);
    pthread_mutex_destroy(&collectives->lock);
    mem_free(collectives->configured_leader);
    mem_free(collectives);
}

void collectives_set_max_chunk(struct collectives *collectives, int max_chunk)
{
    collectives->max_chunk = max_chunk;
}

size_t collectives_max_chunk(const struct collectives *collectives)
{
    int max_chunk = collectives->max_chunk;

    return max_chunk < 0 ? SIZE_MAX : max_chunk ? (size_t)max_chunk : DEFAULT_MAX_CHUNK;
}

struct group_leader *collectives_leader(const struct collectives *collectives)
{
    return collectives->leader;
}

struct status *collectives_check_serving(const struct collectives *collectives)
{
    struct steps *steps = collectives->worker->steps;

    return steps_are_draining(steps) && steps_in_flight(steps) ? NULL : steps_check_serving(steps);
}

/* Its id is not 0, so that no client's step can get in its way. */
struct status *collectives_eager_step(struct collectives *collectives, struct step **step)
{
    pthread_mutex_lock(&collectives->lock);
    struct status *status = collectives->stopped;
    if (!status && !collectives->eager_step)
        status = steps_open_lasting(collectives->worker->steps, (int64_t)random_id(),
                                    &collectives->eager_step);
    if (!status)
        *step = object_ref(collectives->eager_step);
    pthread_mutex_unlock(&collectives->lock);
    return status;
}

void collectives_recover(struct collectives *collectives)
{
    pthread_mutex_lock(&collectives->lock);
    struct step *step = collectives->eager_step;
    bool has_failed = step && cancellation_reason(step_cancellation(step));
    if (has_failed)
        collectives->eager_step = NULL;
    pthread_mutex_unlock(&collectives->lock);

    if (has_failed) {
        worker_clean_up_step(collectives->worker, step_id(step));
        object_unref(step);
    }
}

void collectives_stop(struct collectives *collectives)
{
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

struct status *collectives_leader_in_config(struct arena *arena, struct span config,
                                            const char **leader)
{
    struct wire_reader fields = wire_reader_of(config);
    struct wire_field outer, inner;
    struct span name = span_of("");

    while (wire_read_field(&fields, &outer)) {
        if (!wire_field_is(&outer, CONFIG_EXPERIMENTAL, WIRE_BYTES))
            continue;
        while (wire_read_field(&outer.bytes, &inner))
            if (wire_field_is(&inner, EXPERIMENTAL_LEADER, WIRE_BYTES))
                name = (struct span){inner.bytes.current.data, inner.bytes.left};
    }

    const char *copy = arena_string(arena, name);
    if (!copy)
        return arena_failure(arena);
    *leader = copy;
    return NULL;
}
