#include "step/steps.h"

#include "base/memory.h"
#include "graph/names.h"
#include "step/step_table.h"

/* How many ids of steps that were cleaned up, or refused, are remembered. */
#define REMEMBERED_STEPS 65536

static struct status draining =
    STATUS_CONSTANT(STATUS_UNAVAILABLE, "tensorworkerd is draining, and takes no new work");
static struct status cut_short = STATUS_CONSTANT(
    STATUS_UNAVAILABLE, "tensorworkerd has stopped waiting for this step: its drain timed out");
static struct status cleaned_up = STATUS_CONSTANT(STATUS_ABORTED, "the step has been cleaned up");
static struct status abandoned = STATUS_CONSTANT(
    STATUS_ABORTED, "the step has expired: its client was gone for server.expire_after");

struct status *steps_new(struct steps **steps)
{
    struct steps *new = mem_zalloc(1, sizeof *new);
    struct status *status;

    if (!new)
        return status_no_memory();
    pthread_mutex_init(&new->lock, NULL);
    pthread_mutex_init(&new->sweep_lock, NULL);
    if ((status = recent_init(&new->cleaned, REMEMBERED_STEPS)) ||
        (status = recent_init(&new->refused, REMEMBERED_STEPS)))
        steps_free(new);
    else
        *steps = new;
    return status;
}

void steps_free(struct steps *steps)
{
    if (!steps)
        return;
    MAP_EACH (step, &steps->table, struct step, entry)
        steps_clean_up(steps, step->id);
    recent_done(&steps->cleaned);
    recent_done(&steps->refused);
    pthread_mutex_destroy(&steps->lock);
    pthread_mutex_destroy(&steps->sweep_lock);
    mem_free(steps);
}

static void step_destroy(void *self)
{
    struct step *step = self;

    cancellation_done(&step->cancellation);
    pthread_mutex_destroy(&step->blocked_lock);
    bulk_free(step, sizeof *step);
}

static struct step *find(struct steps *steps, int64_t id)
{
    return MAP_FIND(&steps->table, &id, sizeof id, struct step, entry);
}

static struct status *add(struct steps *steps, int64_t id, struct step **step)
{
    void *block;

    if (map_count(&steps->table) >= STEPS_MAX)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "%d steps have not been cleaned up",
                          STEPS_MAX);
    TRY(bulk_alloc(sizeof **step, &block));

    struct step *new = block;
    *new = (struct step){
        .steps = steps, .id = id, .abort.cancelled = step_abort, .last_active = clock_now()};
    object_init(&new->object, step_destroy);
    cancellation_init(&new->cancellation);
    pthread_mutex_init(&new->blocked_lock, NULL);
    list_init(&new->blocked);
    list_init(&new->pulls);

    struct status *status = map_insert(&steps->table, &new->entry, &new->id, sizeof id);
    if (status) {
        object_unref(new);
        return status;
    }
    *step = new;
    return cancellation_add(&new->cancellation, &new->abort);
}

/* A client that saw one call of a step refused takes the whole step for not done, so none of it
 * may run later, whatever order the calls arrive in and even after a resume. */
static struct status *check_not_refused(struct steps *steps, int64_t id)
{
    if (steps->is_draining && recent_add(&steps->refused, (uint64_t)id))
        steps->stats.refused++;
    return steps->stats.refused && recent_has(&steps->refused, (uint64_t)id) ? &draining : NULL;
}

struct status *steps_find_for_peer(struct steps *steps, int64_t id, struct step **step)
{
    if ((*step = find(steps, id)))
        return NULL;
    if (recent_has(&steps->cleaned, (uint64_t)id))
        return &cleaned_up;
    TRY(check_not_refused(steps, id));
    return add(steps, id, step);
}

static struct status *enter(struct steps *steps, int64_t id, uint64_t connection,
                            struct step **step)
{
    struct step *found = find(steps, id);

    if (!found || !found->has_begun) {
        TRY(check_not_refused(steps, id));
        if (!found)
            TRY(add(steps, id, &found));
        found->has_begun = true;
        steps->stats.begun++;
    }
    found->calls++;
    found->connection = connection;
    *step = object_ref(found);
    return NULL;
}

struct status *steps_enter(struct steps *steps, int64_t id, uint64_t connection, struct step **step)
{
    pthread_mutex_lock(&steps->lock);
    struct status *status = enter(steps, id, connection, step);
    pthread_mutex_unlock(&steps->lock);
    return status;
}

