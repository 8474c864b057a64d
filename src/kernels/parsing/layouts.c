#include "kernels/parsing/layouts.h"

#include <inttypes.h>

#include "kernels/array/window.h"

struct column {
    struct kernel_call *call;
    const struct batch *batch;
    const struct feature *feature;
    struct cells cells;
    int64_t examples;
    bool is_batch, is_list;
};

static size_t output_index(const struct column *column, size_t nth)
{
    return column->feature->output + nth * column->feature->stride;
}

static struct status *output_values(const struct column *column, size_t nth)
{
    const struct cells *cells = &column->cells;
    struct tensor *values;

    TRY(kernel_output(column->call, output_index(column, nth), SHAPE_OF(cells->value_count),
                      &values));
    for (int64_t i = 0, at = 0; i < cells->count; at += cells->items[i++].count)
        TRY(cell_copy(&cells->items[i], values, at));
    return NULL;
}

/* Writes the coordinates that this column has, and returns their end. */
static int64_t *put_coordinates(const struct column *column, int64_t *to, int64_t example,
                                int64_t step, int64_t value)
{
    if (column->is_batch)
        *to++ = example;
    if (column->is_list)
        *to++ = step;
    *to++ = value;
    return to;
}

static struct status *output_sparse(const struct column *column)
{
    const struct cells *cells = &column->cells;
    const int64_t rank = column->is_batch + column->is_list + 1;
    struct tensor *indices, *shape;

    TRY(kernel_output(column->call, output_index(column, 0), SHAPE_OF(cells->value_count, rank),
                      &indices));
    TRY(kernel_output(column->call, output_index(column, 2), SHAPE_OF(rank), &shape));
    put_coordinates(column, shape->data, column->examples, cells->most_steps, cells->most_values);

    int64_t *next = indices->data;
    for (int64_t example = 0, i = 0; example < column->examples; example++)
        for (int64_t step = 0; i < cells->starts[example + 1]; step++, i++)
            for (int64_t value = 0; value < cells->items[i].count; value++)
                next = put_coordinates(column, next, example, step, value);
    return output_values(column, 1);
}

/* Without a batch nobody reads these splits, and they have the shape that TensorFlow gives them. */
static struct status *output_example_splits(const struct column *column, const int64_t *splits)
{
    const struct shape *unused = column->batch->of_sequences ? SHAPE_SCALAR : SHAPE_OF(0);

    return kernel_output_integers(column->call, output_index(column, 1),
                                  column->is_batch ? SHAPE_OF(column->examples + 1) : unused,
                                  splits);
}

static struct status *output_ragged(const struct column *column)
{
    const struct cells *cells = &column->cells;
    int64_t *splits;

    TRY(kernel_scratch(column->call, cells->count + 1, sizeof *splits, &splits));
    splits[0] = 0;
    for (int64_t i = 0; i < cells->count; i++)
        splits[i + 1] = splits[i] + cells->items[i].count;
    TRY(output_example_splits(column, column->is_list ? cells->starts : splits));
    if (column->is_list)
        TRY(kernel_output_integers(column->call, output_index(column, 2),
                                   SHAPE_OF(cells->count + 1), splits));
    return output_values(column, 0);
}

/* The output's shape is the batch if there is one, `rows` unless that is SHAPE_UNKNOWN, and the
 * feature's shape from `first_axis` on. */
static struct status *start_dense(const struct column *column, int64_t rows, int first_axis,
                                  const struct tensor *filler, struct tensor **output)
{
    const struct shape *own = column->feature->shape;
    struct shape shape = column->batch->serialized->shape;

    if (rows != SHAPE_UNKNOWN)
        TRY(shape_append(&shape, rows));
    TRY(shape_append_range(&shape, own, first_axis, own->rank));
    return output_filled(column->call, output_index(column, 0), &shape, filler, output);
}

static struct status *wrong_count(const struct column *column, int64_t example, int64_t step,
                                  const char *problem)
{
    const struct feature *feature = column->feature;

    return invalid_argument(
        "Name: %.*s, Key: %.*s, Index: %" PRId64 ".  Number of %s values %s.  values size: %" PRId64
        " but output shape: %s",
        SPAN_ARGS(example_name(column->batch, example)), SPAN_ARGS(feature->key),
        column->is_list ? step : example,
        feature->dtype == DT_STRING ? "bytes" : dtype_name(feature->dtype), problem,
        column->cells.items[column->cells.starts[example] + step].count,
        SHAPE_STRING(feature->shape));
}

