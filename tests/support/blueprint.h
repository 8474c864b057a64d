/* Graphs for tests, written as text. A statement ends at a semicolon:
 *
 *     x = float [2,2] 1,2,3,4               a constant; without a shape, a scalar
 *     y = AddV2 x x:0 ^z T=float @/job:ps   a node: its op, inputs, attributes and device
 *     def f a:float -> b:float=n:z:0 ^m     a function, with the nodes up to `end`
 *
 * Lists are joined by commas, and $T is a placeholder. Where an op has no default, a type is float,
 * a shape is unknown, a count is the number of inputs and a device is BLUEPRINT_DEVICE. */
#pragma once

#include "graph/attr.h"
#include "tensor/tensor.h"

#define BLUEPRINT_DEVICE "/job:ps/replica:0/task:0/device:CPU:0"

/* The key under which a _Send with this tensor_name sends, outside loops. */
#define BLUEPRINT_KEY(name) BLUEPRINT_DEVICE ";0000000000000001;" BLUEPRINT_DEVICE ";" name ";0:0"

struct blueprint {
    struct arena *arena;
    Tensorflow__GraphDef *def;
    Tensorflow__FunctionDef *function; /* the one that is being defined */
};

struct blueprint blueprint_of(const char *text);
void blueprint_done(struct blueprint *blueprint);

/* Returns the last node that it added. */
PRINTF_LIKE(2, 3)
Tensorflow__NodeDef *blueprint_add(struct blueprint *blueprint, const char *format, ...);

void blueprint_input(struct blueprint *blueprint, Tensorflow__NodeDef *node, const char *input);

/* Sets an attribute of the kind that a signature calls `kind`, from text. */
void blueprint_attr(struct blueprint *blueprint, Tensorflow__NodeDef *node, const char *name,
                    const char *kind, struct span text);
void blueprint_tensor_attr(struct blueprint *blueprint, Tensorflow__NodeDef *node, const char *name,
                           const struct tensor *tensor);

/* Appends the serialized GraphDef. */
void blueprint_encode(const struct blueprint *blueprint, struct buffer *bytes);

/* Appends the serialized TensorProto. */
MUST_USE struct status *tensor_to_bytes(const struct tensor *tensor, struct buffer *bytes);