void step_leave(struct step *step)
{
    pthread_mutex_lock(&step->steps->lock);
    step->calls--;
    step->last_active = clock_now();
    pthread_mutex_unlock(&step->steps->lock);
}

struct status *steps_open_lasting(struct steps *steps, int64_t id, struct step **step)
{
    pthread_mutex_lock(&steps->lock);
    struct step *found = find(steps, id);
    struct status *status = found ? NULL : add(steps, id, &found);
    if (!status) {
        found->has_begun = found->is_lasting = true;
        *step = object_ref(found);
    }
    pthread_mutex_unlock(&steps->lock);
    return status;
}

void steps_clean_up(struct steps *steps, int64_t id)
{
    pthread_mutex_lock(&steps->lock);
    struct step *step = find(steps, id);
    if (step)
        map_remove(&steps->table, &step->entry);
    recent_add(&steps->cleaned, (uint64_t)id);
    pthread_mutex_unlock(&steps->lock);

    if (step)
        cancellation_cancel(&step->cancellation, &cleaned_up);
    object_unref(step);
}

void steps_abort(struct steps *steps, int64_t id, struct status *reason)
{
    pthread_mutex_lock(&steps->lock);
    struct step *found = find(steps, id);
    struct step *step = found && !found->is_lasting ? object_ref(found) : NULL;
    pthread_mutex_unlock(&steps->lock);

    if (step)
        cancellation_cancel(&step->cancellation, reason);
    object_unref(step);
}

int64_t step_id(const struct step *step)
{
    return step->id;
}

struct cancellation *step_cancellation(struct step *step)
{
    return &step->cancellation;
}

bool step_claim_partial_run(struct step *step)
{
    pthread_mutex_lock(&step->steps->lock);
    bool is_first = !step->is_partial;
    step->is_partial = true;
    pthread_mutex_unlock(&step->steps->lock);
    return is_first;
}

/* A partial run is expected back until it is cleaned up. */
static bool is_expected(const struct step *step)
{
    return !step->is_aborted && (step->unfetched || step->is_partial);
}

static bool is_in_flight(const struct step *step, int64_t now)
{
    return step->has_begun &&
           (step->calls || (is_expected(step) && now - step->last_active < STEP_PATIENCE));
}

size_t steps_in_flight(struct steps *steps)
{
    int64_t now = clock_now();
    size_t count = 0;

    pthread_mutex_lock(&steps->lock);
    MAP_EACH (step, &steps->table, struct step, entry)
        count += is_in_flight(step, now);
    pthread_mutex_unlock(&steps->lock);
    return count;
}

static bool ask(struct steps *steps, int64_t id, bool (*question)(const struct step *step))
{
    pthread_mutex_lock(&steps->lock);
    const struct step *step = find(steps, id);
    bool answer = step && question(step);
    pthread_mutex_unlock(&steps->lock);
    return answer;
}

static bool is_passing(const struct step *step)
{
    return !step->is_lasting;
}

static bool has_unfetched(const struct step *step)
{
    return step->unfetched;
}

static bool has_waiting(const struct step *step)
{
    return step->waiting;
}

bool steps_know(struct steps *steps, int64_t id)
{
    return ask(steps, id, is_passing);
}

bool steps_have_unfetched(struct steps *steps, int64_t id)
{
    return ask(steps, id, has_unfetched);
}

bool steps_have_waiting(struct steps *steps, int64_t id)
{
    return ask(steps, id, has_waiting);
}

size_t steps_under_way(struct steps *steps, bool (*is_open)(void *context, uint64_t connection),
                       void *context, int64_t *ids, size_t most)
{
    int64_t now = clock_now();
    size_t count = 0;

    pthread_mutex_lock(&steps->lock);
    MAP_EACH (step, &steps->table, struct step, entry) {
        bool is_under_way =
            is_in_flight(step, now) || step->waiting ||
            (is_expected(step) && (step->is_lasting || is_open(context, step->connection)));

        if (is_under_way && count < most)
            ids[count] = step->id;
        count += is_under_way;
    }
    pthread_mutex_unlock(&steps->lock);
    return count;
}

/* Aborts the steps that `choose` picks. It is called with the lock held, and may forget the step.
 * Steps are linked through `doomed`, so only one sweep runs at a time. */
