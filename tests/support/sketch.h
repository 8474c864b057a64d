/* Graphs and functions written as text, for tests. Any failure aborts the test.
 *
 * Nodes are separated by ';', and each is "NAME OP" followed by inputs, "attribute=value" and
 * "@device" in any order. A type that is left out is int32, a tensor is an int32 scalar, and the
 * items of a list are separated by ','. Everything lasts until the test ends. */
#pragma once

#include "graph/graph.h"

struct arena *sketch_arena(void);
struct library *sketch_library(void);

struct graph sketch_graph(const char *nodes);

/* Adds a function to the library. `arguments` is like "x handle:resource" and `results` like
 * "sum:z:0 less:z:0=bool ^assign", where '^' marks a control result. */
void sketch_function(const char *name, const char *arguments, const char *nodes,
                     const char *results);

const struct node *sketch_node(const struct graph *graph, const char *name);
