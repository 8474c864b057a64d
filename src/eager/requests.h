/* Enqueue's and RunComponentFunction's requests, read in place so that a tensor is copied once and
 * an op's attributes are not parsed again. All that is read belongs to the arena. */
#pragma once

#include "base/message.h"
#include "eager/fields.h"
#include "eager/handles.h"
#include "proto/eager.pb-c.h"

struct operand {
    struct tensor *tensor; /* if it came with the request; otherwise it is the handle */
    struct handle_id handle;
    enum dtype dtype;

    /* Where the client says that it is, and where it was made. Not read for ops and components. */
    struct span device, origin;
};

enum callee_kind {
    CALLS_OP,
    CALLS_FUNCTION,
    CALLS_COMPONENT
};

struct operation {
    enum callee_kind kind;
    int64_t id;
    int64_t step_id; /* of a component */
    struct span device;
    struct span node; /* an encoded NodeDef: the name as its op, and the attributes, sorted */
    struct operand *inputs;
    size_t input_count;

    /* Which results of the whole function a component's are. None: 0, 1, 2... */
    int64_t *output_numbers;
    size_t output_number_count;
};

/* Tensors for the client's later use: an operation's outputs, or the parts of a pack. */
struct delivery {
    int64_t id;
    struct span device;
    struct operand *parts;
    size_t part_count;
};

struct item {
    enum item_kind kind;
    union {
        struct handle_id released;
        struct operation *operation;
        struct delivery *delivery;
        struct {
            Tensorflow__Eager__RegisterFunctionOp *added;
            struct arena *home; /* of `added` alone, so that it does not keep the request */
        };
        int64_t step_id;
        Tensorflow__Eager__RemoveFunctionOp *removed;
    };
};

struct queue_request {
    uint64_t context_id;
    struct item *items;
    size_t item_count;
};

MUST_USE struct status *read_enqueue(struct arena *arena, struct wire_reader bytes,
                                     struct queue_request *request);

/* The request has one item, an operation. */
MUST_USE struct status *read_run_component(struct arena *arena, struct wire_reader bytes,
                                           struct queue_request *request);
