#include "eager/requests.h"

#include <stdlib.h>

#include "tensor/codec.h"

#define OUTLINE_FIELDS (OPERATION_INPUT + 1)

/* A message at a glance: of each field, how often it occurs and its last occurrence. One that is
 * absent reads as zero and as no bytes. */
struct outline {
    struct wire_reader whole;
    struct wire_field last[OUTLINE_FIELDS];
    size_t counts[OUTLINE_FIELDS];
};

static struct status *malformed(void)
{
    return invalid_argument("malformed request");
}

static struct status *outline_read(struct wire_reader bytes, struct outline *outline)
{
    struct wire_field field;

    *outline = (struct outline){.whole = bytes};
    while (bytes.left) {
        if (!wire_read_field(&bytes, &field))
            return malformed();
        if (field.number < OUTLINE_FIELDS) {
            outline->last[field.number] = field;
            outline->counts[field.number]++;
        }
    }
    return NULL;
}

/* Moves on to the next occurrence of a field, in bytes that have been outlined. */
static struct wire_field next_field(struct wire_reader *bytes, uint32_t number)
{
    struct wire_field field = {0};

    while (wire_read_field(bytes, &field) && field.number != number)
        continue;
    return field;
}

static struct status *read_text(struct arena *arena, struct wire_reader bytes, struct span *text)
{
    char *copy;

    ARENA_TRY(arena, copy, bytes.left + 1);
    *text = (struct span){copy, bytes.left};
    return wire_read(&bytes, copy, text->size) ? NULL : malformed();
}

static struct status *read_tensor(struct arena *arena, struct wire_reader bytes,
                                  struct operand *operand)
{
    TRY(tensor_decode(bytes, &operand->tensor));
    operand->dtype = operand->tensor->dtype;
    return arena_adopt(arena, operand->tensor);
}

/* The devices are read only if there is an arena for them. */
static struct status *read_handle(struct arena *arena, struct wire_reader bytes,
                                  struct operand *operand)
{
    struct outline handle;

    TRY(outline_read(bytes, &handle));
    operand->handle = (struct handle_id){(int64_t)handle.last[HANDLE_OPERATION].value,
                                         (int32_t)handle.last[HANDLE_OUTPUT].value};
    operand->dtype = (enum dtype)handle.last[HANDLE_DTYPE].value;
    if (!arena)
        return NULL;
    TRY(read_text(arena, handle.last[HANDLE_DEVICE].bytes, &operand->device));
    return read_text(arena, handle.last[HANDLE_ORIGIN].bytes, &operand->origin);
}

static struct status *read_input(struct arena *arena, struct wire_reader bytes, bool with_devices,
                                 struct operand *operand)
{
    struct wire_field field;

    if (!wire_read_field(&bytes, &field))
        return malformed();
    if (wire_field_is(&field, INPUT_TENSOR, WIRE_BYTES))
        return read_tensor(arena, field.bytes, operand);
    if (wire_field_is(&field, INPUT_HANDLE, WIRE_BYTES))
        return read_handle(with_devices ? arena : NULL, field.bytes, operand);
    return malformed();
}

/* A client writes a map's entries in any order, so they are sorted to make a key of them. */
static struct status *read_node(struct arena *arena, const struct outline *operation,
                                struct span *node)
{
    size_t count = operation->counts[OPERATION_ATTR];
    struct wire_reader rest = operation->whole;
    struct wire_writer writer = {0};
    struct span name, *attrs;

    TRY(read_text(arena, operation->last[OPERATION_NAME].bytes, &name));
    ARENA_TRY(arena, attrs, count);
    for (size_t i = 0; i < count; i++)
        TRY(read_text(arena, next_field(&rest, OPERATION_ATTR).bytes, &attrs[i]));
    qsort(attrs, count, sizeof *attrs, span_order);

    wire_write_bytes_field(&writer, OPERATION_NAME, name);
    for (size_t i = 0; i < count; i++)
        wire_write_bytes_field(&writer, OPERATION_ATTR, attrs[i]);
    return arena_take_array(arena, &writer.own, 1, &node->data, &node->size);
}

static struct status *read_operation(struct arena *arena, struct wire_reader bytes,
                                     struct item *item)
{
    struct operation *operation;
    struct outline outline;

    TRY(outline_read(bytes, &outline));
    ARENA_TRY(arena, operation, 1);
    *item = (struct item){ITEM_OPERATION, .operation = operation};
    if (outline.last[OPERATION_IS_FUNCTION].value)
        operation->kind =
            outline.last[OPERATION_IS_COMPONENT].value ? CALLS_COMPONENT : CALLS_FUNCTION;
    operation->id = (int64_t)outline.last[OPERATION_ID].value;
    operation->step_id = (int64_t)outline.last[OPERATION_STEP_ID].value;
    operation->input_count = outline.counts[OPERATION_INPUT];

    ARENA_TRY(arena, operation->inputs, operation->input_count);
    for (size_t i = 0; i < operation->input_count; i++)
        TRY(read_input(arena, next_field(&bytes, OPERATION_INPUT).bytes,
                       operation->kind == CALLS_FUNCTION, &operation->inputs[i]));
    TRY(read_text(arena, outline.last[OPERATION_DEVICE].bytes, &operation->device));
    return read_node(arena, &outline, &operation->node);
}

