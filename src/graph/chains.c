#include "graph/chains.h"

struct member {
    const char *op; /* as a link; NULL if the node cannot be one */
    uint32_t uses;
    bool is_inner; /* its one use is as an operand of another link, or by a read that is */
    bool reads_back;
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
    bool takes_stores;
    uint32_t nodes[2 * CHAIN_MAX_LINKS + 1]; /* its links, and the reads in them */
    size_t node_count, links_begun, control_count;
    uint32_t variables; /* a bit for each input that is a handle */
    uint32_t open;      /* those of them whose store is yet to come */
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

static bool is_store(const struct joiner *joiner, uint32_t index)
{
    return joiner->members[index].op && !joiner->graph->nodes[index].outputs.count;
}

static bool is_same(struct endpoint a, struct endpoint b)
{
    return a.node == b.node && a.output == b.output;
}

static bool is_private_read(const struct joiner *joiner, uint32_t index)
{
    return joiner->members[index].uses == 1 &&
           string_equal(joiner->graph->nodes[index].op, "ReadVariableOp");
}

/* Whether the node does nothing but read back an update that nothing else waits for. */
static bool reads_back(const struct joiner *joiner, uint32_t index)
{
    const struct node *nodes = joiner->graph->nodes, *read = &nodes[index];

    if (!is_private_read(joiner, index) || read->control_count != 1)
        return false;

    uint32_t store = read->controls[0];
    return is_store(joiner, store) && joiner->members[store].uses == 1 &&
           is_same(nodes[store].sources[0], read->sources[0]) &&
           nodes[store].inputs.types[1] == read->outputs.types[0];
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
            uint32_t source = graph->nodes[i].sources[j].node;

            members[source].is_inner = members[source].op && members[source].uses == 1;
            members[source].reads_back = reads_back(joiner, source);
            if (members[source].reads_back)
                members[graph->nodes[source].controls[0]].is_inner = true;
        }
    }
}

static uint8_t find_input(const struct gathering *self, struct endpoint source)
{
    uint8_t input = 0;

    while (input < self->input_count && !is_same(self->sources[input], source))
        input++;
    return input;
}

static uint8_t add_input(struct gathering *self, struct endpoint source)
{
    uint8_t input = find_input(self, source);

    self->sources[input] = source;
    self->input_count += input == self->input_count;
    return input;
}

static uint8_t gather(struct gathering *self, uint32_t index);

/* A read that is taken in happens under the latch. It then holds no old value, which the update of
 * another trainer would have to copy. */
static uint8_t gather_operand(struct gathering *self, struct endpoint source)
{
    struct joiner *joiner = self->joiner;
    const struct node *node = &joiner->graph->nodes[source.node];
    bool has_room = self->links_begun < CHAIN_MAX_LINKS;
    uint8_t variable = is_private_read(joiner, source.node) ? find_input(self, node->sources[0])
                                                            : CHAIN_MAX_INPUTS;

    if (joiner->members[source.node].is_inner) {
        if (has_room)
            return gather(self, source.node);
        joiner->roots[joiner->root_count++] = source.node;
    } else if (joiner->members[source.node].reads_back) {
        if (has_room && self->takes_stores && variable == self->input_count) {
            gather(self, node->controls[0]);
            self->nodes[self->node_count++] = source.node;
            return variable;
        }
        joiner->roots[joiner->root_count++] = node->controls[0];
    } else if ((self->open >> variable & 1) && !node->control_count) {
        self->nodes[self->node_count++] = source.node;
        self->chain.read_first |= 1U << variable;
        return variable;
    }
    return add_input(self, source);
}

/* Adds a node's link after those that it needs, and returns it as an operand. */
static uint8_t gather(struct gathering *self, uint32_t index)
{
    const struct node *node = &self->joiner->graph->nodes[index];
    struct chain_link link = {node->name, self->joiner->members[index].op,
                              .stores = is_store(self->joiner, index)};
    uint32_t variable = 0;

    self->nodes[self->node_count++] = index;
    self->links_begun++;
    self->control_count += node->control_count;
    if (link.stores) {
        link.operands[link.operand_count++] = add_input(self, node->sources[0]);
        variable = 1U << link.operands[0];
        self->chain.store_count++;
    }
    self->variables |= variable;
    self->open |= variable;
    for (; link.operand_count < node->inputs.count; link.operand_count++)
        link.operands[link.operand_count] = gather_operand(self, node->sources[link.operand_count]);
    self->open &= ~variable;
    self->chain.links[self->chain.link_count] = link;
    return (uint8_t)(CHAIN_MAX_INPUTS + self->chain.link_count++);
}

static void gather_chain(struct joiner *joiner, uint32_t index, struct gathering *self)
{
    const struct ports *inputs = &joiner->graph->nodes[index].inputs;
    const struct gathering empty = {joiner, {inputs->types[inputs->count - 1]}};
    size_t root_count = joiner->root_count;

    *self = empty;
    self->takes_stores = is_store(joiner, index);
    gather(self, index);
    if (self->chain.store_count > 1 && self->control_count) {
        joiner->root_count = root_count;
        *self = empty;
        gather(self, index);
    }
}

/* The joined node waits for all that its links waited for. */
static struct status *join_controls(const struct gathering *self, struct node *joined)
{
    const struct joiner *joiner = self->joiner;

    ARENA_TRY(joiner->arena, joined->controls, self->control_count);
    for (const uint32_t *index = self->nodes; index < self->nodes + self->node_count; index++) {
        const struct node *node = &joiner->graph->nodes[*index];

        for (size_t i = 0; joiner->members[*index].op && i < node->control_count; i++)
            joined->controls[joined->control_count++] = node->controls[i];
    }
    return NULL;
}

static struct status *join(struct joiner *joiner, uint32_t index)
{
    struct node *root = &joiner->graph->nodes[index];
    struct node joined = {root->name, CHAIN_OP, root->device, .outputs = root->outputs};
    struct gathering self;

    gather_chain(joiner, index, &self);
    if (self.node_count == 1)
        return NULL;

    struct chain *chain;
    ARENA_TRY(joiner->arena, chain, 1);
    *chain = self.chain;
    joined.chain = chain;
    joined.inputs.count = self.input_count;
    ARENA_TRY(joiner->arena, joined.sources, self.input_count);
    ARENA_TRY(joiner->arena, joined.inputs.types, self.input_count);
    ARENA_TRY(joiner->arena, joined.inputs.is_reference, self.input_count);
    for (size_t i = 0; i < self.input_count; i++) {
        joined.sources[i] = self.sources[i];
        joined.inputs.types[i] = self.variables >> i & 1 ? DT_RESOURCE : chain->dtype;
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
