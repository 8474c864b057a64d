#include "graph/partition.h"

#include <stdlib.h>

#include "graph/editor.h"
#include "graph/names.h"
#include "graph/transfers.h"

struct owner {
    struct map_entry entry;
    struct part *part;
};

struct splitter {
    struct arena *arena;
    const struct partitioning *partitioning;
    struct graph whole;
    uint32_t *homes;
    struct owner *owners; /* one for each device */
    struct map by_name;
    struct part *parts;
    size_t part_count;
};

static struct status *open_part(struct splitter *splitter, struct owner *owner)
{
    const struct device_info *named = &splitter->partitioning->devices[owner - splitter->owners];
    struct span name = span_of(named->name);

    if (!splitter->partitioning->by_device)
        name = device_task(name);

    struct owner *sibling = MAP_FIND(&splitter->by_name, name.data, name.size, struct owner, entry);
    owner->part = sibling ? sibling->part : &splitter->parts[splitter->part_count++];
    if (sibling)
        return NULL;
    owner->part->device = named;
    return map_insert(&splitter->by_name, &owner->entry, name.data, name.size);
}

static int64_t port_index(const struct node *node)
{
    return attrs_find(node->attrs, "index")->i;
}

static int compare_ports(const void *a, const void *b)
{
    int64_t first = port_index(*(struct node *const *)a);
    int64_t second = port_index(*(struct node *const *)b);

    return (first > second) - (first < second);
}

static struct status *renumber(struct arena *arena, struct graph *graph, enum node_role role,
                               uint32_t **indices, size_t *count)
{
    struct node **ports;

    ARENA_TRY(arena, ports, graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].role == role)
            ports[(*count)++] = &graph->nodes[i];
    qsort(ports, *count, sizeof ports[0], compare_ports);
    ARENA_TRY(arena, *indices, *count);
    for (size_t i = 0; i < *count; i++) {
        (*indices)[i] = (uint32_t)port_index(ports[i]);
        TRY(attrs_set(arena, &ports[i]->attrs, "index", attr_of_int((int64_t)i)));
    }
    return NULL;
}

static struct status *split(struct splitter *splitter)
{
    struct arena *arena = splitter->arena;
    const struct graph *whole = &splitter->whole;
    uint32_t *places; /* of each node in its part */

    ARENA_TRY(arena, splitter->owners, splitter->partitioning->device_count);
    ARENA_TRY(arena, splitter->parts, splitter->partitioning->device_count);
    ARENA_TRY(arena, places, whole->node_count);
    for (size_t i = 0; i < whole->node_count; i++) {
        struct owner *owner = &splitter->owners[splitter->homes[i]];

        if (!owner->part)
            TRY(open_part(splitter, owner));
        places[i] = (uint32_t)owner->part->graph.node_count++;
    }
    for (size_t i = 0; i < whole->node_count; i++) {
        struct graph *graph = &splitter->owners[splitter->homes[i]].part->graph;
        const struct node *node = &whole->nodes[i];

        if (!graph->nodes)
            ARENA_TRY(arena, graph->nodes, graph->node_count);
        for (size_t j = 0; j < node->inputs.count; j++)
            node->sources[j].node = places[node->sources[j].node];
        for (size_t j = 0; j < node->control_count; j++)
            node->controls[j] = places[node->controls[j]];
        graph->nodes[places[i]] = *node;
    }
    for (struct part *part = splitter->parts; part < splitter->parts + splitter->part_count;
         part++) {
        TRY(renumber(arena, &part->graph, NODE_ARGUMENT, &part->arguments, &part->argument_count));
        TRY(renumber(arena, &part->graph, NODE_RESULT, &part->results, &part->result_count));
    }
    return NULL;
}

struct status *graph_partition(struct arena *arena, const struct graph *graph,
                               const struct partitioning *partitioning, struct part **parts,
                               size_t *count)
{
    struct splitter splitter = {.arena = arena, .partitioning = partitioning};

    TRY(graph_add_transfers(arena, graph, partitioning, &splitter.whole, &splitter.homes));
    struct status *status = split(&splitter);
    map_clear(&splitter.by_name);
    if (!status) {
        *parts = splitter.parts;
        *count = splitter.part_count;
    }
    return status;
}
