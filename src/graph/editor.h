/* Adds nodes to a copy of a graph, for the passes that rewrite one. One thread at a time may use
 * an editor. As with `struct buffer`, a failure is kept: later calls do nothing and editor_status
 * reports it. Adding a node moves the others, so hold on to indices rather than pointers. */
#pragma once

#include "base/map.h"
#include "graph/graph.h"

#define NO_NODE UINT32_MAX

struct editor {
    struct arena *arena;
    struct graph graph;
    struct status *failure;

    size_t capacity, renamed;
    struct map names;
};

/* Where new nodes go: they are called "name/LABEL" and ask for `device`. */
struct site {
    const char *name, *device;
};

/* The attribute T is the type of the first input unless it is given. */
struct recipe {
    const char *op;
    const char *label; /* by default, the op */
    const struct endpoint *inputs;
    size_t input_count;
    struct {
        const char *name;
        Tensorflow__AttrValue value;
    } attrs[6];
};

#define INPUTS(...)                                                                                \
    .inputs = (const struct endpoint[]){__VA_ARGS__},                                              \
    .input_count = sizeof((const struct endpoint[]){__VA_ARGS__}) / sizeof(struct endpoint)

/* The nodes of `graph` keep their indices. The copy lives in `arena` and points into `graph`. */
void editor_open(struct editor *editor, struct arena *arena, const struct graph *graph);

/* Consumes `status`, the outcome of the pass. If all went well, sets `graph` to the result. */
MUST_USE struct status *editor_close(struct editor *editor, struct status *status,
                                     struct graph *graph);

static inline MUST_USE struct status *editor_status(const struct editor *editor)
{
    return object_ref(editor->failure);
}

/* Returns the new node's first output. A name that is taken gets a suffix. */
struct endpoint editor_add(struct editor *editor, struct site site, const struct recipe *recipe);
#define EDITOR_ADD(editor, site, ...) editor_add(editor, site, &(struct recipe){__VA_ARGS__})

/* A constant without elements, for an edge that only says "now" or "never". */
struct endpoint editor_add_token(struct editor *editor, struct site site);

/* Appends a copy of `node` called "scope/NAME", whose edges are shifted by `offset`. */
uint32_t editor_import(struct editor *editor, const char *scope, const struct node *node,
                       uint32_t offset);

/* Gives a node another op and other inputs. Its name, device and control inputs stay. */
void editor_replace(struct editor *editor, uint32_t index, const struct recipe *recipe);

/* Makes a node wait for `before`, unless that is NO_NODE. */
void editor_order(struct editor *editor, uint32_t before, uint32_t index);

void editor_connect(struct editor *editor, struct endpoint source, uint32_t node, size_t input);

static inline struct endpoint output_of(struct endpoint first, uint32_t output)
{
    return (struct endpoint){first.node, output};
}

static inline enum dtype endpoint_type(const struct graph *graph, struct endpoint endpoint)
{
    return graph->nodes[endpoint.node].outputs.types[endpoint.output];
}

/* The node at the other end of an edge into `node`. Data edges come first, then control edges. */
static inline uint32_t node_predecessor(const struct node *node, size_t edge)
{
    return edge < node->inputs.count ? node->sources[edge].node
                                     : node->controls[edge - node->inputs.count];
}

static inline size_t node_edge_count(const struct node *node)
{
    return node->inputs.count + node->control_count;
}
