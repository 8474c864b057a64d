#include "exec/plan.h"

#include <inttypes.h>

#include "base/memory.h"
#include "exec/frames.h"
#include "exec/missing.h"
#include "graph/chains.h"

/* How far back through identities a consumer makes itself known. A saver has two or three. */
#define FORWARDERS_MAX 16

static void plan_destroy(void *self)
{
    struct plan *plan = self;
    struct device *device = plan->device;

    object_unref(plan->arena);
    object_unref(device);
}

static void add_edge(struct plan_node *from, struct plan_edge edge)
{
    if (from->edges)
        from->edges[from->edge_count] = edge;
    from->edge_count++;
}

/* Counts the edges of nodes that have no array yet, and fills it in otherwise. */
static void add_edges(const struct graph *graph, struct plan_node *nodes)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];

        for (uint32_t input = 0; input < node->inputs.count; input++)
            add_edge(&nodes[node->sources[input].node],
                     (struct plan_edge){&nodes[i], node->sources[input].output, input});
        for (size_t j = 0; j < node->control_count; j++)
            add_edge(&nodes[node->controls[j]],
                     (struct plan_edge){&nodes[i], EDGE_CONTROL, EDGE_CONTROL});
    }
}

static struct status *mark_last_uses(struct plan_node *node)
{
    bool *used_later = mem_zalloc(node->output_count, sizeof *used_later);

    if (!used_later)
        return status_no_memory();
    for (struct plan_edge *edge = node->edges + node->edge_count; edge-- != node->edges;) {
        if (edge->output != EDGE_CONTROL) {
            edge->is_last = !used_later[edge->output];
            used_later[edge->output] = true;
        }
    }
    mem_free(used_later);
    return NULL;
}

static struct status *link_nodes(struct plan *plan, struct plan_node *nodes)
{
    const struct graph *graph = &plan->graph;

    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];

        nodes[i] = (struct plan_node){
            .node = node,
            .role = node->role,
            .input_count = node->inputs.count,
            .output_count = node->outputs.count,
            .pending = node->control_count + (node->role == NODE_MERGE ? 0 : node->inputs.count),
            .takes_dead = node->chain && node->chain->store_count > 1,
            .cost = COST_UNKNOWN};
    }
    add_edges(graph, nodes);
    for (size_t i = 0; i < graph->node_count; i++) {
        ARENA_TRY(plan->arena, nodes[i].edges, nodes[i].edge_count);
        nodes[i].edge_count = 0;
    }
    add_edges(graph, nodes);
    for (size_t i = 0; i < graph->node_count; i++)
        TRY(mark_last_uses(&nodes[i]));
    return NULL;
}

/* Gives each argument, or each result, its position: they must be 0, 1, 2... in some order. */
static struct status *number_ports(struct plan *plan, struct plan_node *nodes, enum node_role role,
                                   struct ports *ports)
{
    for (size_t i = 0; i < plan->graph.node_count; i++)
        ports->count += nodes[i].role == role;
    ARENA_TRY(plan->arena, ports->types, ports->count);

    for (struct plan_node *node = nodes; node < nodes + plan->graph.node_count; node++) {
        if (node->role != role)
            continue;

        int64_t index = attrs_find(node->node->attrs, "index")->i;
        int32_t type = attrs_find(node->node->attrs, "T")->type;
        if (index < 0 || (size_t)index >= ports->count || ports->types[index])
            return invalid_argument("%s '%s' has the bad index %" PRId64, node->node->op,
                                    node->node->name, index);
        node->position = (uint32_t)index;
        ports->types[index] = type;
    }
    return NULL;
}

static struct status *check_constraint(const struct node *node, struct type_constraint constraint)
{
    const Tensorflow__AttrValue *value = attrs_find(node->attrs, constraint.attr);

    if (!value)
        return NULL;

    bool single = value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_TYPE;
    const int32_t *types = single ? &value->type : attr_list(value)->type;
    for (size_t i = 0; i < (single ? 1 : attr_list(value)->n_type); i++) {
        enum dtype dtype = types[i];

        if (dtype_is_valid(dtype) && !dtype_in(dtype, constraint.dtypes))
            return not_found("tensorworkerd has no kernel for %s with %s=%s", node->op,
                             constraint.attr, dtype_name(dtype));
    }
    return NULL;
}

static struct status *check_kernel(const struct node *node, const struct kernel *kernel)
{
    if (!kernel)
        return not_found("tensorworkerd has no kernel for %s", node->op);
    for (size_t i = 0; i < ARRAY_SIZE(kernel->types) && kernel->types[i].attr; i++)
        TRY(check_constraint(node, kernel->types[i]));
    return NULL;
}

static struct status *find_kernel(const struct plan *plan, struct plan_node *planned)
{
    const struct device *device = plan->device;
    const struct node *node = planned->node;

