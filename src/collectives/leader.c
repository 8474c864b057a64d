#include "collectives/leader.h"

#include "base/memory.h"
#include "collectives/collectives.h"
#include "collectives/leader_state.h"

/* Beyond these, what was asked about longest ago is forgotten. */
#define GROUPS_MAX 10000
#define INSTANCES_MAX 100000

#define WAITING_MAX 100000

struct status *group_leader_new(struct group_leader **leader)
{
    struct group_leader *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    pthread_mutex_init(&new->lock, NULL);
    catalog_init(&new->groups, GROUPS_MAX);
    catalog_init(&new->instances, INSTANCES_MAX);
    list_init(&new->for_group);
    list_init(&new->for_source);
    *leader = new;
    return NULL;
}

void group_leader_free(struct group_leader *leader)
{
    if (!leader)
        return;
    catalog_done(&leader->groups);
    catalog_done(&leader->instances);
    pthread_mutex_destroy(&leader->lock);
    mem_free(leader);
}

/* Waiting and answering. Questions are settled under the lock, into a list that is answered after.
 */

static struct status *enqueue(struct group_leader *leader, struct list *queue,
                              struct question *question)
{
    if (leader->waiting_count >= WAITING_MAX)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "%d calls wait for the collective leader",
                          WAITING_MAX);
    leader->waiting_count++;
    question->queue = queue;
    question->since = clock_now();
    list_append(queue, &question->link);
    return NULL;
}

/* Borrows `refusal`, which is NULL for success. */
static void settle(struct group_leader *leader, struct question *question, struct status *refusal,
                   struct list *settled)
{
    if (question->queue) {
        list_remove(&question->link);
        question->queue = NULL;
        leader->waiting_count--;
    }
    question->refusal = object_ref(refusal);
    list_append(settled, &question->link);
}

static void unlock_and_answer(struct group_leader *leader, struct list *settled)
{
    pthread_mutex_unlock(&leader->lock);
    LIST_EACH (question, settled, struct question, link)
        question->answered(question, question->refusal);
}

typedef struct status *consider_fn(struct group_leader *leader, struct question *question,
                                   struct list *settled);

/* `consider` settles or enqueues the question, or else returns its refusal. */
static void ask(struct group_leader *leader, struct question *question, consider_fn *consider)
{
    struct list settled = LIST_INIT(settled);

    pthread_mutex_lock(&leader->lock);
    struct status *refusal =
        leader->stopped ? leader->stopped : consider(leader, question, &settled);
    if (refusal)
        settle(leader, question, refusal, &settled);
    unlock_and_answer(leader, &settled);
    object_unref(refusal);
}

/* Groups */

/* Borrows `group` and `refusal`, of which one is NULL. */
static void settle_group(struct group_leader *leader, int32_t key, struct group *group,
                         struct status *refusal, struct list *settled)
{
    LIST_EACH (waiting, &leader->for_group, struct question, link) {
        if (waiting->group_key == key) {
            waiting->group = object_ref(group);
            settle(leader, waiting, refusal, settled);
        }
    }
}

static struct status *check_fits(const struct question *question, int size, const char *device_type)
{
    if (question->group_size == size && string_equal(question->device_type, device_type))
        return NULL;
    return status_new(STATUS_INTERNAL, "%s takes group %d for %d %s devices, but it is for %d %s",
                      question->member.device, question->group_key, question->group_size,
                      question->device_type, size, device_type);
}

/* Makes and keeps the group that `question` is about. Empties `attributes`, an array of spans. */
static struct status *record_group(struct group_leader *leader, const struct question *question,
                                   struct buffer *attributes, struct group **group)
{
    struct status *status = buffer_status(attributes);
    struct group *new = NULL;

    if (!status)
        status = group_new(question->device_type, (const struct span *)(void *)attributes->data,
                           question->group_size, &new);
    buffer_done(attributes);
    if (status || (status = catalog_put(&leader->groups, KEY_OF(question->group_key), new)))
        object_unref(new);
    else
        *group = new;
    return status;
}

static struct status *rejoin(struct group_leader *leader, struct group *group,
                             struct question *question)
{
    const struct member *member = &question->member;
    int rank = group_rank(group, member->device);
    struct buffer attributes = {0};

    TRY(check_fits(question, group->size, group->device_type));
    if (rank == NO_RANK)
        return status_new(STATUS_INTERNAL, "%s cannot join group %d, which is already full",
                          member->device, question->group_key);
    if (group->members[rank].incarnation == member->incarnation) {
        question->group = object_ref(group);
        return NULL;
    }
    for (int i = 0; i < group->size; i++)
        buffer_append(&attributes, i == rank ? &member->attributes : &group->members[i].attributes,
                      sizeof(struct span));
    return record_group(leader, question, &attributes, &question->group);
}

