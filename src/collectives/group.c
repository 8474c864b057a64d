#include "collectives/group.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/message.h"
#include "proto/cluster.pb-c.h"

#define ATTRIBUTES_MAX (64 * KIB)

struct status *member_decode(struct arena *arena, struct span attributes, struct member *member)
{
    Tensorflow__DeviceAttributes *device;
    struct device_name name;

    if (attributes.size > ATTRIBUTES_MAX)
        return invalid_argument("a device's attributes take %zu bytes, and the limit is %zu",
                                attributes.size, ATTRIBUTES_MAX);
    TRY(message_decode(arena, &tensorflow__device_attributes__descriptor,
                       wire_reader_of(attributes), &device));
    if (!device_name_parse(span_of(device->name), &name) || !name.job.size ||
        name.task == NAME_UNSET || name.id == NAME_UNSET)
        return invalid_argument("a member of a group needs a full device name, not \"%s\"",
                                device->name);

    const char *copy = arena_string(arena, attributes);
    if (!copy)
        return arena_failure(arena);
    *member = (struct member){device->name, name, device->incarnation, {copy, attributes.size}};
    return NULL;
}

static int compare_tasks(const struct member *a, const struct member *b)
{
    return span_compare(device_task(span_of(a->device)), device_task(span_of(b->device)));
}

bool members_share_task(const struct member *a, const struct member *b)
{
    return compare_tasks(a, b) == 0;
}

/* Every stock member works the ranks out for itself: tasks go as text, so task 10 precedes task 2,
 * and a task's devices by number. */
static int by_rank(const void *first, const void *second)
{
    const struct member *a = first, *b = second;
    int order = compare_tasks(a, b);

    return order ? order : (a->name.id > b->name.id) - (a->name.id < b->name.id);
}

static void group_destroy(void *self)
{
    object_unref(((struct group *)self)->arena);
}

static struct status *make_group(struct arena *arena, const char *device_type,
                                 const struct span *attributes, int size, struct group **group)
{
    struct group *new;

    ARENA_TRY(arena, new, 1);
    *new = (struct group){.serial = random_id(),
                          .device_type = arena_string(arena, span_of(device_type)),
                          .size = size,
                          .arena = arena};
    object_init(&new->object, group_destroy);
    if (!new->device_type)
        return arena_failure(arena);
    ARENA_TRY(arena, new->members, (size_t)size);
    for (int i = 0; i < size; i++)
        TRY(member_decode(arena, attributes[i], &new->members[i]));

    qsort(new->members, (size_t)size, sizeof *new->members, by_rank);
    for (int i = 0; i < size; i++)
        new->task_count += i == 0 || !members_share_task(&new->members[i - 1], &new->members[i]);
    *group = new;
    return NULL;
}

struct status *group_new(const char *device_type, const struct span *attributes, int size,
                         struct group **group)
{
    struct arena *arena;

    TRY(arena_new(&arena));
    struct status *status = make_group(arena, device_type, attributes, size, group);
    if (status)
        object_unref(arena);
    return status;
}

int group_rank(const struct group *group, const char *device)
{
    for (int rank = 0; rank < group->size; rank++)
        if (string_equal(group->members[rank].device, device))
            return rank;
    return NO_RANK;
}
