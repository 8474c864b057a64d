/* Ragged tensors inside variants, which is how they pass through loops and datasets. On the wire
 * one is a VariantTensorDataProto whose tensors are the splits and then the values. */
#include <inttypes.h>

#include "base/memory.h"
#include "kernels/array/window.h"
#include "kernels/containers/pieces.h"
#include "kernels/ragged/splits.h"
#include "kernels/registry.h"
#include "tensor/codec.h"

enum {
    FIELD_TYPE_NAME = 1,
    FIELD_TENSORS = 3
};

struct ragged_variant {
    struct variant variant;
    struct pieces parts; /* checked by whoever opens it */
};

static void encode(const struct variant *variant, struct wire_writer *writer)
{
    const struct pieces *parts = &((const struct ragged_variant *)variant)->parts;

    wire_write_bytes_field(writer, FIELD_TYPE_NAME, span_of(variant->type->name));
    for (int64_t i = 0; i < parts->count; i++)
        tensor_encode(writer, FIELD_TENSORS, parts->items[i]);
}

static const struct variant_type ragged_type = {"RaggedTensorVariant", encode};

static void destroy(void *self)
{
    pieces_done(&((struct ragged_variant *)self)->parts);
    bulk_free(self, sizeof(struct ragged_variant));
}

/* Puts a variant with `rank` + 1 NULL parts into an empty element, and lends those. */
static struct status *place_variant(struct tensor *variants, int64_t index, size_t rank,
                                    struct tensor ***parts)
{
    void *block;

    TRY(bulk_alloc(sizeof(struct ragged_variant), &block));

    struct ragged_variant *new = ((void **)variants->data)[index] = block;
    *new = (struct ragged_variant){.variant.type = &ragged_type};
    object_init(&new->variant.object, destroy);
    TRY(pieces_resize(&new->parts, (int64_t)rank + 1));
    *parts = new->parts.items;
    return NULL;
}

static struct status *decode(struct kernel_call *call, const struct encoded_variant *encoded,
                             const struct pieces **parts)
{
    struct wire_reader reader = wire_reader_of(string_span(encoded->message));
    struct span type_name = {0};
    struct wire_field field;
    struct pieces *decoded;

    TRY(kernel_pieces(call, 0, &decoded));
    while (reader.left) {
        if (!wire_read_field(&reader, &field))
            return invalid_argument("a variant that came from another task is malformed");
        if (wire_field_is(&field, FIELD_TYPE_NAME, WIRE_BYTES))
            type_name = wire_span(field.bytes);
        if (wire_field_is(&field, FIELD_TENSORS, WIRE_BYTES)) {
            TRY(pieces_append(decoded, NULL));
            TRY(tensor_decode(field.bytes, &decoded->items[decoded->count - 1]));
        }
    }
    *parts = span_equal(type_name, span_of(ragged_type.name)) && decoded->count ? decoded : NULL;
    return NULL;
}

/* Lends the parts of an element of input 0, or NULL if it holds no ragged tensor. */
static struct status *open_element(struct kernel_call *call, int64_t index,
                                   const struct pieces **parts)
{
    const struct variant *variant = tensor_box(call->inputs[0], index);
    const enum dtype wanted = call->output_types[call->output_count - 1];

    *parts = NULL;
    TRY(object_ref(cancellation_reason(call->cancellation)));
    if (variant && variant->type == &encoded_variant_type)
        TRY(decode(call, (const struct encoded_variant *)variant, parts));
    else if (variant && variant->type == &ragged_type)
        *parts = &((const struct ragged_variant *)variant)->parts;

    const enum dtype found = *parts ? (*parts)->items[(*parts)->count - 1]->dtype : wanted;
    if (found != wanted)
        return invalid_argument("Expected values Tensor dtype: %s, found: %s", dtype_name(wanted),
                                dtype_name(found));
    return NULL;
}

/* Wrapping */

static struct status *prepare_wrap(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "batched_input");
    return NULL;
}

static struct status *wrap_rows(struct kernel_call *call, const struct splits *levels, size_t rank)
{
    const struct tensor *values = call->inputs[rank];
    struct tensor *output, **parts = NULL;

    if (values->shape.rank == 0)
        return invalid_argument("cannot unbatch a rank-0 tensor");

