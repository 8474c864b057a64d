#include "step/steps.h"

#include "base/memory.h"
#include "graph/names.h"
#include "step/step_table.h"

/* How many ids of steps that were cleaned up, or refused, a shard remembers. */
#define REMEMBERED_STEPS 5000

static struct status draining =
    STATUS_CONSTANT(STATUS_UNAVAILABLE, "tensorworkerd is draining, and takes no new work");
static struct status cut_short = STATUS_CONSTANT(
    STATUS_UNAVAILABLE, "tensorworkerd has stopped waiting for this step: its drain timed out");
static struct status cleaned_up = STATUS_CONSTANT(STATUS_ABORTED, "the step has been cleaned up");
static struct status abandoned = STATUS_CONSTANT(
    STATUS_ABORTED, "the step has expired: its client was gone for server.expire_after");

static struct status *shard_init(struct step_shard *shard)
{
    TRY(recent_init(&shard->cleaned, REMEMBERED_STEPS));
    return recent_init(&shard->refused, REMEMBERED_STEPS);
}

struct status *steps_new(struct steps **steps)
{
    struct steps *new = mem_zalloc(1, sizeof *new);
    struct status *status = NULL;

    if (!new)
        return status_no_memory();
    pthread_mutex_init(&new->sweep_lock, NULL);
    for (struct step_shard *shard = new->shards; shard < new->shards + SHARD_COUNT; shard++) {
        pthread_mutex_init(&shard->lock, NULL);
        shard->steps = new;
        status = status ? status : shard_init(shard);
    }
    if (status)
        steps_free(new);
    else
        *steps = new;
    return status;
}

void steps_free(struct steps *steps)
{
    if (!steps)
        return;
    EACH_STEP (step, steps)
        steps_clean_up(steps, step->id);
    for (struct step_shard *shard = steps->shards; shard < steps->shards + SHARD_COUNT; shard++) {
        recent_done(&shard->cleaned);
        recent_done(&shard->refused);
        pthread_mutex_destroy(&shard->lock);
    }
    pthread_mutex_destroy(&steps->sweep_lock);
    mem_free(steps);
}

struct step_shard *steps_lock(struct steps *steps, int64_t id)
{
    struct step_shard *shard = &steps->shards[shard_of((uint64_t)id)];

    pthread_mutex_lock(&shard->lock);
    return shard;
}

void steps_lock_all(struct steps *steps)
{
    for (size_t i = 0; i < SHARD_COUNT; i++)
        pthread_mutex_lock(&steps->shards[i].lock);
}

void steps_unlock_all(struct steps *steps)
{
    for (size_t i = 0; i < SHARD_COUNT; i++)
        pthread_mutex_unlock(&steps->shards[i].lock);
}

static void step_destroy(void *self)
{
    struct step *step = self;

    cancellation_done(&step->cancellation);
    pthread_mutex_destroy(&step->blocked_lock);
    bulk_free(step, sizeof *step);
}

static struct step *find(struct step_shard *shard, int64_t id)
{
    return MAP_FIND(&shard->table, &id, sizeof id, struct step, entry);
}

static struct status *add(struct step_shard *shard, int64_t id, struct step **step)
{
    void *block;

    if (shard->steps->count >= STEPS_MAX)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "%d steps have not been cleaned up",
                          STEPS_MAX);
    TRY(bulk_alloc(sizeof **step, &block));

    struct step *new = block;
    *new = (struct step){
        .shard = shard, .id = id, .abort.cancelled = step_abort, .last_active = clock_now()};
    object_init(&new->object, step_destroy);
    cancellation_init(&new->cancellation);
    pthread_mutex_init(&new->blocked_lock, NULL);
    list_init(&new->blocked);
    list_init(&new->pulls);

    struct status *status = map_insert(&shard->table, &new->entry, &new->id, sizeof id);
    if (status) {
        object_unref(new);
        return status;
    }
    shard->steps->count++;
    *step = new;
    return cancellation_add(&new->cancellation, &new->abort);
}

/* The table's reference is the caller's afterwards. */
static void take_out(struct step *step)
{
    map_remove(&step->shard->table, &step->entry);
    step->shard->steps->count--;
}

/* A client that saw one call of a step refused takes the whole step for not done, so none of it
 * may run later, whatever order the calls arrive in and even after a resume. */
static struct status *check_not_refused(struct step_shard *shard, int64_t id)
{
    if (shard->steps->is_draining && recent_add(&shard->refused, (uint64_t)id))
        shard->stats.refused++;
    return shard->stats.refused && recent_has(&shard->refused, (uint64_t)id) ? &draining : NULL;
}

struct status *shard_find_for_peer(struct step_shard *shard, int64_t id, struct step **step)
{
    if ((*step = find(shard, id)))
        return NULL;
    if (recent_has(&shard->cleaned, (uint64_t)id))
        return &cleaned_up;
    TRY(check_not_refused(shard, id));
    return add(shard, id, step);
}

