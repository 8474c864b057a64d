/* Blueprints as graphs, over one library. Everything lasts until the test ends. */
#pragma once

#include "graph/graph.h"

struct arena *test_arena(void);
struct library *test_library(void);

/* The functions that the text defines are added to the library. */
PRINTF_LIKE(1, 2) struct graph graph_of(const char *format, ...);

const struct node *node_named(const struct graph *graph, const char *name);
