#include "collectives/schedule.h"

#include <stdio.h>
#include <stdlib.h>

/* What TensorFlow aligns the chunks of a reduction to. */
#define CHUNK_ALIGNMENT 64

/* Where it may choose, TensorFlow adds rings until their chunks are no larger than this. */
#define CHUNK_GOAL (4 * MIB)
#define DEFAULT_RINGS_PER_DEVICE 2

struct planner {
    const struct collective *collective;
    const struct group *group;
    int rank;
    struct buffer moves;
    struct schedule *schedule;
};

static void keep(struct planner *planner, int64_t from, int64_t to, int64_t count)
{
    planner->schedule->kept_from = from;
    planner->schedule->kept_to = to;
    planner->schedule->kept_count = count;
}

/* The ranks [first, end) are the devices of one task. */
struct task_range {
    int first, end;
};

static struct task_range task_around(const struct group *group, int rank)
{
    const struct member *members = group->members;
    struct task_range task = {rank, rank + 1};

    while (task.first > 0 && members_share_task(&members[task.first - 1], &members[rank]))
        task.first--;
    while (task.end < group->size && members_share_task(&members[task.end], &members[rank]))
        task.end++;
    return task;
}

/* Rings */

struct ring {
    int size, position;
    int previous, next; /* ranks */
};

/* A subdivision's ring turns each task's devices by its offset, and a negative one reverses them.
 * A task with one device, as ours is, has the same position in every ring. */
static int rank_at(const struct group *group, int32_t offset, int position)
{
    struct task_range task = task_around(group, position);
    int turned = (int)((position - task.first + llabs(offset)) % (task.end - task.first));

    return offset < 0 ? task.end - 1 - turned : task.first + turned;
}

static struct ring ring_of(const struct planner *planner, int32_t offset)
{
    const struct group *group = planner->group;
    int size = group->size, position = planner->rank;

    return (struct ring){size, position, rank_at(group, offset, (position + size - 1) % size),
                         rank_at(group, offset, (position + 1) % size)};
}

struct section {
    int number;
    int64_t offset, count;
};

static void add_ring_move(struct planner *planner, const struct ring *ring, enum move_kind kind,
                          int pass, struct section section)
{
    bool sends = kind == MOVE_SEND || kind == MOVE_FORWARD;
    struct move move = {kind, sends ? ring->next : ring->previous, section.offset, section.count};

    snprintf(move.suffix, sizeof move.suffix, ":%d:%d:%d", pass, section.number,
             sends ? ring->position : (ring->position + ring->size - 1) % ring->size);
    buffer_append(&planner->moves, &move, sizeof move);
}

/* How many hops a chunk has made when it arrives here from the member that it starts at. */
static int hops(const struct ring *ring, int start)
{
    return (ring->position - start + ring->size) % ring->size;
}

/* A chunk goes round once to be summed, and the total goes on round to all but its maker. */
static void reduce_section(struct planner *planner, const struct ring *ring, int start,
                           struct section section)
{
    int made = hops(ring, start), last = ring->size - 1;

    if (made == 0) {
        add_ring_move(planner, ring, MOVE_SEND, 0, section);
    } else {
        add_ring_move(planner, ring, made == last ? MOVE_FINISH : MOVE_MERGE, 0, section);
        add_ring_move(planner, ring, MOVE_FORWARD, made == last, section);
    }
    if (made < last)
        add_ring_move(planner, ring, MOVE_RECEIVE, 1, section);
    if (made < last - 1)
        add_ring_move(planner, ring, MOVE_FORWARD, 1, section);
}

/* TensorFlow goes up to the next boundary even from one that it is on. */
static int64_t section_length(const struct tensor *tensor, int64_t sections)
{
    int64_t unit = CHUNK_ALIGNMENT / (int64_t)dtype_size(tensor->dtype);

    return (DIVIDE_UP(tensor->count, sections) / unit + 1) * unit;
}

static int ring_count(const struct collective *collective, const struct group *group)
{
    int64_t per_device = collective->max_subdivs_per_device;
    size_t share = tensor_bytes(collective->output) / (size_t)group->size;
    int rings = 1;

    if (collective->subdivision_count || per_device == -1)
        return (int)MAX(collective->subdivision_count, 1);
    per_device = per_device > 0 ? MIN(per_device, INT32_MAX) : DEFAULT_RINGS_PER_DEVICE;
    while (share / (size_t)rings > CHUNK_GOAL &&
           rings < per_device * (group->size / group->task_count))
        rings++;
    return rings;
}

/* Offsets that are not given spread over a task's devices, and every other ring is reversed. */
static int32_t ring_offset(const struct planner *planner, int index, int rings)
{
    int stride = planner->group->size / planner->group->task_count / rings;

    if (planner->collective->subdivision_count)
        return planner->collective->subdivisions[index];
    return MAX(stride, 1) * (index % 2 ? -index : index);
}