static void form(struct group_leader *leader, const struct question *last, struct list *settled)
{
    struct buffer attributes = {0};
    struct group *group = NULL;

    LIST_EACH (waiting, &leader->for_group, struct question, link)
        if (waiting->group_key == last->group_key && !waiting->is_repeat)
            buffer_append(&attributes, &waiting->member.attributes, sizeof(struct span));

    struct status *refusal = record_group(leader, last, &attributes, &group);
    settle_group(leader, last->group_key, group, refusal, settled);
    object_unref(group);
    object_unref(refusal);
}

static struct status *join(struct group_leader *leader, struct question *question,
                           struct list *settled)
{
    struct question *earlier = NULL;
    int others = 0;

    LIST_EACH (waiting, &leader->for_group, struct question, link) {
        if (waiting->group_key != question->group_key || waiting->is_repeat)
            continue;
        struct status *refusal = check_fits(question, waiting->group_size, waiting->device_type);
        if (refusal) {
            settle_group(leader, question->group_key, NULL, refusal, settled);
            return refusal;
        }
        if (string_equal(waiting->member.device, question->member.device))
            earlier = waiting;
        else
            others++;
    }
    TRY(enqueue(leader, &leader->for_group, question));
    question->is_repeat = false;
    if (earlier)
        earlier->is_repeat = true;
    if (others + 1 == question->group_size)
        form(leader, question, settled);
    return NULL;
}

static struct status *consider_group(struct group_leader *leader, struct question *question,
                                     struct list *settled)
{
    if (question->group_size < 1 || question->group_size > COLLECTIVE_GROUP_MAX)
        return invalid_argument("a group has 1 to %d members, not %d", COLLECTIVE_GROUP_MAX,
                                question->group_size);

    struct group *group = catalog_get(&leader->groups, KEY_OF(question->group_key));
    if (!group)
        return join(leader, question, settled);

    struct status *refusal = rejoin(leader, group, question);
    if (!refusal)
        settle(leader, question, NULL, settled);
    object_unref(group);
    return refusal;
}

void group_leader_complete_group(struct group_leader *leader, struct question *question)
{
    ask(leader, question, consider_group);
}

static void leave_group(struct group_leader *leader, const struct question *gone,
                        struct list *settled)
{
    LIST_EACH (waiting, &leader->for_group, struct question, link) {
        if (waiting->group_key == gone->group_key &&
            string_equal(waiting->member.device, gone->member.device)) {
            waiting->is_repeat = false;
            return;
        }
    }

    struct status *refusal = status_new(STATUS_CANCELLED, "%s left group %d before it was full",
                                        gone->member.device, gone->group_key);
    settle_group(leader, gone->group_key, NULL, refusal, settled);
    object_unref(refusal);
}

/* Instances */

static bool same_instance(const struct question *a, const struct question *b)
{
    return a->group_key == b->group_key && a->instance_key == b->instance_key &&
           a->step_id == b->step_id;
}

static void settle_instance(struct group_leader *leader, const struct question *about,
                            int source_rank, struct status *refusal, struct list *settled)
{
    LIST_EACH (waiting, &leader->for_source, struct question, link) {
        if (same_instance(waiting, about)) {
            waiting->source_rank = source_rank;
            settle(leader, waiting, refusal, settled);
        }
    }
}

static void instance_destroy(void *self)
{
    bulk_free(self, sizeof(struct instance));
}

struct status *instance_find(struct group_leader *leader, const struct question *question,
                             struct instance **instance)
{
    struct instance_key key = {question->step_id, question->group_key, question->instance_key};
    void *block;

    if ((*instance = catalog_get(&leader->instances, KEY_OF(key))))
        return NULL;
    TRY(bulk_alloc(sizeof **instance, &block));
    struct instance *new = block;
    *new = (struct instance){.terms = question->terms, .source_rank = NO_RANK};
    object_init(&new->object, instance_destroy);

    struct status *status = catalog_put(&leader->instances, KEY_OF(key), new);
    if (status)
        object_unref(new);
    else
        *instance = new;
    return status;
}

static struct status *check_terms(const struct question *question, const struct terms *agreed)
{
    const struct terms *given = &question->terms;

    if (given->kind != agreed->kind || given->dtype != agreed->dtype)
        return status_new(STATUS_INTERNAL,
                          "%s gives collective instance %d type %d and data_type %d, but another "
                          "member gave type %d and data_type %d",
                          question->member.device, question->instance_key, given->kind,
                          given->dtype, agreed->kind, agreed->dtype);
    if (!shape_equal(&given->shape, &agreed->shape))
        return invalid_argument(
            "Shape mismatch in the collective instance %d: %s has %s, but another member had %s",
            question->instance_key, question->member.device, SHAPE_STRING(&given->shape),
            SHAPE_STRING(&agreed->shape));
    return NULL;
}

