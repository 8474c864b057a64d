/* The asking side of DeepRec's FuseRecvTensor: all the keys in one call, and all or nothing. */
#include "base/hash.h"
#include "base/memory.h"
#include "transport/fusion/frame.h"
#include "transport/pull.h"

#define SPARE_GROUPS_MAX 64
#define SPARE_CAPACITY_MAX 4096

enum {
    REQUEST_STEP_ID = 1,
    REQUEST_KEY = 2,
    REQUEST_ID = 7
};

/* One call. Afterwards it is kept, with its arrays, for the next. */
struct group {
    struct list link;
    struct pulls *pulls;
    size_t count, capacity;
    struct pull **members;
    struct tensor **tensors;
};

static void group_free(struct group *group)
{
    mem_free(group->members);
    mem_free(group->tensors);
    mem_free(group);
}

void groups_free_spares(struct pulls *pulls)
{
    LIST_EACH (group, &pulls->spare_groups, struct group, link)
        group_free(group);
}

/* An empty group with room for `count`, or NULL. */
static struct group *group_take(struct pulls *pulls, size_t count)
{
    pthread_mutex_lock(&pulls->lock);
    struct group *group = LIST_FIRST(&pulls->spare_groups, struct group, link);
    if (group) {
        list_remove(&group->link);
        pulls->spare_group_count--;
    }
    pthread_mutex_unlock(&pulls->lock);

    if (group && group->capacity >= count)
        return group;
    if (group)
        group_free(group);
    if (!(group = mem_alloc(sizeof *group)))
        return NULL;
    *group = (struct group){.pulls = pulls,
                            .capacity = count,
                            .members = mem_zalloc(count, sizeof(struct pull *)),
                            .tensors = mem_zalloc(count, sizeof(struct tensor *))};
    if (group->members && group->tensors)
        return group;
    group_free(group);
    return NULL;
}

static void group_give_back(struct group *group)
{
    struct pulls *pulls = group->pulls;

    group->count = 0;
    pthread_mutex_lock(&pulls->lock);
    bool is_kept =
        pulls->spare_group_count < SPARE_GROUPS_MAX && group->capacity <= SPARE_CAPACITY_MAX;
    if (is_kept) {
        list_append(&pulls->spare_groups, &group->link);
        pulls->spare_group_count++;
    }
    pthread_mutex_unlock(&pulls->lock);
    if (!is_kept)
        group_free(group);
}

static void answered(void *context, struct status *status, struct wire_reader reply)
{
    struct group *group = context;
    struct pulls *pulls = object_ref(group->pulls); /* the last receive may end the last call */

    if (status_code(status) == STATUS_UNIMPLEMENTED)
        status =
            status_prefix(status, "FuseRecvTensor at %s: ", group->members[0]->source->address);
    if (!status && !(status = frame_decode(reply, group->tensors, group->count))) {
        pulls->fused.calls++;
        pulls->fused.tensors += group->count;
    }
    for (size_t i = 0; i < group->count; i++)
        pull_finish(group->members[i], object_ref(status), status ? NULL : group->tensors[i]);
    object_unref(status);
    group_give_back(group);
    object_unref(pulls);
}

static size_t expected_size(const struct group *group)
{
    size_t sum = 0;

    for (size_t i = 0; i < group->count; i++) {
        size_t size = receive_expected_size(group->members[i]->receive);

        if (size == RPC_SIZE_UNKNOWN)
            return size;
        sum += size;
    }
    return sum;
}

static void ask(struct group *group)
{
    const struct pull *first = group->members[0];
    struct wire_writer message = {0};

    wire_write_varint_field(&message, REQUEST_STEP_ID, (uint64_t)step_id(first->step));
    for (size_t i = 0; i < group->count; i++)
        wire_write_bytes_field(&message, REQUEST_KEY, group->members[i]->receive->key);
    wire_write_varint_field(&message, REQUEST_ID, random_id());
    peers_send(group->pulls->peers, first->source,
               &(struct rpc_request){.path = WORKER_METHOD("FuseRecvTensor"),
                                     .cancellation = first->receive->cancellation,
                                     .expected_size = expected_size(group),
                                     .done = answered,
                                     .context = group},
               &message);
}

/* Consumes `status`. */
static void refuse(struct receive *const *receives, size_t count, struct status *status)
{
    for (size_t i = 0; i < count; i++)
        receives[i]->done(receives[i], object_ref(status), NULL);
    object_unref(status);
}

void pulls_receive_group(struct pulls *pulls, const struct cluster_task *source, struct step *step,
                         struct receive *const *receives, size_t count)
{
    struct group *group = group_take(pulls, count);

    if (!group) {
        refuse(receives, count, status_no_memory());
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct status *status = pull_new(pulls, source, step, receives[i], &group->members[i]);

        if (status) {
            answered(group, object_ref(status), (struct wire_reader){0});
            refuse(receives + i, count - i, status);
            return;
        }
        group->count++;
    }
    ask(group);
}
