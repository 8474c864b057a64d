#include "master/extract.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "graph/editor.h"
#include "graph/loops.h"

#define COLLECTIVE_KEY_SEED 0x8774aa605c729c72ULL

struct extractor {
    struct editor editor;
    struct arena *arena;
    const struct client_graph *whole;
    const struct device_info *master;
    struct site site;
    struct endpoint **stand_ins; /* for each output of the nodes that have any */
    struct extract extract;
};

static struct endpoint stand_in_for(const struct extractor *self, struct endpoint tensor)
{
    const struct endpoint *outputs = self->stand_ins[tensor.node];

    return outputs ? outputs[tensor.output] : tensor;
}

static struct status *substitute(struct extractor *self, const char *name, struct endpoint tensor,
                                 struct endpoint stand_in)
{
    struct endpoint **outputs = &self->stand_ins[tensor.node];
    size_t count = self->editor.graph.nodes[tensor.node].outputs.count;

    if (!*outputs) {
        ARENA_TRY(self->editor.arena, *outputs, count);
        for (uint32_t i = 0; i < count; i++)
            (*outputs)[i] = output_of(tensor, i);
    }
    if ((*outputs)[tensor.output].node != tensor.node)
        return invalid_argument("Endpoint \"%s\" fed more than once.", name);
    (*outputs)[tensor.output] = stand_in;
    return NULL;
}

/* A _Send of `source`, or a _Recv if that is NULL. */
static struct status *add_port(struct extractor *self, size_t index, const struct endpoint *source,
                               struct port *port)
{
    const struct device_info *master = self->master;
    const char *name = arena_printf(self->editor.arena, "%s_%zu", source ? "fetch" : "feed", index);
    const char *key = name ? arena_printf(self->arena, "%s;%016" PRIx64 ";%s;%s;0:0", master->name,
                                          master->incarnation, master->name, name)
                           : NULL;

    if (!key)
        return arena_failure(name ? self->arena : self->editor.arena);
    port->key = span_of(key);
    port->node = EDITOR_ADD(&self->editor, self->site, source ? "_Send" : "_Recv", name, source,
                            source != NULL,
                            {{source ? "T" : "tensor_type", attr_of_type(port->dtype)},
                             {"tensor_name", attr_of_string(span_of(name))},
                             {"send_device", attr_of_string(span_of(master->name))},
                             {"send_device_incarnation", attr_of_int((int64_t)master->incarnation)},
                             {"recv_device", attr_of_string(span_of(master->name))},
                             {"client_terminated", attr_of_bool(true)}})
                     .node;
    return editor_status(&self->editor);
}

static struct status *add_feed(struct extractor *self, const char *name, size_t index)
{
    struct port *port = &self->extract.feeds[index];
    struct endpoint tensor;

    TRY(client_graph_find_tensor(self->whole, name, &tensor));
    port->dtype = endpoint_type(&self->whole->graph, tensor);
    TRY(add_port(self, index, NULL, port));
    return substitute(self, name, tensor, (struct endpoint){port->node, 0});
}

static struct status *add_fetch(struct extractor *self, const char *name, size_t index)
{
    struct port *port = &self->extract.fetches[index];
    struct endpoint tensor;

    TRY(client_graph_find_tensor(self->whole, name, &tensor));
    port->dtype = endpoint_type(&self->whole->graph, tensor);
    tensor = stand_in_for(self, tensor);
    return add_port(self, index, &tensor, port);
}

static struct status *add_connection(struct extractor *self,
                                     const Tensorflow__TensorConnection *connection)
{
    const struct graph *graph = &self->whole->graph;
    struct endpoint from, to;

    TRY(client_graph_find_tensor(self->whole, connection->from_tensor, &from));
    TRY(client_graph_find_tensor(self->whole, connection->to_tensor, &to));
    if (endpoint_type(graph, from) != endpoint_type(graph, to))
        return invalid_argument("'%s' cannot stand in for '%s', which has another dtype",
                                connection->from_tensor, connection->to_tensor);
    return substitute(self, connection->to_tensor, to, stand_in_for(self, from));
}

/* What waits for a placeholder that is fed waits for the feed instead. */
static uint32_t control_stand_in(const struct extractor *self, uint32_t node)
{
    bool is_fed = self->stand_ins[node] && strncmp(self->whole->graph.nodes[node].op, "Placeholder",
                                                   strlen("Placeholder")) == 0;

    return is_fed ? self->stand_ins[node][0].node : node;
}

static void rewire(struct extractor *self)
{
    for (size_t i = 0; i < self->whole->graph.node_count; i++) {
        const struct node *node = &self->editor.graph.nodes[i];

        for (size_t j = 0; j < node->inputs.count; j++)
            node->sources[j] = stand_in_for(self, node->sources[j]);
        for (size_t j = 0; j < node->control_count; j++)
            node->controls[j] = control_stand_in(self, node->controls[j]);
    }
}

