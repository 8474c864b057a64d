#include "exec/frames.h"

#include "base/hash.h"

#define MAX_PARALLEL_ITERATIONS 10000
#define MAX_SLOTS (UINT32_MAX / 2)

struct loop {
    struct map_entry entry;
    struct loop_key {
        const struct plan_frame *parent;
        uint64_t name_hash;
    } key;
    struct plan_frame *frame;
};

struct layout {
    struct plan *plan;
    struct plan_node *nodes;
    struct arena *scratch;
    struct map loops;
    struct plan_frame **frames; /* of each node */
    uint32_t *waiting;          /* each node's edges that have not been followed yet */
    uint32_t *order;            /* the nodes that have been reached */
    size_t reached;
};

static struct status *enter(struct layout *layout, struct plan_node *node,
                            struct plan_frame *parent)
{
    struct attrs attrs = node->node->attrs;
    struct span name = span_of_bytes(attrs_find(attrs, "frame_name")->s);
    struct loop_key key = {parent, hash_bytes(name.data, name.size, HASH_TENSORFLOW_SEED)};
    struct loop *loop = MAP_FIND(&layout->loops, &key, sizeof key, struct loop, entry);

    if (!loop) {
        int64_t parallel = attrs_find(attrs, "parallel_iterations")->i;

        ARENA_TRY(layout->scratch, loop, 1);
        ARENA_TRY(layout->plan->arena, loop->frame, 1);
        loop->key = key;
        loop->frame->parent = parent;
        loop->frame->position = parent->loop_count++;
        loop->frame->name_hash = key.name_hash;
        loop->frame->parallel_iterations = MAX(1, MIN(parallel, MAX_PARALLEL_ITERATIONS));
        TRY(map_insert(&layout->loops, &loop->entry, &loop->key, sizeof key));
    }
    loop->frame->enter_count++;
    node->entered = loop->frame;
    node->is_constant = attrs_find(attrs, "is_constant")->b;
    return NULL;
}

static struct status *take_place(struct layout *layout, struct plan_node *node,
                                 struct plan_frame *frame)
{
    bool belongs_in_loop = node->role == NODE_EXIT || node->role == NODE_NEXT_ITERATION;
    bool belongs_outside = node->role == NODE_ARGUMENT || node->role == NODE_RESULT;

    if (frame->parent ? belongs_outside : belongs_in_loop)
        return invalid_argument("%s cannot be %s a loop", node->node->op,
                                frame->parent ? "inside" : "outside");
    if (frame->slot_count > MAX_SLOTS)
        return invalid_argument("the graph has too many edges");
    node->index = frame->node_count++;
    node->first_slot = frame->slot_count;
    frame->slot_count += node->input_count + node->output_count;
    if (node->role == NODE_EXIT)
        node->position = frame->exit_count++;
    return node->role == NODE_ENTER ? enter(layout, node, frame) : NULL;
}

static struct status *visit(struct layout *layout, uint32_t index)
{
    struct plan_node *node = &layout->nodes[index];
    struct plan_frame *frame = layout->frames[index];

    TRY(take_place(layout, node, frame));
    if (node->role == NODE_ENTER)
        frame = node->entered;
    if (node->role == NODE_EXIT)
        frame = (struct plan_frame *)frame->parent;

    for (size_t i = 0; i < node->edge_count; i++) {
        uint32_t target = (uint32_t)(node->edges[i].target - layout->nodes);

        if (layout->frames[target] && layout->frames[target] != frame)
            return invalid_argument("'%s' has inputs from different loops",
                                    layout->nodes[target].node->name);
        layout->frames[target] = frame;
        if (node->role != NODE_NEXT_ITERATION || layout->nodes[target].role != NODE_MERGE)
            if (--layout->waiting[target] == 0)
                layout->order[layout->reached++] = target;
    }
    return NULL;
}

/* In topological order, but for the edges that lead back to a loop's merges. */
static struct status *visit_all(struct layout *layout, size_t count)
{
    for (struct plan_node *node = layout->nodes; node < layout->nodes + count; node++)
        for (size_t i = 0; i < node->edge_count; i++)
            if (node->role != NODE_NEXT_ITERATION || node->edges[i].target->role != NODE_MERGE)
                layout->waiting[node->edges[i].target - layout->nodes]++;
    for (uint32_t i = 0; i < count; i++) {
        if (!layout->waiting[i]) {
            layout->frames[i] = &layout->plan->root;
            layout->order[layout->reached++] = i;
        }
    }
    for (size_t i = 0; i < layout->reached; i++)
        TRY(status_at_node(visit(layout, layout->order[i]),
                           layout->nodes[layout->order[i]].node->name));
    for (size_t i = 0; i < count; i++)
        if (layout->waiting[i])
            return invalid_argument("'%s' is in or after a cycle that is not a loop",
                                    layout->nodes[i].node->name);
    return NULL;
}

static struct status *lay_out(struct layout *layout)
{
    size_t count = layout->plan->graph.node_count;

    ARENA_TRY(layout->scratch, layout->frames, count);
    ARENA_TRY(layout->scratch, layout->waiting, count);
    ARENA_TRY(layout->scratch, layout->order, count);
    TRY(visit_all(layout, count));

    for (size_t i = 0; i < count; i++) {
        struct plan_node *node = &layout->nodes[i];
        struct plan_frame *frame = layout->frames[i];

        if (!frame->nodes) {
            ARENA_TRY(layout->plan->arena, frame->nodes, frame->node_count);
            ARENA_TRY(layout->plan->arena, frame->exits, frame->exit_count);
        }
        frame->nodes[node->index] = node;
        if (node->role == NODE_EXIT)
            frame->exits[node->position] = node;
    }
    return NULL;
}

struct status *frames_lay_out(struct plan *plan, struct plan_node *nodes)
{
    struct layout layout = {.plan = plan, .nodes = nodes};

    plan->root.parallel_iterations = 1;
    TRY(arena_new(&layout.scratch));
    struct status *status = lay_out(&layout);
    map_clear(&layout.loops);
    object_unref(layout.scratch);
    return status;
}
