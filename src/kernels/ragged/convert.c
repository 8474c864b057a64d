/* Ragged tensors as dense and sparse ones. */
#include <inttypes.h>

#include "kernels/array/window.h"
#include "kernels/ragged/splits.h"
#include "kernels/registry.h"

enum {
    INPUT_SHAPE,
    INPUT_VALUES,
    INPUT_DEFAULT,
    INPUT_PARTITIONS
};

/* The place of an item that lies outside the output. */
#define CROPPED (-1)

struct partitioning {
    bool starts_with_size;
    int rank;
    bool by_row_ids[SHAPE_MAX_RANK];
};

/* One ragged dimension. */
struct level {
    struct splits splits;
    int64_t *row_ids; /* if there are no splits */
    int64_t items;
};

static struct status *prepare_to_tensor(struct kernel_setup *setup)
{
    struct partitioning *partitioning = setup->state;
    const struct span *types;
    size_t count;

    TRY(kernel_attr_strings(setup, "row_partition_types", &types, &count));
    if (count != setup->input_count - INPUT_PARTITIONS || count > SHAPE_MAX_RANK)
        return invalid_argument("row_partition_types must name each partition, and %d at most",
                                SHAPE_MAX_RANK);
    partitioning->starts_with_size = span_equal(types[0], span_of("FIRST_DIM_SIZE"));
    for (size_t i = partitioning->starts_with_size; i < count; i++) {
        bool by_row_ids = i > 0 && span_equal(types[i], span_of("VALUE_ROWIDS"));

        if (!by_row_ids && !span_equal(types[i], span_of("ROW_SPLITS")))
            return invalid_argument("row_partition_types cannot have '%.*s' at position %zu",
                                    SPAN_ARGS(types[i]), i);
        partitioning->by_row_ids[partitioning->rank++] = by_row_ids;
    }
    return partitioning->rank ? NULL : invalid_argument("row_partition_types has no partition");
}

static struct status *read_levels(struct kernel_call *call, struct level *levels, int64_t *rows)
{
    const struct partitioning *partitioning = call->state;
    const struct tensor *first = call->inputs[INPUT_PARTITIONS],
                        *values = call->inputs[INPUT_VALUES];
    size_t input = INPUT_PARTITIONS + partitioning->starts_with_size;

    if (first->count == 0)
        return invalid_argument("the first partition requires at least one element");

    const int64_t outermost =
        partitioning->starts_with_size ? tensor_integer(first, 0) : first->count - 1;
    int64_t parents = outermost;
    for (int i = 0; i < partitioning->rank; parents = levels[i++].items, input++) {
        struct level *level = &levels[i];

        if (partitioning->by_row_ids[i]) {
            TRY(kernel_input_indices(call, input, "value_rowids", parents, &level->row_ids));
            level->items = call->inputs[input]->count;
            continue;
        }
        TRY(splits_read(call, call->inputs[input], SHAPE_UNKNOWN, SPLITS_COVER_ALL,
                        &level->splits));
        if (level->splits.rows > parents)
            return invalid_argument("partition %d has more rows than the one above has items", i);
        level->items = level->splits.at[level->splits.rows];
    }
    if (values->shape.rank == 0 || parents > values->shape.dims[0])
        return invalid_argument("values of shape %s are too few for partitions of %" PRId64,
                                SHAPE_STRING(&values->shape), parents);
    *rows = outermost;
    return NULL;
}

static int64_t longest_row(const struct level *level)
{
    int64_t longest = 0;

    if (level->splits.at)
        return splits_longest_row(&level->splits);
    for (int64_t i = 0, length = 0; i < level->items; i++) {
        length = i && level->row_ids[i] == level->row_ids[i - 1] ? length + 1 : 1;
        longest = MAX(longest, length);
    }
    return longest;
}

/* Changes the bounding shape to the one that was asked for, where that is known. */
static struct status *apply_requested_shape(const struct kernel_call *call, struct shape *shape)
{
    const struct partitioning *partitioning = call->state;
    const struct tensor *requested = call->inputs[INPUT_SHAPE];

    if (requested->shape.rank == 0 && tensor_integer(requested, 0) == SHAPE_UNKNOWN)
        return NULL;
    if (requested->shape.rank == 0 || requested->count != shape->rank)
        return invalid_argument("rt_input.shape and shape are incompatible: rt_input.rank = %d but "
                                "shape.rank = %" PRId64,
                                shape->rank, requested->count);
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t size = tensor_integer(requested, axis);

        if (size == SHAPE_UNKNOWN)
            continue;
        if (axis > partitioning->rank && size != shape->dims[axis])
            return invalid_argument("rt_input.shape and shape are incompatible: rt_input.shape[%d] "
                                    "= %" PRId64 " but shape[%d] = %" PRId64,
                                    axis, shape->dims[axis], axis, size);
        shape->dims[axis] = size;
    }
    return NULL;
}

/* Replaces the places of a level's rows with those of its items. The outermost rows have no array:
 * the first `kept_rows` of them stay where they are. */
