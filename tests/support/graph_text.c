#include "support/graph_text.h"

#include <stdarg.h>

#include "support/blueprint.h"
#include "support/must.h"

static struct arena *arena;
static struct library *library;

struct arena *test_arena(void)
{
    if (!arena)
        MUST(arena_new(&arena));
    return arena;
}

struct library *test_library(void)
{
    if (!library)
        MUST(library_new(&library));
    return library;
}

struct graph graph_of(const char *format, ...)
{
    struct graph graph;
    va_list arguments;
    char *text;

    va_start(arguments, format);
    REQUIRE(vasprintf(&text, format, arguments) >= 0);
    va_end(arguments);

    struct blueprint blueprint = blueprint_of(text);
    free(text);
    MUST(arena_adopt(test_arena(), blueprint.arena));
    for (size_t i = 0; i < blueprint.def->library->n_function; i++)
        MUST(library_add(test_library(), blueprint.def->library->function[i], arena));
    MUST(graph_from_def(arena, blueprint.def, test_library(), &graph));
    return graph;
}

const struct node *node_named(const struct graph *graph, const char *name)
{
    const struct node *node = graph->nodes, *end = node + graph->node_count;

    while (node < end && !string_equal(node->name, name))
        node++;
    REQUIRE(node < end);
    return node;
}