static struct status *enter(struct step_shard *shard, int64_t id, uint64_t connection,
                            struct step **step)
{
    struct step *found = find(shard, id);

    if (!found || !found->has_begun) {
        TRY(check_not_refused(shard, id));
        if (!found)
            TRY(add(shard, id, &found));
        found->has_begun = true;
        shard->stats.begun++;
    }
    found->calls++;
    found->connection = connection;
    *step = object_ref(found);
    return NULL;
}

struct status *steps_enter(struct steps *steps, int64_t id, uint64_t connection, struct step **step)
{
    struct step_shard *shard = steps_lock(steps, id);
    struct status *status = enter(shard, id, connection, step);

    pthread_mutex_unlock(&shard->lock);
    return status;
}

void step_leave(struct step *step)
{
    pthread_mutex_lock(&step->shard->lock);
    step->calls--;
    step->last_active = clock_now();
    pthread_mutex_unlock(&step->shard->lock);
}

struct status *steps_open_lasting(struct steps *steps, int64_t id, struct step **step)
{
    struct step_shard *shard = steps_lock(steps, id);
    struct step *found = find(shard, id);
    struct status *status = found ? NULL : add(shard, id, &found);

    if (!status) {
        found->has_begun = found->is_lasting = true;
        *step = object_ref(found);
    }
    pthread_mutex_unlock(&shard->lock);
    return status;
}

void steps_clean_up(struct steps *steps, int64_t id)
{
    struct step_shard *shard = steps_lock(steps, id);
    struct step *step = find(shard, id);

    if (step)
        take_out(step);
    recent_add(&shard->cleaned, (uint64_t)id);
    pthread_mutex_unlock(&shard->lock);

    if (step)
        cancellation_cancel(&step->cancellation, &cleaned_up);
    object_unref(step);
}

void steps_abort(struct steps *steps, int64_t id, struct status *reason)
{
    struct step_shard *shard = steps_lock(steps, id);
    struct step *found = find(shard, id);
    struct step *step = found && !found->is_lasting ? object_ref(found) : NULL;

    pthread_mutex_unlock(&shard->lock);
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
    pthread_mutex_lock(&step->shard->lock);
    bool is_first = !step->is_partial;
    step->is_partial = true;
    pthread_mutex_unlock(&step->shard->lock);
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

    steps_lock_all(steps);
    EACH_STEP (step, steps)
        count += is_in_flight(step, now);
    steps_unlock_all(steps);
    return count;
}

static bool ask(struct steps *steps, int64_t id, bool (*question)(const struct step *step))
{
    struct step_shard *shard = steps_lock(steps, id);
    const struct step *step = find(shard, id);
    bool answer = step && question(step);

    pthread_mutex_unlock(&shard->lock);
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

    steps_lock_all(steps);
    EACH_STEP (step, steps) {
        bool is_under_way =
            is_in_flight(step, now) || step->waiting ||
            (is_expected(step) && (step->is_lasting || is_open(context, step->connection)));

        if (is_under_way && count < most)
            ids[count] = step->id;
        count += is_under_way;
    }
    steps_unlock_all(steps);
    return count;
}

/* Aborts the steps that `choose` picks. It is called with the locks held, and may forget the step.
 * Steps are linked through `doomed`, so only one sweep runs at a time. */
static void abort_chosen(struct steps *steps, struct status *reason,
                         bool (*choose)(struct step *step, void *context), void *context)
{
    struct step *doomed = NULL;

    pthread_mutex_lock(&steps->sweep_lock);
    steps_lock_all(steps);
    EACH_STEP (step, steps) {
        object_ref(step);
        if (choose(step, context)) {
            step->doomed = doomed;
            doomed = step;
        } else {
            object_unref(step);
        }
    }
    steps_unlock_all(steps);

    for (struct step *next; doomed; doomed = next) {
        next = doomed->doomed;
        cancellation_cancel(&doomed->cancellation, reason);
        object_unref(doomed);
    }
    pthread_mutex_unlock(&steps->sweep_lock);
}

static bool refuse_if_not_begun(struct step *step, UNUSED void *context)
{
    if (step->has_begun || !check_not_refused(step->shard, step->id))
        return false;
    take_out(step);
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
    struct step_stats sum = {0};

    steps_lock_all(steps);
    for (struct step_shard *shard = steps->shards; shard < steps->shards + SHARD_COUNT; shard++) {
        sum.begun += shard->stats.begun;
        sum.refused += shard->stats.refused;
        sum.expired += shard->stats.expired;
        sum.receives_waiting += shard->stats.receives_waiting;
    }
    sum.known = steps->count;
    steps_unlock_all(steps);
    return sum;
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
        recent_add(&step->shard->cleaned, (uint64_t)step->id);
    step->shard->stats.expired++;
    take_out(step);
    object_unref(step);
    return true;
}

void steps_expire(struct steps *steps, const struct step_expiry *expiry, struct buffer *ids)
{
    abort_chosen(steps, &abandoned, forget_if_abandoned, &(struct sweep){expiry, ids});
}