static struct status *read_pack_part(struct arena *arena, struct wire_reader bytes,
                                     struct operand *part)
{
    struct outline outline;

    TRY(outline_read(bytes, &outline));
    if (outline.counts[PART_HANDLE])
        return read_handle(arena, outline.last[PART_HANDLE].bytes, part);
    TRY(outline_read(outline.last[PART_VALUE].bytes, &outline));
    TRY(read_text(arena, outline.last[VALUE_DEVICE].bytes, &part->device));
    return read_tensor(arena, outline.last[VALUE_TENSOR].bytes, part);
}

static struct status *read_delivery(struct arena *arena, struct wire_reader bytes,
                                    struct item *item)
{
    struct delivery *delivery;
    struct outline outline;

    TRY(outline_read(bytes, &outline));
    ARENA_TRY(arena, delivery, 1);
    item->delivery = delivery;
    delivery->id = (int64_t)outline.last[DELIVERY_ID].value;
    delivery->part_count = outline.counts[DELIVERY_PART];
    ARENA_TRY(arena, delivery->parts, delivery->part_count);
    for (size_t i = 0; i < delivery->part_count; i++)
        TRY((item->kind == ITEM_PACK ? read_pack_part : read_tensor)(
            arena, next_field(&bytes, DELIVERY_PART).bytes, &delivery->parts[i]));
    return read_text(arena, outline.last[DELIVERY_DEVICE].bytes, &delivery->device);
}

static struct status *read_item(struct arena *arena, struct wire_reader bytes, struct item *item)
{
    struct operand released = {0};
    struct outline outline;
    struct wire_field field;

    if (!wire_read_field(&bytes, &field) || field.type != WIRE_BYTES)
        return malformed();
    item->kind = field.number;
    switch (item->kind) {
    case ITEM_RELEASE:
        TRY(read_handle(NULL, field.bytes, &released));
        item->released = released.handle;
        return NULL;
    case ITEM_OPERATION:
        return read_operation(arena, field.bytes, item);
    case ITEM_TENSORS:
    case ITEM_PACK:
        return read_delivery(arena, field.bytes, item);
    case ITEM_ADD_FUNCTION:
        TRY(arena_new(&item->home));
        TRY(arena_adopt(arena, item->home));
        return message_decode(item->home, &tensorflow__eager__register_function_op__descriptor,
                              field.bytes, &item->added);
    case ITEM_REMOVE_FUNCTION:
        return message_decode(arena, &tensorflow__eager__remove_function_op__descriptor,
                              field.bytes, &item->removed);
    case ITEM_CLEAN_UP:
        TRY(outline_read(field.bytes, &outline));
        item->step_id = (int64_t)outline.last[CLEAN_UP_STEP_ID].value;
        return NULL;
    case ITEM_SYNC:
        return NULL;
    }
    return unimplemented("tensorworkerd does not know queue items of kind %u", field.number);
}

struct status *read_enqueue(struct arena *arena, struct wire_reader bytes,
                            struct queue_request *request)
{
    struct outline outline;

    TRY(outline_read(bytes, &outline));
    request->context_id = outline.last[REQUEST_CONTEXT_ID].value;
    request->item_count = outline.counts[ENQUEUE_ITEM];
    ARENA_TRY(arena, request->items, request->item_count);
    for (size_t i = 0; i < request->item_count; i++)
        TRY(read_item(arena, next_field(&bytes, ENQUEUE_ITEM).bytes, &request->items[i]));
    return NULL;
}

/* Packed or not, a field's bytes are varints. */
static struct status *read_output_numbers(struct arena *arena, const struct outline *request,
                                          struct operation *operation)
{
    struct wire_reader rest = request->whole;
    struct buffer numbers = {0};
    uint64_t number;

    for (size_t i = 0; i < request->counts[COMPONENT_OUTPUT_NUMBER]; i++) {
        struct wire_field field = next_field(&rest, COMPONENT_OUTPUT_NUMBER);

        while (wire_read_varint(&field.bytes, &number))
            buffer_append(&numbers, &(int64_t){(int32_t)number}, sizeof(int64_t));
    }
    return arena_take_array(arena, &numbers, sizeof(int64_t), &operation->output_numbers,
                            &operation->output_number_count);
}

struct status *read_run_component(struct arena *arena, struct wire_reader bytes,
                                  struct queue_request *request)
{
    struct outline outline;

    TRY(outline_read(bytes, &outline));
    request->context_id = outline.last[REQUEST_CONTEXT_ID].value;
    request->item_count = 1;
    ARENA_TRY(arena, request->items, 1);
    TRY(read_operation(arena, outline.last[COMPONENT_OPERATION].bytes, request->items));
    if (request->items->operation->kind != CALLS_COMPONENT)
        return status_new(STATUS_INTERNAL, "RunComponentFunction runs only component functions");
    return read_output_numbers(arena, &outline, request->items->operation);
}