static void abort_chosen(struct steps *steps, struct status *reason,
                         bool (*choose)(struct step *step, void *context), void *context)
{
    struct step *doomed = NULL;

    pthread_mutex_lock(&steps->sweep_lock);
    pthread_mutex_lock(&steps->lock);
    MAP_EACH (step, &steps->table, struct step, entry) {
        object_ref(step);
        if (choose(step, context)) {
            step->doomed = doomed;
            doomed = step;
        } else {
            object_unref(step);
        }
    }
    pthread_mutex_unlock(&steps->lock);

    for (struct step *next; doomed; doomed = next) {
        next = doomed->doomed;
        cancellation_cancel(&doomed->cancellation, reason);
        object_unref(doomed);
    }
    pthread_mutex_unlock(&steps->sweep_lock);
}

static bool refuse_if_not_begun(struct step *step, UNUSED void *context)
{
    if (step->has_begun || !check_not_refused(step->steps, step->id))
        return false;
    map_remove(&step->steps->table, &step->entry);
    object_unref(step);
    return true;
}

void steps_drain(struct steps *steps)
{
    steps->is_draining = true;
    abort_chosen(steps, &draining, refuse_if_not_begun, NULL);
}

void steps_resume(struct steps *steps)
{
    steps->is_draining = false;
}

bool steps_are_draining(const struct steps *steps)
{
    return steps->is_draining;
}

struct status *steps_check_serving(const struct steps *steps)
{
    return steps->is_draining ? &draining : NULL;
}

static bool count_if_in_flight(struct step *step, void *count)
{
    *(size_t *)count += is_in_flight(step, clock_now());
    return !step->is_lasting;
}

size_t steps_cut(struct steps *steps)
{
    size_t count = 0;

    abort_chosen(steps, &cut_short, count_if_in_flight, &count);
    return count;
}

struct lost_task {
    struct span job;
    int index;
    const struct step *lasting;
    size_t steps;
};

static bool names_task(struct span text, const struct lost_task *task)
{
    struct rendezvous_key key;
    struct device_name receiver;
    struct status *malformed = rendezvous_key_parse(text, &key);

    object_unref(malformed);
    return !malformed &&
           ((key.source.task == task->index && span_equal(key.source.job, task->job)) ||
            (device_name_parse(key.receiver, &receiver) && receiver.task == task->index &&
             span_equal(receiver.job, task->job)));
}

static bool count_if_involved(struct step *step, void *context)
{
    struct lost_task *task = context;
    bool is_involved = false;

    if ((step->is_lasting && step != task->lasting) || step->is_aborted)
        return false;
    LIST_EACH (pull, &step->pulls, struct receive, link)
        is_involved = is_involved || names_task(pull->key, task);
    MAP_EACH (channel, &step->channels, struct channel, entry)
        is_involved =
            is_involved || names_task((struct span){channel->key, channel->key_size}, task);
    task->steps += is_involved;
    return is_involved;
}

size_t steps_abort_involving(struct steps *steps, struct span job, int index,
                             const struct step *lasting, struct status *reason)
{
    struct lost_task task = {job, index, lasting};

    abort_chosen(steps, reason, count_if_involved, &task);
    return task.steps;
}

struct step_stats steps_stats(struct steps *steps)
{
    pthread_mutex_lock(&steps->lock);
    struct step_stats stats = steps->stats;
    stats.known = map_count(&steps->table);
    pthread_mutex_unlock(&steps->lock);
    return stats;
}

struct sweep {
    const struct step_expiry *expiry;
    struct buffer *ids;
};

static bool forget_if_abandoned(struct step *step, void *context)
{
    const struct sweep *sweep = context;
    const struct step_expiry *expiry = sweep->expiry;

    if (step->is_lasting || step->calls || (step->waiting && !step->is_partial) ||
        step->last_active > expiry->idle_since ||
        (step->has_begun &&
         expiry->may_go_on(expiry->context, step->connection, step->last_active, step->is_partial)))
        return false;
    buffer_append(sweep->ids, &step->id, sizeof step->id);
    if (step->has_begun)
        recent_add(&step->steps->cleaned, (uint64_t)step->id);
    step->steps->stats.expired++;
    map_remove(&step->steps->table, &step->entry);
    object_unref(step);
    return true;
}

void steps_expire(struct steps *steps, const struct step_expiry *expiry, struct buffer *ids)
{
    abort_chosen(steps, &abandoned, forget_if_abandoned, &(struct sweep){expiry, ids});
}