/* Fails if this would be the last member to wait for a source. */
static struct status *wait_for_source(struct group_leader *leader, const struct group *group,
                                      struct question *question)
{
    struct question *earlier = NULL;
    int others = 0;

    LIST_EACH (waiting, &leader->for_source, struct question, link) {
        if (!same_instance(waiting, question) || waiting->is_repeat)
            continue;
        if (string_equal(waiting->member.device, question->member.device))
            earlier = waiting;
        else
            others++;
    }
    if (others + 1 >= group->size)
        return status_new(STATUS_INTERNAL, "no member of group %d is the source of broadcast %d",
                          question->group_key, question->instance_key);
    question->is_repeat = earlier != NULL;
    return enqueue(leader, &leader->for_source, question);
}

static struct status *agree(struct group_leader *leader, const struct group *group,
                            struct instance *instance, struct question *question,
                            struct list *settled)
{
    int rank = group_rank(group, question->member.device);

    TRY(check_terms(question, &instance->terms));
    if (instance->terms.kind == COLLECTIVE_BROADCAST) {
        if (instance->source_rank == NO_RANK && !question->is_source)
            return wait_for_source(leader, group, question);
        if (instance->source_rank == NO_RANK) {
            instance->source_rank = rank;
            settle_instance(leader, question, rank, NULL, settled);
        }
        if (question->is_source != (instance->source_rank == rank))
            return status_new(STATUS_INTERNAL,
                              "%s disagrees that the source of broadcast %d is "
                              "rank %d",
                              question->member.device, question->instance_key,
                              instance->source_rank);
    }
    question->source_rank = instance->source_rank;
    settle(leader, question, NULL, settled);
    return NULL;
}

static struct status *consider_instance(struct group_leader *leader, struct question *question,
                                        struct list *settled)
{
    struct group *group = catalog_get(&leader->groups, KEY_OF(question->group_key));
    struct instance *instance = NULL;
    struct status *refusal;

    if (!group)
        return failed_precondition("the leader does not know group %d: it has probably restarted",
                                   question->group_key);
    if (group_rank(group, question->member.device) == NO_RANK)
        refusal =
            invalid_argument("%s is not in group %d", question->member.device, question->group_key);
    else if ((refusal = instance_find(leader, question, &instance)) ||
             (refusal = agree(leader, group, instance, question, settled)))
        settle_instance(leader, question, NO_RANK, refusal, settled);
    object_unref(instance);
    object_unref(group);
    return refusal;
}

void group_leader_complete_instance(struct group_leader *leader, struct question *question)
{
    ask(leader, question, consider_instance);
}

/* Both */

void group_leader_withdraw(struct group_leader *leader, struct question *question,
                           struct status *reason)
{
    struct list settled = LIST_INIT(settled);

    pthread_mutex_lock(&leader->lock);
    struct list *queue = question->queue;
    if (queue)
        settle(leader, question, reason, &settled);
    if (queue == &leader->for_group && !question->is_repeat)
        leave_group(leader, question, &settled);
    unlock_and_answer(leader, &settled);
}

void group_leader_stop(struct group_leader *leader, struct status *reason)
{
    struct list settled = LIST_INIT(settled);

    pthread_mutex_lock(&leader->lock);
    leader->stopped = reason;
    LIST_EACH (question, &leader->for_group, struct question, link)
        settle(leader, question, reason, &settled);
    LIST_EACH (question, &leader->for_source, struct question, link)
        settle(leader, question, reason, &settled);
    unlock_and_answer(leader, &settled);
}

static void list_wait(const struct question *question, const char *what, struct arena *arena,
                      struct buffer *waits)
{
    waits_add(
        waits, arena,
        (struct wait){.kind = WAIT_FOR_GROUP,
                      .tensor = what,
                      .task = arena_string(arena, device_task(span_of(question->member.device))),
                      .duration = clock_now() - question->since});
}

void group_leader_list_waits(struct group_leader *leader, struct arena *arena, struct buffer *waits)
{
    pthread_mutex_lock(&leader->lock);
    LIST_EACH (question, &leader->for_group, struct question, link)
        list_wait(question,
                  arena_printf(arena, "all %d members of group %d", question->group_size,
                               question->group_key),
                  arena, waits);
    LIST_EACH (question, &leader->for_source, struct question, link)
        list_wait(question,
                  arena_printf(arena, "the source of broadcast %d in group %d",
                               question->instance_key, question->group_key),
                  arena, waits);
    pthread_mutex_unlock(&leader->lock);
}
