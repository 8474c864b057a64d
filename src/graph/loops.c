#include "graph/loops.h"

#include "base/hash.h"
#include "graph/editor.h"

struct known_loop {
    struct map_entry entry;
    uint64_t key[2]; /* its parent and its name */
    struct graph_loop loop;
};

/* A depth-first walk against the edges, without recursion. */
struct walk {
    struct arena *arena;
    const struct graph *graph;
    struct map known;
    struct graph_loop **inside, **outside; /* where each node takes its inputs, and its outputs */
    size_t *followed;                      /* how many of each node's edges */
    enum {
        UNSEEN,
        OPEN,
        CLOSED
    } * states;
    uint32_t *path;
};

static bool is_back_edge(const struct node *from, const struct node *to)
{
    return from->role == NODE_NEXT_ITERATION && to->role == NODE_MERGE;
}

static struct status *find_entered(struct walk *walk, uint32_t enter)
{
    ProtobufCBinaryData name = attrs_find(walk->graph->nodes[enter].attrs, "frame_name")->s;
    uint64_t key[2] = {(uintptr_t)walk->inside[enter],
                       hash_bytes(name.data, name.len, HASH_TENSORFLOW_SEED)};
    struct known_loop *known = MAP_FIND(&walk->known, key, sizeof key, struct known_loop, entry);

    if (!known) {
        ARENA_TRY(walk->arena, known, 1);
        memcpy(known->key, key, sizeof key);
        known->loop = (struct graph_loop){walk->inside[enter], enter, NO_NODE};
        TRY(map_insert(&walk->known, &known->entry, known->key, sizeof key));
    }
    walk->outside[enter] = &known->loop;
    return NULL;
}

/* Once all that feeds the node is closed. */
static struct status *close_node(struct walk *walk, uint32_t index)
{
    const struct node *nodes = walk->graph->nodes, *node = &nodes[index];

    for (size_t edge = 0; edge < node_edge_count(node); edge++)
        if (!is_back_edge(&nodes[node_predecessor(node, edge)], node))
            walk->inside[index] = walk->outside[node_predecessor(node, edge)];

    struct graph_loop *loop = walk->outside[index] = walk->inside[index];
    walk->states[index] = CLOSED;
    if (node->role == NODE_ENTER)
        return find_entered(walk, index);
    if (!loop && (node->role == NODE_EXIT || node->role == NODE_NEXT_ITERATION))
        return invalid_argument("'%s' is outside any loop", node->name);
    if (node->role == NODE_EXIT)
        walk->outside[index] = (struct graph_loop *)loop->parent;
    if (loop && string_equal(node->op, "LoopCond"))
        loop->condition = index;
    return NULL;
}

static struct status *walk_from(struct walk *walk, uint32_t start)
{
    const struct node *nodes = walk->graph->nodes;
    size_t depth = 0;

    walk->path[depth++] = start;
    while (depth) {
        uint32_t index = walk->path[depth - 1];

        walk->states[index] = OPEN;
        if (walk->followed[index] == node_edge_count(&nodes[index])) {
            TRY(close_node(walk, walk->path[--depth]));
            continue;
        }

        uint32_t from = node_predecessor(&nodes[index], walk->followed[index]++);
        if (is_back_edge(&nodes[from], &nodes[index]) || walk->states[from] == CLOSED)
            continue;
        if (walk->states[from] == OPEN)
            return invalid_argument("'%s' is in a cycle that is not a loop", nodes[from].name);
        walk->path[depth++] = from;
    }
    return NULL;
}

static struct status *walk_all(struct walk *walk)
{
    const struct graph *graph = walk->graph;

    ARENA_TRY(walk->arena, walk->inside, graph->node_count);
    ARENA_TRY(walk->arena, walk->outside, graph->node_count);
    ARENA_TRY(walk->arena, walk->followed, graph->node_count);
    ARENA_TRY(walk->arena, walk->states, graph->node_count);
    ARENA_TRY(walk->arena, walk->path, graph->node_count);
    for (uint32_t i = 0; i < graph->node_count; i++)
        if (walk->states[i] == UNSEEN)
            TRY(walk_from(walk, i));
    for (uint32_t i = 0; i < graph->node_count; i++)
        for (size_t edge = 0; edge < node_edge_count(&graph->nodes[i]); edge++)
            if (walk->outside[node_predecessor(&graph->nodes[i], edge)] != walk->inside[i])
                return invalid_argument("'%s' has inputs from different loops",
                                        graph->nodes[i].name);
    return NULL;
}

struct status *graph_find_loops(struct arena *arena, const struct graph *graph,
                                struct graph_loop ***loops)
{
    struct walk walk = {.arena = arena, .graph = graph};
    struct status *status = walk_all(&walk);

    map_clear(&walk.known);
    if (!status)
        *loops = walk.outside;
    return status;
}
