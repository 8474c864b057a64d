/* The ops on tensor lists. A list is a value: an op that changes one outputs another, which is the
 * same memory if nobody else holds the input. So a loop that pushes n elements takes n steps. */
#include <inttypes.h>

#include "kernels/containers/tensor_list.h"
#include "kernels/registry.h"

struct list_attributes {
    enum dtype dtype;           /* DT_INVALID if the op has none */
    struct shape element_shape; /* of the older concatenation */
    int64_t expected_count;     /* of a stacking, or -1 */
    bool may_grow;              /* when an item is set */
};

static struct status *prepare_list(struct kernel_setup *setup)
{
    struct list_attributes *attributes = setup->state;

    if (kernel_has_attr(setup, "element_dtype"))
        attributes->dtype = kernel_attr_type(setup, "element_dtype");
    if (kernel_has_attr(setup, "num_elements"))
        attributes->expected_count = kernel_attr_int(setup, "num_elements");
    if (kernel_has_attr(setup, "resize_if_index_out_of_bounds"))
        attributes->may_grow = kernel_attr_bool(setup, "resize_if_index_out_of_bounds");
    if (kernel_has_attr(setup, "element_shape"))
        return kernel_attr_shape(setup, "element_shape", &attributes->element_shape);
    return NULL;
}

static const struct list_attributes *attributes_of(const struct kernel_call *call)
{
    return call->state;
}

/* Inputs and outputs */

static struct status *open_list(struct kernel_call *call, size_t input, int64_t index,
                                const struct tensor_list **list)
{
    enum dtype dtype = attributes_of(call)->dtype;

    TRY(tensor_list_open(call, tensor_box(call->inputs[input], index), &list_type, list));
    if (dtype && dtype != (*list)->header.dtype)
        return invalid_argument("Invalid data type: the list holds %s, not %s",
                                dtype_name((*list)->header.dtype), dtype_name(dtype));
    return NULL;
}

static struct status *input_list(struct kernel_call *call, const struct tensor_list **list)
{
    TRY(kernel_check_rank(call, 0, 0, "the list"));
    return open_list(call, 0, 0, list);
}

static struct status *input_scalar(const struct kernel_call *call, size_t index, const char *what,
                                   int64_t *value)
{
    TRY(kernel_check_rank(call, index, 0, what));
    return kernel_input_integer(call, index, what, value);
}

/* A partial shape: -1 stands for an unknown dimension, or as a scalar for an unknown rank. */
static struct status *input_element_shape(const struct kernel_call *call, size_t index,
                                          struct shape *shape)
{
    bool is_scalar = !call->inputs[index]->shape.rank;

    TRY(kernel_input_shape(call, index, "element_shape", shape));
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < SHAPE_UNKNOWN || (is_scalar && shape->dims[axis] != SHAPE_UNKNOWN))
            return invalid_argument("element_shape must be -1, or a vector with nothing below -1");
    if (is_scalar)
        shape->rank = SHAPE_UNKNOWN;
    return NULL;
}

/* What an input and the list together know of the elements' shape. */
static struct status *merged_element_shape(const struct kernel_call *call, size_t index,
                                           const struct tensor_list *list, struct shape *shape)
{
    TRY(input_element_shape(call, index, shape));
    return shape_merge(shape, &list->header.element_shape);
}

static struct status *output_new_list(struct kernel_call *call, size_t shape_input, int64_t count,
                                      struct tensor_list **list)
{
    struct tensor_list_header header = {.dtype = attributes_of(call)->dtype, .max_count = -1};

    TRY(input_element_shape(call, shape_input, &header.element_shape));
    return kernel_output_list(call, &list_type, &header, count, list);
}

/* Makes the first output the lists of the first input, for `edit` to change. */
static struct status *output_same_lists(struct kernel_call *call)
{
    if (!tensor_is_exclusive(call->inputs[0]))
        return tensor_copy(call->inputs[0], &call->outputs[0]);
    kernel_forward(call, 0, call->inputs[0]);
    return NULL;
}

/* Lends one list of the first output, which only that output holds. */
static struct status *edit(struct kernel_call *call, int64_t index, struct tensor_list **list)
{
    struct tensor_list **place = tensor_element(call->outputs[0], index);
    const struct tensor_list *original;

    TRY(open_list(call, 0, index, &original));
    if (original != *place || !object_is_unique(original)) {
        TRY(kernel_keep(call, object_ref(*place)));
        elements_zero(DT_VARIANT, place, 1);
        TRY(tensor_list_new(&list_type, &original->header, original->pieces.count, place));
        (*place)->depth = original->depth;
        for (int64_t i = 0; i < original->pieces.count; i++)
            (*place)->pieces.items[i] = object_ref(original->pieces.items[i]);
    }
    *list = *place;
    return NULL;
}

