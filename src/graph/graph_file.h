/* The graphs in a file that TensorFlow wrote. Any thread may call this. */
#pragma once

#include "base/message.h"
#include "proto/graph.pb-c.h"

/* `contents` is a GraphDef, a MetaGraphDef or a SavedModel, binary or text. Several graphs become
 * one. Of a text only the names are read: of nodes, ops, devices and functions. */
MUST_USE struct status *graph_file_read(struct arena *arena, struct span contents,
                                        Tensorflow__GraphDef **graph);
