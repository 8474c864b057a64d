/* Field numbers of the EagerService messages that are read and written by hand. */
#pragma once

enum {
    REQUEST_CONTEXT_ID = 1,
    ENQUEUE_ITEM = 3,
    ENQUEUE_RESPONSE_ITEM = 1,
    COMPONENT_OPERATION = 2,
    COMPONENT_OUTPUT_NUMBER = 3,

    /* Of QueueResponse and RunComponentFunctionResponse. */
    RESPONSE_SHAPE = 1,
    RESPONSE_TENSOR = 2,
    RESPONSE_DEVICE = 3,
};

/* The fields of QueueItem, of which it has one. */
enum item_kind {
    ITEM_RELEASE = 1,
    ITEM_OPERATION,
    ITEM_TENSORS,
    ITEM_ADD_FUNCTION,
    ITEM_CLEAN_UP,
    ITEM_SYNC,
    ITEM_PACK,
    ITEM_REMOVE_FUNCTION
};

enum {
    OPERATION_ID = 1,
    OPERATION_NAME = 2, /* as NodeDef's op */
    OPERATION_ATTR = 5, /* as NodeDef's attr */
    OPERATION_DEVICE = 6,
    OPERATION_IS_COMPONENT = 7,
    OPERATION_STEP_ID = 8,
    OPERATION_IS_FUNCTION = 9,
    OPERATION_INPUT = 10,
    INPUT_HANDLE = 1,
    INPUT_TENSOR = 2,
};

enum {
    HANDLE_OPERATION = 1,
    HANDLE_OUTPUT = 2,
    HANDLE_DEVICE = 3,
    HANDLE_ORIGIN = 4,
    HANDLE_DTYPE = 5,
};

/* Of SendTensorOp and SendPackedHandleOp. */
enum {
    DELIVERY_ID = 1,
    DELIVERY_PART = 2,
    DELIVERY_DEVICE = 3,
    PART_VALUE = 1,
    PART_HANDLE = 2,
    VALUE_TENSOR = 1,
    VALUE_DEVICE = 2,
};

enum {
    CLEAN_UP_STEP_ID = 1
};

/* An operation with this id gets its results back in the reply, instead of as handles. */
#define NO_OPERATION_ID (-1)