static struct status *edit_input_list(struct kernel_call *call, struct tensor_list **list)
{
    TRY(kernel_check_rank(call, 0, 0, "the list"));
    TRY(output_same_lists(call));
    return edit(call, 0, list);
}

static struct status *check_index(const struct tensor_list *list, const char *verb, int64_t index)
{
    if (index < 0 || index >= list->pieces.count)
        return invalid_argument("Trying to %s element %" PRId64 " in a list with %" PRId64
                                " elements.",
                                verb, index, list->pieces.count);
    return NULL;
}

static struct status *check_fits(const struct tensor_list *list, const struct shape *shape)
{
    if (!shape_is_compatible(&list->header.element_shape, shape))
        return invalid_argument(
            "cannot give an element of incompatible shape to a list: %s does not fit %s",
            SHAPE_STRING(shape), PARTIAL_SHAPE_STRING(&list->header.element_shape));
    return NULL;
}

/* Grows the list if `index` is past its end. */
static struct status *put(struct tensor_list *list, int64_t index, const struct tensor *element)
{
    if (index >= list->pieces.count)
        TRY(pieces_resize(&list->pieces, index + 1));
    TRY(check_index(list, "modify", index));
    return tensor_list_set(list, index, element);
}

static struct status *append_all(struct tensor_list *list, const struct pieces *pieces)
{
    for (int64_t i = 0; i < pieces->count; i++)
        TRY(put(list, list->pieces.count, pieces->items[i]));
    return NULL;
}

/* Making */

static struct status *make_empty(struct kernel_call *call)
{
    struct tensor_list *list;

    TRY(output_new_list(call, 0, 0, &list));
    return input_scalar(call, 1, "max_num_elements", &list->header.max_count);
}

static struct status *reserve(struct kernel_call *call)
{
    struct tensor_list *list;
    int64_t count;

    TRY(input_scalar(call, 1, "num_elements", &count));
    return output_new_list(call, 0, count, &list);
}

static struct status *check_rows_fit(const struct tensor_list *list, const struct tensor *whole)
{
    struct shape row;

    TRY(shape_of_row(&whole->shape, &row));
    return check_fits(list, &row);
}

static struct status *from_tensor(struct kernel_call *call)
{
    struct tensor_list *list;
    struct pieces *rows;

    TRY(output_new_list(call, 1, 0, &list));
    TRY(check_rows_fit(list, call->inputs[0]));
    TRY(cut_into_rows(call, 0, &rows));
    return append_all(list, rows);
}

static struct status *split(struct kernel_call *call)
{
    struct shape declared_row, row;
    struct tensor_list *list;
    struct pieces *runs;

    TRY(output_new_list(call, 1, 0, &list));
    TRY(shape_of_row(&list->header.element_shape, &declared_row));
    TRY(shape_of_row(&call->inputs[0]->shape, &row));
    TRY(shape_merge(&declared_row, &row));
    TRY(cut_by_lengths(call, 0, 2, &runs));
    return append_all(list, runs);
}

/* The indices are the input after the tensor. */
static struct status *scatter_rows(struct kernel_call *call, size_t input, struct tensor_list *list,
                                   bool may_grow)
{
    const struct tensor *indices = call->inputs[input + 1];
    struct pieces *rows;

    TRY(cut_into_rows(call, input, &rows));
    if (rows->count != indices->count)
        return invalid_argument("Invalid number of rows: %" PRId64 " for %" PRId64 " indices",
                                rows->count, indices->count);
    for (int64_t i = 0; i < rows->count; i++) {
        int64_t index = tensor_integer(indices, i);

        if (!may_grow)
            TRY(check_index(list, "scatter to", index));
        TRY(put(list, index, rows->items[i]));
    }
    return NULL;
}

static struct status *scatter(struct kernel_call *call)
{
    struct tensor_list *list;
    int64_t count = -1;

    if (call->input_count > 3)
        TRY(input_scalar(call, 3, "num_elements", &count));
    TRY(output_new_list(call, 2, count == -1 ? 0 : count, &list));
    TRY(check_rows_fit(list, call->inputs[0]));
    return scatter_rows(call, 0, list, count == -1);
}

/* Changing */

static struct status *scatter_into(struct kernel_call *call)
{
    struct tensor_list *list;

    TRY(kernel_check_rank(call, 2, 1, "indices"));
    TRY(edit_input_list(call, &list));
    return scatter_rows(call, 1, list, true);
}

