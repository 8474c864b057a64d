#include "graph/chains.h"

struct member {
    const char *op; /* as a link; NULL if the node cannot be one */
    uint32_t uses;
    bool is_inner; /* its one use is as an operand of another link */
};

struct joiner {
    struct arena *arena;
    struct graph *graph;
    struct member *members;
    bool *needed;
    uint32_t *roots; /* a stack of the nodes at which chains end */
    size_t root_count;
};

/* One chain, while its links are gathered. */
struct gathering {
    struct joiner *joiner;
    struct chain chain;
    uint32_t nodes[CHAIN_MAX_LINKS];
    size_t node_count;
    struct endpoint sources[CHAIN_MAX_INPUTS];
    size_t input_count;
};

static const char *link_op(const struct graph *graph, const struct node *node)
{
    static const char *const ops[] = {"Add",   "AddV2", "Sub",     "Mul",    "RealDiv",
                                      "Neg",   "Abs",   "Sign",    "Square", "Sqrt",
                                      "Rsqrt", "Pow",   "Maximum", "Minimum"};
    enum dtype dtype = node->inputs.count ? node->inputs.types[node->inputs.count - 1] : DT_INVALID;

    if (dtype != DT_FLOAT && dtype != DT_DOUBLE)
        return NULL;
    /* A reference is read when its consumer runs, which must not be put off. */
    for (const struct endpoint *source = node->sources; source < node->sources + node->inputs.count;
         source++)
        if (graph->nodes[source->node].outputs.is_reference[source->output])
            return NULL;
    if (string_equal(node->op, "AssignAddVariableOp"))
        return "AddV2";
    if (string_equal(node->op, "AssignSubVariableOp"))
        return "Sub";
    for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
        if (string_equal(node->op, ops[i]))
            return ops[i];
    return NULL;
}

static void find_members(struct joiner *joiner)
{
    const struct graph *graph = joiner->graph;
    struct member *members = joiner->members;

    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];

        members[i].op = link_op(graph, node);
        for (size_t j = 0; j < node->inputs.count; j++)
            members[node->sources[j].node].uses++;
        for (size_t j = 0; j < node->control_count; j++)
            members[node->controls[j]].uses++;
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        for (size_t j = 0; members[i].op && j < graph->nodes[i].inputs.count; j++) {
            struct member *source = &members[graph->nodes[i].sources[j].node];

            source->is_inner = source->op && source->uses == 1;
        }
    }
}

/* Adds a node's link after those that it needs, and returns it as an operand. */
static size_t gather(struct gathering *self, uint32_t index)
{
    struct joiner *joiner = self->joiner;
    const struct node *node = &joiner->graph->nodes[index];
    struct chain_link link = {node->name, joiner->members[index].op};

    self->nodes[self->node_count++] = index;
    for (; link.operand_count < node->inputs.count; link.operand_count++) {
        struct endpoint source = node->sources[link.operand_count];
        bool is_inner = joiner->members[source.node].is_inner;

        if (is_inner && self->node_count < CHAIN_MAX_LINKS) {
            link.operands[link.operand_count] = gather(self, source.node);
            continue;
        }
        if (is_inner)
            joiner->roots[joiner->root_count++] = source.node;
        link.operands[link.operand_count] = self->input_count;
        self->sources[self->input_count++] = source;
    }
    self->chain.links[self->chain.link_count] = link;
    return CHAIN_MAX_INPUTS + self->chain.link_count++;
}

/* The joined node waits for all that its links waited for. */
static struct status *join_controls(const struct gathering *self, struct node *joined)
{
    const struct node *nodes = self->joiner->graph->nodes;
    size_t count = 0;

    for (size_t i = 0; i < self->node_count; i++)
        count += nodes[self->nodes[i]].control_count;
    ARENA_TRY(self->joiner->arena, joined->controls, count);
    for (size_t i = 0; i < self->node_count; i++)
        for (size_t j = 0; j < nodes[self->nodes[i]].control_count; j++)
            joined->controls[joined->control_count++] = nodes[self->nodes[i]].controls[j];
    return NULL;
}

static struct status *join(struct joiner *joiner, uint32_t index)
{
    struct node *root = &joiner->graph->nodes[index];
    struct gathering self = {
        joiner,
        {root->inputs.types[root->inputs.count - 1], .updates_variable = !root->outputs.count}};
    struct node joined = {root->name, CHAIN_OP, root->device, .outputs = root->outputs};
    struct chain *chain;

    gather(&self, index);
    if (self.node_count == 1)
        return NULL;

    ARENA_TRY(joiner->arena, chain, 1);
    *chain = self.chain;
    joined.chain = chain;
    joined.inputs.count = self.input_count;
    ARENA_TRY(joiner->arena, joined.sources, self.input_count);
    ARENA_TRY(joiner->arena, joined.inputs.types, self.input_count);
    ARENA_TRY(joiner->arena, joined.inputs.is_reference, self.input_count);
    for (size_t i = 0; i < self.input_count; i++) {
        joined.sources[i] = self.sources[i];
        joined.inputs.types[i] = !i && chain->updates_variable ? DT_RESOURCE : chain->dtype;
    }
    TRY(join_controls(&self, &joined));
    *root = joined;
    for (size_t i = 1; i < self.node_count; i++)
        joiner->needed[self.nodes[i]] = false;
    return NULL;
}

struct status *graph_join_chains(struct arena *arena, struct graph *graph)
{
    struct joiner joiner = {arena, graph};

    ARENA_TRY(arena, joiner.members, graph->node_count);
    ARENA_TRY(arena, joiner.needed, graph->node_count);
    ARENA_TRY(arena, joiner.roots, graph->node_count);
    find_members(&joiner);
    for (uint32_t i = 0; i < graph->node_count; i++) {
        joiner.needed[i] = true;
        if (joiner.members[i].op && !joiner.members[i].is_inner)
            joiner.roots[joiner.root_count++] = i;
    }
    while (joiner.root_count)
        TRY(join(&joiner, joiner.roots[--joiner.root_count]));
    return graph_prune(graph, joiner.needed);
}
