/* One version of a session's graph: all that the client has sent, lowered and placed. A counted
 * object that does not change, so any thread may read it. */
#pragma once

#include "base/map.h"
#include "graph/lower.h"
#include "graph/place.h"
#include "resource/image_records.h"

struct client_graph {
    struct object object;
    int64_t version;
    Tensorflow__GraphDef def; /* its nodes are the first of `graph` */
    struct graph graph;
    struct moved_outputs *moved; /* one for each node of `def` */

    /* Its own. */
    struct arena *arena;
    struct arena **extensions; /* which hold the messages */
    size_t extension_count;
    struct map names;
    struct map_entry *entries;
};

/* The next version after `previous`, or the first for NULL. It copies `more`, which may be NULL.
 * Nodes with state stay on their devices. This may take long. */
MUST_USE struct status *client_graph_extend(const struct client_graph *previous,
                                            const Tensorflow__GraphDef *more,
                                            struct placement placement, bool keeps_control_flow,
                                            struct client_graph **graph);

/* "node", or "node:1" for its second output. */
MUST_USE struct status *client_graph_find_node(const struct client_graph *graph, const char *name,
                                               uint32_t *index);
MUST_USE struct status *client_graph_find_tensor(const struct client_graph *graph, const char *name,
                                                 struct endpoint *tensor);

/* In an image. Nodes with state keep their devices. */
void client_graph_put(struct image_writer *writer, const struct client_graph *graph);
MUST_USE struct status *client_graph_get(struct image_reader *reader, struct placement placement,
                                         bool keeps_control_flow, struct client_graph **graph);