    planned->kernel =
        device->find_kernel(node->calls_function ? "StatefulPartitionedCall" : node->op);

    struct status *lack = check_kernel(node, planned->kernel);
    if (!lack || node->role != NODE_PLAIN || !op_can_be_borrowed(node->op, node->attrs))
        return lack;
    if (!device->has_lenders)
        return status_suffix(lack, ", and ops.borrow_from names no task to borrow one from");
    object_unref(lack);
    planned->kernel = device->find_kernel(BORROWED_OP);
    return NULL;
}

static void mark_producers(struct plan_node *nodes, const struct plan_node *consumer)
{
    unsigned flags = consumer->kernel                ? consumer->kernel->flags
                     : consumer->role == NODE_RESULT ? KERNEL_KEEPS
                                                     : 0;

    flags |= flags & (KERNEL_STREAMS | KERNEL_FORWARDS) ? 0 : CONSUMER_NEEDS_ELEMENTS;
    flags &= KERNEL_KEEPS | KERNEL_ASSIGNS | KERNEL_STREAMS | CONSUMER_NEEDS_ELEMENTS;
    for (size_t i = 0; flags && i < consumer->input_count; i++) {
        struct endpoint source = consumer->node->sources[i];

        for (int hops = 0; hops < FORWARDERS_MAX; hops++) {
            struct plan_node *producer = &nodes[source.node];

            producer->consumers |= flags;
            if (!producer->kernel || !(producer->kernel->flags & KERNEL_FORWARDS) ||
                source.output >= producer->input_count)
                break;
            source = producer->node->sources[source.output];
        }
    }
}

static struct kernel_setup setup_of(struct device *device, const struct node *node,
                                    const struct kernel *kernel)
{
    return (struct kernel_setup){.kernel = kernel,
                                 .name = node->name,
                                 .resources = device->resources,
                                 .input_count = node->inputs.count,
                                 .output_count = node->outputs.count,
                                 .input_types = node->inputs.types,
                                 .output_types = node->outputs.types,
                                 .node = node,
                                 .device = device};
}

static struct status *prepare(struct plan *plan, struct plan_node *planned, struct arena *home,
                              bool share_states)
{
    struct kernel_setup setup = setup_of(plan->device, planned->node, planned->kernel);

    setup.arena = plan->arena;
    setup.consumers = planned->consumers;
    setup.memories = &plan->memories;
    TRY(share_states && (setup.kernel->flags & KERNEL_SHARED)
            ? device_share_state(plan->device, &setup, home)
            : kernel_prepare(&setup));
    planned->state = setup.state;
    return NULL;
}

struct status *plan_share_state(struct device *device, const struct node *node, struct arena *home,
                                struct remembered **memories)
{
    struct kernel_setup setup = setup_of(device, node, device->find_kernel(node->op));

    TRY(check_kernel(node, setup.kernel));
    if (!(setup.kernel->flags & KERNEL_SHARED))
        return invalid_argument("%s has no state that graphs share", node->op);
    TRY(device_share_state(device, &setup, home));
    *memories = *setup.memories;
    return NULL;
}

static struct status *compile(struct plan *plan, struct arena *home, bool share_states)
{
    struct plan_node *nodes;

    TRY(arena_adopt(plan->arena, object_ref(home)));
    ARENA_TRY(plan->arena, nodes, plan->graph.node_count);
    plan->nodes = nodes;
    TRY(link_nodes(plan, nodes));
    TRY(frames_lay_out(plan, nodes));
    TRY(number_ports(plan, nodes, NODE_ARGUMENT, &plan->arguments));
    TRY(number_ports(plan, nodes, NODE_RESULT, &plan->results));
    for (size_t i = 0; i < plan->graph.node_count; i++)
        if (nodes[i].role != NODE_ARGUMENT && nodes[i].role != NODE_RESULT)
            TRY(status_at_node(find_kernel(plan, &nodes[i]), nodes[i].node->name));
    for (size_t i = 0; i < plan->graph.node_count; i++)
        mark_producers(nodes, &nodes[i]);
    for (size_t i = 0; i < plan->graph.node_count; i++)
        if (nodes[i].kernel)
            TRY(status_at_node(prepare(plan, &nodes[i], home, share_states), nodes[i].node->name));
    return NULL;
}

struct status *plan_compile(struct device *device, const struct graph *graph, struct arena *home,
                            bool share_states, struct plan **plan)
{
    struct arena *arena;
    struct status *status;

    TRY(arena_new(&arena));
    struct plan *new = arena_alloc(arena, 1, sizeof *new);
    if (!new) {
        status = arena_failure(arena);
        object_unref(arena);
        return status;
    }
    object_init(&new->object, plan_destroy);
    new->arena = arena;
    new->device = object_ref(device);
    new->graph = *graph;
    if ((status = compile(new, home, share_states)))
        object_unref(new);
    else
        *plan = new;
    return status;
}
