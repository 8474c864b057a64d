/* The leader in an image. Calls that wait are not in it: an arrival at a barrier stands, and a task
 * may come again. Every task gets a whole heartbeat timeout to find the new process. */
#include "coordination/leader_state.h"

/* Tasks */

static void save_task(struct image_writer *writer, void *item)
{
    const struct task_record *task = item;

    image_put_number(writer, task->state);
    image_put_status(writer, task->error);
    image_put_number(writer, task->incarnation);
    image_put_number(writer, task->expires > clock_now());
    image_put_number(writer, task->is_recoverable);
    image_put_number(writer, task->has_brought_devices);
    image_put_bytes(writer, buffer_span(&task->devices));
}

struct roll {
    struct leader *leader;
    size_t count;
};

static struct status *load_task(struct image_reader *reader, void *context)
{
    struct roll *roll = context;
    struct leader *leader = roll->leader;

    if (roll->count == leader->task_count)
        return image_malformed("list of coordinated tasks");

    struct task_record *task = &leader->tasks[roll->count++];
    enum task_state state = image_get_below(reader, TASK_FAILED + 1);
    struct status *error = image_get_status(reader);
    if (state < TASK_DISCONNECTED || (state == TASK_FAILED) != (error != NULL))
        return image_malformed("coordinated task");
    task->state = state;
    task->error = object_ref(error);
    task->incarnation = image_get_number(reader);
    if (image_get_number(reader) || state == TASK_CONNECTED)
        task->expires = clock_now() + leader->settings->heartbeat_timeout;
    task->is_recoverable = image_get_number(reader);
    task->has_brought_devices = image_get_number(reader);

    struct span devices = image_get_bytes(reader);
    buffer_append(&task->devices, devices.data, devices.size);
    leader->devices_size += devices.size;
    return buffer_status(&task->devices);
}

/* Barriers */

struct listed_barrier {
    const struct leader *leader;
    const struct barrier *barrier;
};

static void save_barrier(struct image_writer *writer, void *item)
{
    const struct leader *leader = ((struct listed_barrier *)item)->leader;
    const struct barrier *barrier = ((struct listed_barrier *)item)->barrier;
    enum builtin_barrier which = 0;

    while (which < BUILTIN_COUNT && leader->builtin[which] != barrier)
        which++;
    image_put_string(writer, barrier->id);
    image_put_number(writer, which < BUILTIN_COUNT ? which + 1 : 0);
    image_put_number(writer, barrier->counter);
    image_put_number(writer, MIN(MAX(barrier->deadline - clock_now(), 0), NEVER / 4));
    image_put_number(writer, barrier->has_ended);
    image_put_status(writer, barrier->result);
    image_put_bytes(writer, (struct span){(const char *)barrier->attendance, leader->task_count});
}

static struct status *enter_barrier(struct leader *leader, struct barrier *barrier, size_t builtin)
{
    size_t size = strlen(barrier->id);

    if (builtin ? leader->builtin[builtin - 1] != NULL
                : map_find(&leader->barriers, barrier->id, size) != NULL)
        return image_malformed("list of barriers");
    if (!builtin)
        return map_insert(&leader->barriers, &barrier->entry, barrier->id, size);
    leader->builtin[builtin - 1] = barrier;
    leader->is_concluded[builtin - 1] = barrier->has_ended;
    return NULL;
}

static struct status *load_barrier(struct image_reader *reader, void *context)
{
    struct leader *leader = context;
    struct barrier *barrier;

    TRY(barrier_new(leader, image_get_string(reader), &barrier));

    size_t builtin = image_get_below(reader, BUILTIN_COUNT + 1);
    barrier->counter = image_get_number(reader);
    barrier->deadline = clock_now() + (int64_t)image_get_below(reader, NEVER / 2);
    barrier->has_ended = image_get_number(reader);
    barrier->result = object_ref(image_get_status(reader));
    image_get_exactly(reader, barrier->attendance, leader->task_count);
    for (size_t i = 0; i < leader->task_count; i++) {
        barrier->invited += barrier->attendance[i] != NOT_INVITED;
        barrier->missing += barrier->attendance[i] == EXPECTED;
    }
    if (barrier->has_ended) {
        list_remove(&barrier->link);
        list_append(&leader->ended_barriers, &barrier->link);
    }
    return enter_barrier(leader, barrier, builtin);
}

/* Keys */

static void save_key(struct image_writer *writer, void *item)
{
    const struct record *record = item;

    image_put_string(writer, record->key);
    image_attach_bytes(writer, record->value, record);
}

static void put_key(const struct record *record, void *writer)
{
    image_put_item(writer, save_key, record);
}

static struct status *load_key(struct image_reader *reader, void *leader)
{
    const char *key = image_get_string(reader);

    return leader_insert(leader, key, image_get_bytes(reader), true);
}

/* The whole */

void leader_put(struct image_writer *writer, struct leader *leader)
{
    const struct list *barriers[] = {&leader->ended_barriers, &leader->open_barriers};

    leader_lock(leader);
    image_put_number(writer, leader->incarnation);
    image_put_number(writer, leader->has_forgotten_barriers);
    for (size_t i = 0; i < leader->task_count; i++)
        image_put_item(writer, save_task, &leader->tasks[i]);
    image_end_list(writer);
    for (size_t i = 0; i < ARRAY_SIZE(barriers); i++)
        LIST_EACH (barrier, barriers[i], struct barrier, link)
            image_put_item(writer, save_barrier, &(struct listed_barrier){leader, barrier});
    image_end_list(writer);
    store_each(leader, put_key, writer);
    image_end_list(writer);
    image_put_number(writer, leader->devices != NULL);
    image_put_bytes(writer, leader->devices ? leader->devices->value : span_of(""));
    leader_unlock(leader);
}

struct status *leader_get(struct image_reader *reader, struct leader *leader)
{
    char *room;

    leader->incarnation = image_get_number(reader);
    leader->has_forgotten_barriers = image_get_number(reader);
    TRY(image_get_list(reader, load_task, &(struct roll){leader}));
    TRY(image_get_list(reader, load_barrier, leader));
    TRY(image_get_list(reader, load_key, leader));

    bool has_devices = image_get_number(reader);
    struct span devices = image_get_bytes(reader);
    if (!has_devices)
        return NULL;
    TRY(record_new(span_of(""), devices.size, &room, &leader->devices));
    memcpy(room, devices.data, devices.size);
    leader->devices_size = devices.size;
    return NULL;
}

void leader_start(struct leader *leader)
{
    leader_lock(leader);
    for (size_t i = 0; i < leader->task_count; i++)
        if (leader->tasks[i].state == TASK_CONNECTED)
            leader->tasks[i].expires = clock_now() + leader->settings->heartbeat_timeout;
    leader_check_at(leader, clock_now());
    leader_unlock(leader);
}
