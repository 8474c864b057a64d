/* The initialisers of tf.train.warm_start: a matrix from a checkpoint, with its rows and columns
 * moved from where an old vocabulary had them to where a new one has. */
#include <inttypes.h>

#include "base/map.h"
#include "checkpoint/checkpoint.h"
#include "kernels/files/lines.h"
#include "kernels/registry.h"

#define ABSENT (-1)

struct vocabulary_range {
    int64_t offset, count; /* in the new vocabulary */
    int64_t old_count;     /* -1 for all */
};

static struct status *prepare_range(struct kernel_setup *setup)
{
    struct vocabulary_range *range = setup->state;

    *range = (struct vocabulary_range){kernel_attr_int(setup, "new_vocab_offset"),
                                       kernel_attr_int(setup, "num_new_vocab"),
                                       kernel_attr_int(setup, "old_vocab_size")};
    if (MIN(range->offset, range->count) < 0 || MAX(range->offset, range->count) > INT32_MAX)
        return invalid_argument("new_vocab_offset and num_new_vocab must be in [0, 2^31)");
    return NULL;
}

/* Keeps the first `count` words, or all if that is negative. */
static struct status *read_words(struct kernel_call *call, size_t input, int64_t count,
                                 struct arena *arena, struct lines *words)
{
    TRY(kernel_check_rank(call, input, 0, "a vocabulary's file name"));

    struct span path = tensor_string(call->inputs[input], 0);
    if (!path.size)
        return invalid_argument("a vocabulary's file name cannot be empty");
    TRY(lines_read(call->storage, path, arena, words));
    if (count > (int64_t)words->count)
        return invalid_argument("%.*s has %zu lines, but %" PRId64 " are needed", SPAN_ARGS(path),
                                words->count, count);
    if (count >= 0)
        words->count = (size_t)count;
    for (size_t i = 0; i < words->count; i++)
        if (!words->list[i].size)
            return invalid_argument("line %zu of %.*s is empty", i + 1, SPAN_ARGS(path));
    return NULL;
}

static struct status *index_words(struct lines words, struct map_entry *entries, struct map *index)
{
    for (size_t i = 0; i < words.count; i++) {
        struct span word = words.list[i];

        if (map_find(index, word.data, word.size))
            return failed_precondition("the old vocabulary has %.*s twice", SPAN_ARGS(word));
        TRY(map_insert(index, &entries[i], word.data, word.size));
    }
    return NULL;
}

static struct status *run_generate_remapping(struct kernel_call *call)
{
    const struct vocabulary_range *range = call->state;
    struct map_entry *entries;
    struct tensor *remapping;
    struct lines new, old;
    struct map index = {0};
    struct arena *arena;
    int64_t present = 0;

    TRY(arena_new(&arena));
    TRY(kernel_keep(call, arena));
    TRY(read_words(call, 0, range->offset + range->count, arena, &new));
    TRY(read_words(call, 1, range->old_count, arena, &old));
    TRY(kernel_scratch(call, (int64_t)old.count, sizeof *entries, &entries));
    TRY(kernel_output(call, 0, SHAPE_OF(range->count), &remapping));

    struct status *status = index_words(old, entries, &index);
    for (int64_t i = 0; i < range->count && !status; i++) {
        struct span word = new.list[range->offset + i];
        const struct map_entry *found = map_find(&index, word.data, word.size);

        ((int64_t *)remapping->data)[i] = found ? found - entries : ABSENT;
        present += found != NULL;
    }
    map_clear(&index);
    TRY(status);
    return kernel_output_integers(call, 1, SHAPE_SCALAR, &present);
}

/* The inputs of LoadAndRemapMatrix. */
enum {
    PREFIX,
    NAME,
    OLD_ROWS,
    OLD_COLUMNS,
    FILLERS
};

static struct status *prepare_shape(struct kernel_setup *setup)
{
    *(struct shape *)setup->state =
        *SHAPE_OF(kernel_attr_int(setup, "num_rows"), kernel_attr_int(setup, "num_cols"));
    return NULL;
}