static void plan_reduce(struct planner *planner)
{
    const struct collective *collective = planner->collective;
    int rings = ring_count(collective, planner->group), size = planner->group->size;
    int64_t total = collective->output->count;
    int64_t length = section_length(collective->output, (int64_t)size * rings);

    for (int i = 0; i < rings; i++) {
        struct ring ring = ring_of(planner, ring_offset(planner, i, rings));

        for (int start = 0; start < size; start++) {
            int number = start * rings + i;
            int64_t offset = number * length;

            if (offset < total)
                reduce_section(planner, &ring, start,
                               (struct section){number, offset, MIN(length, total - offset)});
        }
    }
}

static void plan_gather(struct planner *planner)
{
    struct ring ring = ring_of(planner, 0);
    int64_t length = planner->collective->input->count;

    keep(planner, 0, planner->rank * length, length);
    for (int start = 0; length && start < ring.size; start++) {
        struct section section = {start, start * length, length};
        int made = hops(&ring, start);

        if (made == 0)
            add_ring_move(planner, &ring, MOVE_SEND, 0, (struct section){start, 0, length});
        else
            add_ring_move(planner, &ring, MOVE_RECEIVE, 0, section);
        if (made > 0 && made < ring.size - 1)
            add_ring_move(planner, &ring, MOVE_FORWARD, 0, section);
    }
}

/* Broadcasts run down a binary tree of tasks, and then within each task. */

/* Any source but task 0 is put above the tree, where it feeds tasks 0 and 1; it also feeds the
 * children of its own place. */
static int parent_of(int task, int source)
{
    if (source == 0)
        return (task - 1) / 2;
    return task < 2 ? source : task / 2 - 1;
}

static int task_number(const struct group *group, int rank)
{
    int number = 0;

    for (int i = 1; i <= rank; i++)
        number += !members_share_task(&group->members[i - 1], &group->members[i]);
    return number;
}

/* A task is represented by the source, if it has that, or else by its first device. */
static int delegate_of(const struct group *group, int number, int source_rank)
{
    struct task_range task = task_around(group, 0);

    while (number--)
        task = task_around(group, task.end);
    return task.first <= source_rank && source_rank < task.end ? source_rank : task.first;
}

static void add_tree_move(struct planner *planner, enum move_kind kind, int from, int to,
                          int source_rank)
{
    struct move move = {kind,
                        delegate_of(planner->group, kind == MOVE_RECEIVE ? from : to, source_rank),
                        0, planner->collective->output->count};

    snprintf(move.suffix, sizeof move.suffix, ":0:%d:%d", from, to);
    buffer_append(&planner->moves, &move, sizeof move);
}

static void plan_broadcast(struct planner *planner, int source_rank)
{
    int own = task_number(planner->group, planner->rank);
    int source = task_number(planner->group, source_rank);

    if (own != source)
        add_tree_move(planner, MOVE_RECEIVE, parent_of(own, source), own, source_rank);
    for (int task = 0; task < planner->group->task_count; task++)
        if (task != source && parent_of(task, source) == own)
            add_tree_move(planner, own == source ? MOVE_SEND : MOVE_FORWARD, own, task,
                          source_rank);
}

static void plan_all_to_all(struct planner *planner)
{
    int64_t length = planner->collective->input->count / planner->group->size;
    int rank = planner->rank;

    keep(planner, rank * length, rank * length, length);
    for (int peer = 0; peer < planner->group->size; peer++) {
        struct move moves[] = {{MOVE_SEND, peer, peer * length, length},
                               {MOVE_RECEIVE, peer, peer * length, length}};

        /* TensorFlow puts no separator between the ranks. */
        snprintf(moves[0].suffix, sizeof moves[0].suffix, "%d%d", rank, peer);
        snprintf(moves[1].suffix, sizeof moves[1].suffix, "%d%d", peer, rank);
        if (peer != rank)
            buffer_append(&planner->moves, moves, sizeof moves);
    }
}

struct status *schedule_make(struct arena *arena, const struct collective *collective,
                             const struct group *group, int rank, int source_rank,
                             struct schedule *schedule)
{
    struct planner planner = {collective, group, rank, .schedule = schedule};
    struct task_range own = task_around(group, rank);

    if (own.end - own.first > 1)
        return invalid_argument("group %d has several devices of this task, which has only one",
                                collective->group_key);
    *schedule = (struct schedule){0};
    if (collective->kind == COLLECTIVE_BROADCAST)
        plan_broadcast(&planner, source_rank);
    else if (group->size == 1)
        keep(&planner, 0, 0, collective->input->count);
    else if (collective->kind == COLLECTIVE_REDUCE)
        plan_reduce(&planner);
    else if (collective->kind == COLLECTIVE_GATHER)
        plan_gather(&planner);
    else
        plan_all_to_all(&planner);
    return arena_take_array(arena, &planner.moves, sizeof(struct move), &schedule->moves,
                            &schedule->count);
}