static struct status *output_fixed(const struct column *column)
{
    const struct feature *feature = column->feature;
    const struct tensor *fallback = feature->fallback;
    const int64_t size = shape_product(feature->shape, 0, feature->shape->rank);
    struct tensor *output;

    if (fallback->count && !shape_equal(&fallback->shape, feature->shape))
        return invalid_argument(
            "the default of '%.*s' has shape %s, which is not compatible with %s",
            SPAN_ARGS(feature->key), SHAPE_STRING(&fallback->shape), SHAPE_STRING(feature->shape));
    TRY(start_dense(column, SHAPE_UNKNOWN, 0, NULL, &output));
    for (int64_t i = 0; i < column->examples; i++) {
        if (feature->found[i].data && column->cells.items[i].count != size)
            return wrong_count(column, i, 0, "!= expected");
        if (feature->found[i].data)
            TRY(cell_copy(&column->cells.items[i], output, i * size));
        else if (fallback->count)
            elements_copy(output->dtype, tensor_element(output, i * size), fallback->data, size);
        else
            return invalid_argument("Name: %.*s, Feature: %.*s (data type: %s) is required but "
                                    "could not be found.",
                                    SPAN_ARGS(example_name(column->batch, i)),
                                    SPAN_ARGS(feature->key), dtype_name(feature->dtype));
    }
    return NULL;
}

static struct status *output_padded(const struct column *column)
{
    const struct feature *feature = column->feature;
    const int64_t size = shape_product(feature->shape, 1, feature->shape->rank);
    const int64_t rows = size ? column->cells.most_values / size : 0;
    struct tensor *output;

    if (feature->fallback->count != 1)
        return invalid_argument("'%.*s' has a variable length, so its default must contain a "
                                "single element to pad with, and not have shape %s",
                                SPAN_ARGS(feature->key), SHAPE_STRING(&feature->fallback->shape));
    TRY(start_dense(column, rows, 1, feature->fallback, &output));
    for (int64_t i = 0; i < column->examples; i++) {
        const struct cell *cell = &column->cells.items[i];

        if (size ? cell->count % size : cell->count)
            return wrong_count(column, i, 0, "is not a multiple of stride length");
        TRY(cell_copy(cell, output, i * rows * size));
    }
    return NULL;
}

static struct status *output_dense_list(const struct column *column)
{
    const struct feature *feature = column->feature;
    const struct cells *cells = &column->cells;
    const int64_t size = shape_product(feature->shape, 0, feature->shape->rank);
    struct tensor *output;
    int64_t *lengths;

    TRY(kernel_scratch(column->call, column->examples, sizeof *lengths, &lengths));
    TRY(start_dense(column, cells->most_steps, 0, NULL, &output));
    for (int64_t i = 0; i < column->examples; i++) {
        if (!feature->found[i].data && !feature->may_be_missing)
            return invalid_argument("Name: %.*s, Feature list '%.*s' is required but could not be "
                                    "found.  feature_list_dense_missing_assumed_empty can allow "
                                    "that",
                                    SPAN_ARGS(example_name(column->batch, i)),
                                    SPAN_ARGS(feature->key));
        lengths[i] = cells->starts[i + 1] - cells->starts[i];
        for (int64_t step = 0; step < lengths[i]; step++) {
            const struct cell *cell = &cells->items[cells->starts[i] + step];

            if (cell->count != size)
                return wrong_count(column, i, step, "!= expected");
            TRY(cell_copy(cell, output, (i * cells->most_steps + step) * size));
        }
    }
    if (!feature->has_lengths)
        return NULL;
    return kernel_output_integers(column->call, output_index(column, 1),
                                  &column->batch->serialized->shape, lengths);
}

struct status *output_feature(struct kernel_call *call, const struct batch *batch,
                              const struct feature *feature)
{
    struct column column = {
        .call = call,
        .batch = batch,
        .feature = feature,
        .examples = batch->serialized->count,
        .is_batch = batch->serialized->shape.rank > 0,
        .is_list = feature->section == SECTION_LISTS,
    };

    TRY(feature_read_cells(call, batch, feature, &column.cells));
    if (feature->layout == LAYOUT_SPARSE)
        return output_sparse(&column);
    if (feature->layout == LAYOUT_RAGGED)
        return output_ragged(&column);
    if (column.is_list)
        return output_dense_list(&column);
    return shape_is_known(feature->shape) ? output_fixed(&column) : output_padded(&column);
}