/* The ports are the last nodes and all are kept, so it is known where they end up. */
static struct status *prune(struct extractor *self, const Tensorflow__CallableOptions *signature)
{
    struct graph *graph = &self->editor.graph;
    size_t before = graph->node_count;
    uint32_t target;
    bool *needed;

    ARENA_TRY(self->editor.arena, needed, before);
    for (size_t i = self->whole->graph.node_count; i < before; i++)
        needed[i] = true;
    for (size_t i = 0; i < signature->n_target; i++) {
        TRY(client_graph_find_node(self->whole, signature->target[i], &target));
        needed[control_stand_in(self, target)] = true;
    }
    TRY(graph_prune(graph, needed));
    for (size_t i = 0; i < signature->n_feed; i++)
        self->extract.feeds[i].node -= before - graph->node_count;
    for (size_t i = 0; i < signature->n_fetch; i++)
        self->extract.fetches[i].node -= before - graph->node_count;
    return NULL;
}

static struct status *check(struct extractor *self, const Tensorflow__CallableOptions *signature)
{
    const struct graph *graph = &self->editor.graph;
    struct graph_loop **loops;

    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (size_t i = 0; i < node->inputs.count; i++)
            if (node->inputs.is_reference[i] &&
                !graph->nodes[node->sources[i].node].outputs.is_reference[node->sources[i].output])
                return invalid_argument("'%s' needs a variable, and is fed a value", node->name);
    TRY(graph_find_loops(self->editor.arena, graph, &loops));
    for (size_t i = 0; i < signature->n_fetch; i++)
        if (loops[self->extract.fetches[i].node])
            return invalid_argument("'%s' is inside a loop, and cannot be fetched",
                                    signature->fetch[i]);
    return NULL;
}

static struct status *extract_all(struct extractor *self,
                                  const Tensorflow__CallableOptions *signature, uint64_t serial)
{
    struct arena *scratch = self->editor.arena;

    TRY(editor_status(&self->editor));
    self->site =
        (struct site){arena_printf(scratch, "_client_%" PRIu64, serial), self->master->name};
    if (!self->site.name)
        return arena_failure(scratch);
    ARENA_TRY(scratch, self->stand_ins, self->whole->graph.node_count);
    ARENA_TRY(self->arena, self->extract.feeds, signature->n_feed);
    ARENA_TRY(self->arena, self->extract.fetches, signature->n_fetch);
    for (size_t i = 0; i < signature->n_feed; i++)
        TRY(add_feed(self, signature->feed[i], i));
    for (size_t i = 0; i < signature->n_tensor_connection; i++)
        TRY(add_connection(self, signature->tensor_connection[i]));
    for (size_t i = 0; i < signature->n_fetch; i++)
        TRY(add_fetch(self, signature->fetch[i], i));
    rewire(self);
    TRY(prune(self, signature));
    return check(self, signature);
}

struct status *extract_graph(struct arena *arena, struct arena *scratch,
                             const struct client_graph *whole,
                             const Tensorflow__CallableOptions *signature,
                             const struct device_info *master, uint64_t serial,
                             struct extract *extract)
{
    struct extractor self = {.arena = arena, .whole = whole, .master = master};

    if (!signature->n_fetch && !signature->n_target)
        return invalid_argument("Must specify at least one target to fetch or execute.");
    editor_open(&self.editor, scratch, &whole->graph);
    TRY(editor_close(&self.editor, extract_all(&self, signature, serial), &self.extract.graph));
    *extract = self.extract;
    return NULL;
}

static int compare_instances(const void *a, const void *b)
{
    int32_t first = *(const int32_t *)a, second = *(const int32_t *)b;

    return (first > second) - (first < second);
}

struct status *extract_collective_key(struct arena *scratch, const struct graph *graph,
                                      int64_t *key)
{
    uint64_t hash = 0;
    int32_t *instances;
    size_t count = 0;

    ARENA_TRY(scratch, instances, graph->node_count);
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        struct span op = span_of(node->op);

        if (node->calls_function || !span_take_prefix(&op, "Collective") ||
            !node->signature->is_stateful)
            continue;

        const Tensorflow__AttrValue *instance = attrs_find(node->attrs, "instance_key");
        hash = COLLECTIVE_KEY_SEED;
        if (instance)
            instances[count++] = (int32_t)instance->i;
    }
    qsort(instances, count, sizeof *instances, compare_instances);
    for (size_t i = 0; i < count; i++)
        if (!i || instances[i] != instances[i - 1])
            hash = hash_combine((uint64_t)instances[i], hash);
    *key = (int64_t)hash;
    return NULL;
}
