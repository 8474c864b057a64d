/* What building a graph from a GraphDef and from a function have in common. For this folder. */
#pragma once

#include "base/map.h"
#include "graph/graph.h"

struct builder {
    struct arena *arena;
    struct library *library;
    struct attrs caller;
    struct graph graph;

    struct map names;
    struct map_entry *entries; /* one for each node */

    /* Reads the name of an output, which graphs and functions spell differently. */
    struct status *(*resolve)(struct builder *builder, struct span name, struct endpoint *source);
};

MUST_USE struct status *builder_reserve(struct builder *builder, size_t node_count);
void builder_done(struct builder *builder);

/* Adds a node without its edges. */
MUST_USE struct status *builder_add(struct builder *builder, const Tensorflow__NodeDef *def);
MUST_USE struct status *builder_find(const struct builder *builder, struct span name,
                                     uint32_t *index);

/* Gives a node its edges, once all nodes are there, and checks their types. */
MUST_USE struct status *builder_connect(struct builder *builder, struct node *node,
                                        char *const *inputs, size_t count);