static struct status *push_back(struct kernel_call *call)
{
    struct tensor_list *list;

    TRY(edit_input_list(call, &list));
    TRY(check_fits(list, &call->inputs[1]->shape));
    if (list->header.max_count >= 0 && list->pieces.count >= list->header.max_count)
        return invalid_argument("Tried to push item into a full list of %" PRId64 " elements",
                                list->pieces.count);
    return put(list, list->pieces.count, call->inputs[1]);
}

static struct status *push_back_batch(struct kernel_call *call)
{
    struct pieces *rows;
    struct tensor_list *list;

    TRY(kernel_check_rank(call, 0, 1, "input_handles"));
    TRY(cut_into_rows(call, 1, &rows));
    if (rows->count != call->inputs[0]->count)
        return invalid_argument("%" PRId64 " lists need as many rows, not %" PRId64,
                                call->inputs[0]->count, rows->count);
    TRY(output_same_lists(call));
    for (int64_t i = 0; i < rows->count; i++) {
        TRY(edit(call, i, &list));
        TRY(check_fits(list, &rows->items[i]->shape));
        TRY(put(list, list->pieces.count, rows->items[i]));
    }
    return NULL;
}

static struct status *pop_back(struct kernel_call *call)
{
    struct tensor_list *list;
    struct shape shape;

    TRY(edit_input_list(call, &list));
    if (!list->pieces.count)
        return invalid_argument("Trying to pop from an empty list.");
    call->outputs[1] = pieces_pop(&list->pieces);
    if (call->outputs[1])
        return NULL;
    TRY(merged_element_shape(call, 1, list, &shape));
    TRY(pieces_common_shape(&(struct pieces){0}, &shape));
    return tensor_zeros(list->header.dtype, &shape, &call->outputs[1]);
}

static struct status *set_item(struct kernel_call *call)
{
    struct tensor_list *list;
    int64_t index;

    TRY(kernel_input_integer(call, 1, "index", &index));
    TRY(edit_input_list(call, &list));
    TRY(check_fits(list, &call->inputs[2]->shape));
    if (!attributes_of(call)->may_grow)
        TRY(check_index(list, "modify", index));
    return put(list, index, call->inputs[2]);
}

static struct status *resize(struct kernel_call *call)
{
    struct tensor_list *list;
    int64_t count;

    TRY(input_scalar(call, 1, "size", &count));
    TRY(edit_input_list(call, &list));
    return pieces_resize(&list->pieces, count);
}

static struct status *concatenate_lists(struct kernel_call *call)
{
    const struct tensor_list *tail;
    struct tensor_list *list;

    if (!shape_equal(&call->inputs[0]->shape, &call->inputs[1]->shape))
        return invalid_argument("the batches of lists have shapes %s and %s",
                                SHAPE_STRING(&call->inputs[0]->shape),
                                SHAPE_STRING(&call->inputs[1]->shape));
    TRY(output_same_lists(call));
    for (int64_t i = 0; i < call->inputs[0]->count; i++) {
        TRY(open_list(call, 1, i, &tail));
        TRY(edit(call, i, &list));
        if (!shape_equal(&list->header.element_shape, &tail->header.element_shape))
            return invalid_argument("the lists have element shapes %s and %s",
                                    SHAPE_STRING(&list->header.element_shape),
                                    SHAPE_STRING(&tail->header.element_shape));
        TRY(append_all(list, &tail->pieces));
    }
    return NULL;
}

/* Reading */

static struct status *length(struct kernel_call *call)
{
    const struct tensor_list *list;

    TRY(input_list(call, &list));
    return kernel_output_integers(call, 0, SHAPE_SCALAR, &list->pieces.count);
}

static struct status *element_shape(struct kernel_call *call)
{
    const struct tensor_list *list;

    TRY(input_list(call, &list));

    const struct shape *shape = &list->header.element_shape;
    if (shape->rank == SHAPE_UNKNOWN)
        return kernel_output_integers(call, 0, SHAPE_SCALAR, &(int64_t){SHAPE_UNKNOWN});
    return kernel_output_integers(call, 0, SHAPE_OF(shape->rank), shape->dims);
}

static struct status *get_item(struct kernel_call *call)
{
    const struct tensor_list *list;
    struct shape shape;
    int64_t index;

    TRY(input_list(call, &list));
    TRY(kernel_input_integer(call, 1, "index", &index));
    TRY(check_index(list, "access", index));
    kernel_forward(call, 0, list->pieces.items[index]);
    if (call->outputs[0])
        return NULL;
    TRY(merged_element_shape(call, 2, list, &shape));
    if (!shape_is_known(&shape))
        TRY(pieces_common_shape(&list->pieces, &shape));
    return tensor_zeros(list->header.dtype, &shape, &call->outputs[0]);
}