    const int64_t rows = rank ? levels->rows : values->shape.dims[0];
    TRY(check_room_for_tensors(rows));
    TRY(kernel_output(call, 0, SHAPE_OF(rows), &output));
    for (int64_t row = 0; row < rows; row++) {
        struct stretch stretch = {levels, values, row, row + 1};

        TRY(object_ref(cancellation_reason(call->cancellation)));
        TRY(place_variant(output, row, rank ? rank - 1 : 0, &parts));
        if (rank) {
            stretch_descend(&stretch);
            TRY(stretches_join(&stretch, 1, rank - 1, call->inputs[0]->dtype, values, parts));
        } else {
            TRY(tensor_copy_row(values, row, parts));
        }
    }
    return NULL;
}

static struct status *wrap(struct kernel_call *call)
{
    const size_t rank = call->input_count - 1;
    struct tensor *output, **parts = NULL;
    struct splits *levels;

    TRY(splits_read_nested(call, call->inputs, rank, SPLITS_COVER_ALL, &levels));
    if (*(const bool *)call->state)
        return wrap_rows(call, levels, rank);
    TRY(kernel_output(call, 0, SHAPE_SCALAR, &output));
    TRY(place_variant(output, 0, rank, &parts));
    for (size_t i = 0; i <= rank; i++)
        TRY(tensor_take(call->inputs[i], &parts[i]));
    return NULL;
}

/* Unwrapping */

static struct status *prepare_unwrap(struct kernel_setup *setup)
{
    *(int64_t *)setup->state = kernel_attr_int(setup, "input_ragged_rank");
    return NULL;
}

static struct status *open_component(struct kernel_call *call, int64_t index, int64_t rank,
                                     const struct pieces **parts)
{
    TRY(open_element(call, index, parts));
    if (!*parts)
        return invalid_argument("element at index %" PRId64 " doesn't hold a RaggedTensorVariant",
                                index);
    if ((*parts)->count - 1 != rank)
        return invalid_argument("Encoded input RaggedTensorVariant has ragged_rank=%" PRId64
                                ".  Expected ragged_rank=%" PRId64 ".",
                                (*parts)->count - 1, rank);
    if (call->output_count > 1 && (*parts)->items[rank]->shape.rank == 0)
        return invalid_argument("Ragged values must have rank >= 1");
    for (int64_t i = 0; i < rank; i++)
        if ((*parts)->items[i]->dtype != call->output_types[0])
            return invalid_argument("Expected row_splits Tensor dtype: %s, found: %s",
                                    dtype_name(call->output_types[0]),
                                    dtype_name((*parts)->items[i]->dtype));
    return NULL;
}

static struct status *check_alike(const struct tensor *first, const struct tensor *other,
                                  int first_axis)
{
    bool alike = first->shape.rank == other->shape.rank;

    for (int axis = first_axis; alike && axis < first->shape.rank; axis++)
        alike = first->shape.dims[axis] == other->shape.dims[axis];
    if (alike)
        return NULL;
    return invalid_argument("%s, unlike %s and %s",
                            first_axis && first->shape.rank != other->shape.rank
                                ? "Rank of values must match for all components"
                                : "All flat_values must have compatible shapes",
                            SHAPE_STRING(&first->shape), SHAPE_STRING(&other->shape));
}

static struct status *stack_dense(struct kernel_call *call)
{
    const int64_t count = call->inputs[0]->count;
    const struct tensor *first = NULL;
    const struct pieces *parts;
    struct tensor *output = NULL;

    for (int64_t i = 0; i < count; i++) {
        TRY(open_component(call, i, 0, &parts));
        if (!first) {
            struct shape shape = *SHAPE_OF(count);

            first = parts->items[0];
            TRY(shape_append_range(&shape, &first->shape, 0, first->shape.rank));
            TRY(kernel_output(call, 0, &shape, &output));
        }
        TRY(check_alike(first, parts->items[0], 0));
        elements_copy(first->dtype, tensor_element(output, i * first->count), parts->items[0]->data,
                      first->count);
    }
    return count ? NULL : kernel_output(call, 0, SHAPE_OF(0), &output);
}

static struct status *stack_ragged(struct kernel_call *call, size_t rank)
{
    const struct tensor *variants = call->inputs[0];
    const size_t batch_rank = (size_t)variants->shape.rank;
    struct stretch *stretches;
    struct tensor *model;
    int64_t *starts;