static struct status *read_matrix(struct kernel_call *call, struct tensor **matrix)
{
    struct checkpoint_reader *reader;

    if (call->inputs[PREFIX]->count != 1 || call->inputs[NAME]->count != 1)
        return invalid_argument("ckpt_path and old_tensor_name must each be one string");
    TRY(checkpoint_open(call->storage, tensor_string(call->inputs[PREFIX], 0), call->cancellation,
                        &reader));
    TRY(kernel_keep(call, reader));
    TRY(checkpoint_read(reader, tensor_string(call->inputs[NAME], 0), NULL, DT_FLOAT, matrix));
    TRY(kernel_keep(call, *matrix));
    if ((*matrix)->shape.rank != 2)
        return invalid_argument("the old tensor has shape %s, and is no matrix",
                                SHAPE_STRING(&(*matrix)->shape));
    return NULL;
}

/* For each of `count` new positions, the old one, which is below `limit`, or a negative number. */
static struct status *read_remapping(struct kernel_call *call, size_t input, const char *what,
                                     int64_t count, int64_t limit, int64_t **positions)
{
    if (!shape_equal(&call->inputs[input]->shape, SHAPE_OF(count)))
        return invalid_argument("%s must have shape [%" PRId64 "], not %s", what, count,
                                SHAPE_STRING(&call->inputs[input]->shape));
    TRY(kernel_input_integers(call, input, what, positions));
    for (int64_t i = 0; i < count; i++)
        if ((*positions)[i] >= limit)
            return invalid_argument("%s[%" PRId64 "] is beyond the old matrix", what, i);
    return NULL;
}

/* Returns how many cells the old matrix lacks. They take the fillers in turn, while those last. */
static int64_t fill_matrix(struct tensor *new, const struct tensor *old, const int64_t *rows,
                           const int64_t *columns, const struct tensor *fillers)
{
    const float *from = old->data;
    float *to = new->data;
    int64_t lacking = 0;

    for (int64_t i = 0; i < new->shape.dims[0]; i++) {
        for (int64_t j = 0; j < new->shape.dims[1]; j++, to++) {
            int64_t column = columns ? columns[j] : j;

            if (rows[i] >= 0 && column >= 0)
                *to = from[rows[i] * old->shape.dims[1] + column];
            else if (lacking++ < fillers->count)
                *to = ((const float *)fillers->data)[lacking - 1];
        }
    }
    return lacking;
}

static struct status *run_load_and_remap(struct kernel_call *call)
{
    const struct shape *shape = call->state;
    int64_t *rows = NULL, *columns = NULL;
    struct tensor *old = NULL, *new;

    TRY(read_matrix(call, &old));
    TRY(read_remapping(call, OLD_ROWS, "row_remapping", shape->dims[0], old->shape.dims[0], &rows));
    if (call->inputs[OLD_COLUMNS]->count)
        TRY(read_remapping(call, OLD_COLUMNS, "col_remapping", shape->dims[1], old->shape.dims[1],
                           &columns));
    else if (old->shape.dims[1] != shape->dims[1])
        return invalid_argument("without col_remapping, a matrix of shape %s cannot become %s",
                                SHAPE_STRING(&old->shape), SHAPE_STRING(shape));
    TRY(kernel_output(call, 0, shape, &new));

    int64_t lacking = fill_matrix(new, old, rows, columns, call->inputs[FILLERS]);
    if (lacking != call->inputs[FILLERS]->count)
        return invalid_argument("%" PRId64 " cells need initializing_values, which has %" PRId64,
                                lacking, call->inputs[FILLERS]->count);
    return NULL;
}

static const struct kernel kernels[] = {
    {"GenerateVocabRemapping", run_generate_remapping, prepare_range,
     sizeof(struct vocabulary_range), .flags = KERNEL_BLOCKS},
    {"LoadAndRemapMatrix", run_load_and_remap, prepare_shape, sizeof(struct shape),
     .flags = KERNEL_BLOCKS},
};

const struct kernel_family remap_kernels = KERNEL_FAMILY("Checkpoints and files", kernels);