static struct status *place_items(struct kernel_call *call, const struct level *level,
                                  int64_t kept_rows, int64_t width, int64_t **places)
{
    const int64_t *of_rows = *places;
    int64_t *of_items;

    TRY(kernel_scratch(call, level->items, sizeof *of_items, &of_items));
    for (int64_t i = 0, row = 0, column = 0; i < level->items; i++, column++) {
        const int64_t previous = row;

        if (level->splits.at)
            while (level->splits.at[row + 1] <= i)
                row++;
        else
            row = level->row_ids[i];
        column = row == previous ? column : 0;

        const int64_t parent = of_rows ? of_rows[row] : row < kept_rows ? row : CROPPED;
        of_items[i] = parent == CROPPED || column >= width ? CROPPED : parent * width + column;
    }
    *places = of_items;
    return NULL;
}

static void copy_to_places(struct tensor *output, const struct tensor *values,
                           const int64_t *places, int64_t count)
{
    const int64_t width = shape_product(&values->shape, 1, values->shape.rank);

    for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
        if (places[begin] == CROPPED)
            continue;
        while (end < count && places[end] == places[end - 1] + 1)
            end++;
        elements_copy(values->dtype, tensor_element(output, places[begin] * width),
                      tensor_element(values, begin * width), (end - begin) * width);
    }
}

static struct status *to_tensor(struct kernel_call *call)
{
    const int rank = ((const struct partitioning *)call->state)->rank;
    const struct tensor *values = call->inputs[INPUT_VALUES], *filler = call->inputs[INPUT_DEFAULT];
    struct level levels[SHAPE_MAX_RANK] = {0};
    struct shape shape = {.rank = 1};
    struct window background;
    struct tensor *output;
    int64_t *places = NULL;

    if (filler->shape.rank >= values->shape.rank)
        return invalid_argument("default_value.shape=%s and rt_input.flat_values.shape=%s are "
                                "incompatible: the default's rank must be less",
                                SHAPE_STRING(&filler->shape), SHAPE_STRING(&values->shape));
    TRY(read_levels(call, levels, &shape.dims[0]));
    for (int i = 0; i < rank; i++)
        TRY(shape_append(&shape, longest_row(&levels[i])));
    TRY(shape_append_range(&shape, &values->shape, 1, values->shape.rank));
    TRY(apply_requested_shape(call, &shape));
    TRY(kernel_output(call, 0, &shape, &output));
    TRY(status_prefix(window_broadcast(filler, &shape, &background),
                      "default_value.shape=%s and rt_input.flat_values.shape=%s are incompatible: ",
                      SHAPE_STRING(&filler->shape), SHAPE_STRING(&values->shape)));
    if (output->count == 0)
        return NULL;
    window_gather(call, output, &background);
    for (int i = 0; i < rank; i++)
        TRY(place_items(call, &levels[i], shape.dims[0], shape.dims[i + 1], &places));
    copy_to_places(output, values, places, levels[rank - 1].items);
    return NULL;
}

/* `rows` has the row that each level has reached, and elements come in order. */
static void locate_element(const struct splits *levels, int64_t rank, const struct shape *values,
                           int64_t element, int64_t *rows, int64_t *coordinates)
{
    for (int axis = values->rank - 1; axis > 0; axis--) {
        coordinates[rank + axis] = element % values->dims[axis];
        element /= values->dims[axis];
    }
    for (int64_t i = rank; i--; element = rows[i]) {
        while (levels[i].at[rows[i] + 1] <= element)
            rows[i]++;
        coordinates[i + 1] = element - levels[i].at[rows[i]];
    }
    coordinates[0] = element;
}

static struct status *to_sparse(struct kernel_call *call)
{
    const int64_t rank = (int64_t)call->input_count - 1;
    const struct tensor *values = call->inputs[rank];
    const int64_t axes = rank + values->shape.rank;
    struct tensor *indices, *shape;
    struct splits *levels;
    int64_t *rows;

    TRY(splits_read_nested(call, call->inputs, (size_t)rank, SPLITS_COVER_ALL, &levels));
    TRY(kernel_scratch(call, rank, sizeof *rows, &rows));
    TRY(kernel_output(call, 0, SHAPE_OF(values->count, axes), &indices));
    TRY(kernel_output(call, 2, SHAPE_OF(axes), &shape));
    elements_zero(DT_INT64, rows, rank);
    for (int64_t i = 0; i < values->count; i++)
        locate_element(levels, rank, &values->shape, i, rows, tensor_element(indices, i * axes));

    int64_t *dims = shape->data;
    dims[0] = levels->rows;
    for (int64_t i = 1; i < axes; i++)
        dims[i] = i <= rank ? splits_longest_row(&levels[i - 1]) : values->shape.dims[i - rank];
    return kernel_output_view(call, 1, values, SHAPE_OF(values->count), 0);
}

static const struct kernel kernels[] = {
    {"RaggedTensorToTensor", to_tensor, prepare_to_tensor, sizeof(struct partitioning),
     .types = {{"T", DTYPES_RAGGED}, {"Tindex", DTYPES_INDEX}, {"Tshape", DTYPES_INDEX}}},
    {"RaggedTensorToSparse", to_sparse, .types = {{"Tsplits", DTYPES_INDEX}}},
};

const struct kernel_family ragged_conversion_kernels = KERNEL_FAMILY("Ragged tensors", kernels);