    TRY(kernel_temporary(call, call->output_types[batch_rank + rank], SHAPE_OF(0), &model));
    TRY(kernel_scratch(call, variants->count, sizeof *stretches, &stretches));
    TRY(kernel_scratch(call, variants->count + 1, sizeof *starts, &starts));
    starts[0] = 0;
    for (int64_t i = 0; i < variants->count; i++) {
        const struct pieces *parts;
        struct splits *levels;

        TRY(open_component(call, i, (int64_t)rank, &parts));
        TRY(splits_read_nested(call, parts->items, rank, SPLITS_COVER_ALL, &levels));

        struct tensor *values = parts->items[rank];
        model = i ? model : values;
        TRY(check_alike(model, values, 1));
        stretches[i] =
            (struct stretch){levels, values, 0, rank ? levels->rows : values->shape.dims[0]};
        if (__builtin_add_overflow(starts[i], stretches[i].end, &starts[i + 1]))
            return invalid_argument("the components have too many rows");
    }
    TRY(output_uniform_splits(call, &variants->shape));
    TRY(kernel_output_integers(call, batch_rank - 1, SHAPE_OF(variants->count + 1), starts));
    return stretches_join(stretches, variants->count, rank, call->output_types[0], model,
                          call->outputs + batch_rank);
}

static struct status *unwrap(struct kernel_call *call)
{
    const int64_t declared = *(const int64_t *)call->state;
    const int64_t output_rank = (int64_t)call->output_count - 1;
    const int batch_rank = call->inputs[0]->shape.rank;
    const int64_t rank = output_rank ? output_rank - batch_rank : 0;
    const struct pieces *parts;

    if (rank < 0 || (declared != -1 && declared != rank))
        return invalid_argument("output_ragged_rank must be equal to input_ragged_rank + "
                                "encoded_ragged.dims(), but they are %" PRId64 ", %" PRId64
                                " and %d",
                                output_rank, declared, batch_rank);
    if (batch_rank)
        return output_rank ? stack_ragged(call, (size_t)rank) : stack_dense(call);
    TRY(open_component(call, 0, rank, &parts));
    for (int64_t i = 0; i <= rank; i++)
        kernel_forward(call, (size_t)i, parts->items[i]);
    return NULL;
}

/* The values of all components, joined. One that is missing is zeros, as long as its row. */
static struct status *join_gradients(struct kernel_call *call)
{
    const int64_t count = call->inputs[0]->count;
    struct splits splits = {0};
    const struct pieces *parts;
    struct tensor *output;
    struct shape shape;
    int64_t at = 0;

    TRY(kernel_check_rank(call, 2, 1, "dense_values_shape"));
    TRY(kernel_input_shape(call, 2, "dense_values_shape", &shape));
    if (call->inputs[1]->shape.rank)
        TRY(splits_read(call, call->inputs[1], SHAPE_UNKNOWN, SPLITS_COVER_ALL, &splits));
    TRY(output_filled(call, 0, &shape, NULL, &output));

    const int64_t width = shape.rank ? shape_product(&shape, 1, shape.rank) : 1;
    for (int64_t i = 0; i < count; i++) {
        TRY(open_element(call, i, &parts));

        const struct tensor *values = parts ? parts->items[parts->count - 1] : NULL;
        int64_t size = values ? values->count : output->count / count;
        bool overflows = !values && i < splits.rows &&
                         __builtin_mul_overflow(splits.at[i + 1] - splits.at[i], width, &size);

        if (values && count == 1) {
            tensors_release(call->outputs, 1);
            kernel_forward(call, 0, values);
            return NULL;
        }
        if (overflows || size > output->count - at)
            return invalid_argument("the gradients do not fit shape %s", SHAPE_STRING(&shape));
        if (values)
            elements_copy(output->dtype, tensor_element(output, at), values->data, size);
        at += size;
    }
    if (at < output->count)
        return invalid_argument("the gradients do not fill shape %s", SHAPE_STRING(&shape));
    return NULL;
}

#define RAGGED_TYPES .types = {{"Tvalues", DTYPES_RAGGED}, {"Tsplits", DTYPES_INDEX}}

static const struct kernel kernels[] = {
    {"RaggedTensorToVariant", wrap, prepare_wrap, sizeof(bool), RAGGED_TYPES},
    {"RaggedTensorFromVariant", unwrap, prepare_unwrap, sizeof(int64_t), RAGGED_TYPES},
    {"RaggedTensorToVariantGradient", join_gradients, RAGGED_TYPES},
};

const struct kernel_family ragged_variant_kernels = KERNEL_FAMILY("Ragged tensors", kernels);