static struct status *stack(struct kernel_call *call)
{
    int64_t expected = attributes_of(call)->expected_count;
    const struct tensor_list *list;
    struct shape shape;

    TRY(input_list(call, &list));
    if (expected != -1 && expected != list->pieces.count)
        return invalid_argument("expected a list of %" PRId64 " elements, but it has %" PRId64,
                                expected, list->pieces.count);
    TRY(merged_element_shape(call, 1, list, &shape));
    return output_stacked(call, &list->pieces, shape);
}

static struct status *gather(struct kernel_call *call)
{
    const struct tensor_list *list;
    struct pieces *chosen;
    struct shape shape;
    int64_t *indices;

    TRY(input_list(call, &list));
    TRY(merged_element_shape(call, 2, list, &shape));
    TRY(kernel_input_integers(call, 1, "indices", &indices));
    TRY(kernel_pieces(call, call->inputs[1]->count, &chosen));
    for (int64_t i = 0; i < chosen->count; i++) {
        TRY(check_index(list, "gather", indices[i]));
        chosen->items[i] = object_ref(list->pieces.items[indices[i]]);
    }
    return output_stacked(call, chosen, shape);
}

/* The first dimension that is declared or that all elements share, if there is one. */
static struct status *usual_length(const struct pieces *pieces, int64_t *length)
{
    bool is_declared = *length != SHAPE_UNKNOWN;

    for (int64_t i = 0; i < pieces->count; i++) {
        const struct tensor *piece = pieces->items[i];

        if (!piece || !piece->shape.rank || piece->shape.dims[0] == *length)
            continue;
        if (is_declared)
            return invalid_argument("element %" PRId64 " has shape %s, not %" PRId64 " rows", i,
                                    SHAPE_STRING(&piece->shape), *length);
        if (*length != SHAPE_UNKNOWN) {
            *length = SHAPE_UNKNOWN;
            break;
        }
        *length = piece->shape.dims[0];
    }
    return NULL;
}

/* The newer op is also given the lengths of elements that are not set. */
static struct status *concatenate(struct kernel_call *call)
{
    const struct tensor *given = call->input_count > 2 ? call->inputs[2] : NULL;
    struct shape shape = attributes_of(call)->element_shape, row;
    const struct tensor_list *list;
    int64_t *lengths;

    TRY(input_list(call, &list));
    if (given)
        TRY(merged_element_shape(call, 1, list, &shape));
    TRY(shape_of_row(&shape, &row));

    int64_t usual = given && shape.rank > 0 ? shape.dims[0] : SHAPE_UNKNOWN;
    if (!shape_is_known(&list->header.element_shape))
        TRY(usual_length(&list->pieces, &usual));
    TRY(kernel_scratch(call, list->pieces.count, sizeof *lengths, &lengths));
    for (int64_t i = 0; i < list->pieces.count; i++)
        lengths[i] = given && i < given->count ? tensor_integer(given, i) : usual;
    return output_concatenated(call, &list->pieces, row, lengths);
}

#define LIST_OP(op, run)                                                                           \
    {                                                                                              \
        op, run, prepare_list, sizeof(struct list_attributes)                                      \
    }

static const struct kernel kernels[] = {
    LIST_OP("EmptyTensorList", make_empty),
    LIST_OP("TensorListReserve", reserve),
    LIST_OP("TensorListFromTensor", from_tensor),
    LIST_OP("TensorListSplit", split),
    LIST_OP("TensorListScatter", scatter),
    LIST_OP("TensorListScatterV2", scatter),
    LIST_OP("TensorListScatterIntoExistingList", scatter_into),
    LIST_OP("TensorListPushBack", push_back),
    LIST_OP("TensorListPushBackBatch", push_back_batch),
    LIST_OP("TensorListPopBack", pop_back),
    LIST_OP("TensorListSetItem", set_item),
    LIST_OP("TensorListResize", resize),
    LIST_OP("TensorListConcatLists", concatenate_lists),
    LIST_OP("TensorListLength", length),
    LIST_OP("TensorListElementShape", element_shape),
    LIST_OP("TensorListGetItem", get_item),
    LIST_OP("TensorListStack", stack),
    LIST_OP("TensorListGather", gather),
    LIST_OP("TensorListConcat", concatenate),
    LIST_OP("TensorListConcatV2", concatenate),
};

const struct kernel_family list_kernels = KERNEL_FAMILY("Stacks, tensor arrays and lists", kernels);
