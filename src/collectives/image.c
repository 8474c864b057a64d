/* Collectives in an image: what this task has told others as their leader, and its step ids. What
 * other leaders have told it, it asks them again. */
#include "collectives/internal.h"
#include "collectives/leader_state.h"

static void save_group(struct image_writer *writer, void *item)
{
    const struct catalog_entry *entry = item;
    const struct group *group = entry->object;
    int32_t key;

    memcpy(&key, entry->key.data, sizeof key);
    image_put_number(writer, key);
    image_put_string(writer, group->device_type);
    image_put_number(writer, group->size);
    for (int i = 0; i < group->size; i++)
        image_put_bytes(writer, group->members[i].attributes);
}

static struct status *load_group(struct image_reader *reader, void *leader)
{
    struct arena *scratch = image_reader_scope(reader)->arena;
    int32_t key = (int32_t)image_get_number(reader);
    const char *device_type = image_get_string(reader);
    size_t size = image_get_below(reader, COLLECTIVE_GROUP_MAX + 1);
    struct span *attributes;
    struct group *group;

    if (!size)
        return image_malformed("group");
    ARENA_TRY(scratch, attributes, size);
    for (size_t i = 0; i < size; i++)
        attributes[i] = image_get_bytes(reader);
    TRY(group_new(device_type, attributes, (int)size, &group));
    TRY(arena_adopt(scratch, group));
    return catalog_put(&((struct group_leader *)leader)->groups, KEY_OF(key), group);
}

static void save_instance(struct image_writer *writer, void *item)
{
    const struct catalog_entry *entry = item;
    const struct instance *instance = entry->object;
    struct instance_key key;

    memcpy(&key, entry->key.data, sizeof key);
    image_put_number(writer, key.step_id);
    image_put_number(writer, key.group);
    image_put_number(writer, key.instance);
    image_put_number(writer, instance->terms.kind);
    image_put_number(writer, instance->terms.dtype);
    image_put_shape(writer, &instance->terms.shape);
    image_put_number(writer, instance->source_rank - NO_RANK);
}

static struct status *load_instance(struct image_reader *reader, void *leader)
{
    struct question question = {.step_id = (int64_t)image_get_number(reader)};
    struct instance *instance;

    question.group_key = (int32_t)image_get_number(reader);
    question.instance_key = (int32_t)image_get_number(reader);
    question.terms.kind = (int32_t)image_get_number(reader);
    question.terms.dtype = (int32_t)image_get_number(reader);
    question.terms.shape = image_get_shape(reader);
    TRY(instance_find(leader, &question, &instance));
    instance->source_rank = (int)image_get_below(reader, COLLECTIVE_GROUP_MAX + 1) + NO_RANK;
    object_unref(instance);
    return NULL;
}

void collectives_save(void *self, struct image_writer *writer)
{
    struct group_leader *leader = ((struct collectives *)self)->leader;

    pthread_mutex_lock(&leader->lock);
    image_put_catalog(writer, &leader->groups, save_group);
    image_put_catalog(writer, &leader->instances, save_instance);
    if (leader->waiting_count)
        image_note_gap(writer, status_new(STATUS_UNAVAILABLE,
                                          "%zu members of collectives wait for the others",
                                          leader->waiting_count));
    pthread_mutex_unlock(&leader->lock);
    sequences_put(writer, self);
}

struct status *collectives_load(void *self, struct image_reader *reader)
{
    struct group_leader *leader = ((struct collectives *)self)->leader;

    TRY(image_get_list(reader, load_group, leader));
    TRY(image_get_list(reader, load_instance, leader));
    return sequences_get(reader, self);
}
