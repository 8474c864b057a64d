#include "kernels/containers/pieces.h"

#include <inttypes.h>

#include "base/memory.h"

/* Ops report sizes as int32. */
#define MOST_PIECES INT32_MAX

static struct status *check_count(int64_t count)
{
    if (count < 0 || count > MOST_PIECES)
        return invalid_argument(
            "cannot hold %" PRId64 " elements: a size must be non-negative and below 2^31", count);
    return NULL;
}

struct status *array_reserve(void *array, int64_t *capacity, int64_t needed, size_t size)
{
    int64_t larger = MAX(needed, 2 * *capacity);
    void **items = array, *block;

    TRY(check_count(needed));
    if (needed <= *capacity)
        return NULL;
    TRY(bulk_alloc(larger * size, &block));
    if (*capacity)
        memcpy(block, *items, *capacity * size);
    bulk_free(*items, *capacity * size);
    *items = block;
    *capacity = larger;
    return NULL;
}

struct status *pieces_resize(struct pieces *pieces, int64_t count)
{
    TRY(array_reserve(&pieces->items, &pieces->capacity, count, sizeof *pieces->items));
    while (pieces->count < count)
        pieces->items[pieces->count++] = NULL;
    while (pieces->count > count)
        object_unref(pieces_pop(pieces));
    return NULL;
}

struct status *pieces_append(struct pieces *pieces, const struct tensor *tensor)
{
    TRY(pieces_resize(pieces, pieces->count + 1));
    pieces->items[pieces->count - 1] = object_ref(tensor);
    return NULL;
}

void pieces_done(struct pieces *pieces)
{
    tensors_release(pieces->items, pieces->count);
    bulk_free(pieces->items, pieces->capacity * sizeof *pieces->items);
    *pieces = (struct pieces){0};
}

struct status *check_room_for_tensors(int64_t count)
{
    TRY(check_count(count));
    TRY(budget_charge(count * sizeof(struct tensor)));
    budget_refund(count * sizeof(struct tensor));
    return NULL;
}

struct status *shape_of_row(const struct shape *shape, struct shape *row)
{
    struct shape rest = {shape->rank == SHAPE_UNKNOWN ? SHAPE_UNKNOWN : shape->rank - 1};

    if (!shape->rank)
        return invalid_argument("expected at least a vector, but got a scalar");
    for (int axis = 0; axis < rest.rank; axis++)
        rest.dims[axis] = shape->dims[axis + 1];
    *row = rest;
    return NULL;
}

static struct status *incompatible(const struct shape *a, const struct shape *b)
{
    if (a->rank != b->rank)
        return invalid_argument(
            "Incompatible ranks during merge: %d vs. %d, of element shapes %s and %s", a->rank,
            b->rank, PARTIAL_SHAPE_STRING(a), PARTIAL_SHAPE_STRING(b));
    return invalid_argument("Incompatible shapes during merge: %s vs. %s, as element shapes",
                            PARTIAL_SHAPE_STRING(a), PARTIAL_SHAPE_STRING(b));
}

struct status *shape_merge(struct shape *partial, const struct shape *other)
{
    if (!shape_is_compatible(partial, other))
        return incompatible(partial, other);
    if (partial->rank == SHAPE_UNKNOWN)
        *partial = *other;
    for (int axis = 0; axis < other->rank; axis++)
        if (partial->dims[axis] == SHAPE_UNKNOWN)
            partial->dims[axis] = other->dims[axis];
    return NULL;
}

struct status *tensor_take(const struct tensor *tensor, struct tensor **taken)
{
    if (!tensor_is_exclusive(tensor))
        return tensor_copy(tensor, taken);
    *taken = object_ref(tensor);
    return NULL;
}

/* Cutting. The pieces are copies: a view would keep the whole alive, and could change with it. */

static struct status *copy_part(const struct tensor *tensor, int64_t first_row,
                                const struct shape *shape, struct tensor **copy)
{
    int64_t row_size = shape_product(&tensor->shape, 1, tensor->shape.rank);

    return tensor_of(tensor->dtype, shape, tensor_element(tensor, first_row * row_size), copy);
}

struct status *tensor_copy_row(const struct tensor *tensor, int64_t row, struct tensor **copy)
{
    struct shape shape;

    TRY(shape_of_row(&tensor->shape, &shape));
    return copy_part(tensor, row, &shape, copy);
}

struct kept_pieces {
    struct object object;
    struct pieces pieces;
};

static void kept_pieces_destroy(void *self)
{
    pieces_done(&((struct kept_pieces *)self)->pieces);
    mem_free(self);
}

struct status *kernel_pieces(struct kernel_call *call, int64_t count, struct pieces **pieces)
{
    struct kept_pieces *kept = mem_zalloc(1, sizeof *kept);

    if (!kept)
        return status_no_memory();
    object_init(&kept->object, kept_pieces_destroy);
    TRY(kernel_keep(call, kept));
    *pieces = &kept->pieces;
    return pieces_resize(*pieces, count);
}

struct status *cut_into_rows(struct kernel_call *call, size_t input, struct pieces **rows)
{
    const struct tensor *whole = call->inputs[input];
    struct shape shape;

    TRY(shape_of_row(&whole->shape, &shape));
    TRY(check_room_for_tensors(whole->shape.dims[0]));
    TRY(kernel_pieces(call, whole->shape.dims[0], rows));
    for (int64_t row = 0; row < (*rows)->count; row++)
        TRY(copy_part(whole, row, &shape, &(*rows)->items[row]));
    return NULL;
}

struct status *cut_by_lengths(struct kernel_call *call, size_t input, size_t lengths_input,
                              struct pieces **runs)
{
    const struct tensor *whole = call->inputs[input], *lengths = call->inputs[lengths_input];
    struct shape shape = whole->shape, row;
    int64_t done = 0, i = 0;

    TRY(shape_of_row(&whole->shape, &row));
    TRY(kernel_check_rank(call, lengths_input, 1, "lengths"));
    TRY(kernel_pieces(call, lengths->count, runs));
    for (; i < lengths->count; i++, done += shape.dims[0]) {
        shape.dims[0] = tensor_integer(lengths, i);
        if (shape.dims[0] < 0)
            return invalid_argument("Invalid value in lengths: %" PRId64, shape.dims[0]);
        if (shape.dims[0] > whole->shape.dims[0] - done)
            break;
        TRY(copy_part(whole, done, &shape, &(*runs)->items[i]));
    }
    if (i < lengths->count || done != whole->shape.dims[0])
        return invalid_argument("the sum of lengths must be the tensor's %" PRId64 " rows",
                                whole->shape.dims[0]);
    return NULL;
}

/* Joining */

static struct status *check_known(const struct shape *shape)
{
    if (!shape_is_known(shape))
        return invalid_argument(
            "no element is set, so none completes the non-fully-defined element_shape: %s",
            PARTIAL_SHAPE_STRING(shape));
    return NULL;
}

struct status *pieces_common_shape(const struct pieces *pieces, struct shape *partial)
{
    for (int64_t i = 0; i < pieces->count; i++)
        if (pieces->items[i])
            TRY(shape_merge(partial, &pieces->items[i]->shape));
    return check_known(partial);
}

/* Each piece is `lengths[i]` rows long, or one if that is NULL. */
static struct status *output_joined(struct kernel_call *call, const struct pieces *pieces,
                                    int64_t rows, const struct shape *row, const int64_t *lengths)
{
    struct shape shape = *SHAPE_OF(rows);
    struct tensor *output;

    TRY(shape_append_range(&shape, row, 0, row->rank));
    TRY(kernel_output(call, 0, &shape, &output));

    int64_t row_size = shape_product(&shape, 1, shape.rank);
    for (int64_t i = 0, done = 0; i < pieces->count; i++) {
        int64_t size = row_size * (lengths ? lengths[i] : 1);

        if (pieces->items[i])
            elements_copy(output->dtype, tensor_element(output, done), pieces->items[i]->data,
                          size);
        else
            elements_zero(output->dtype, tensor_element(output, done), size);
        done += size;
    }
    return NULL;
}

struct status *output_stacked(struct kernel_call *call, const struct pieces *pieces,
                              struct shape partial)
{
    TRY(pieces_common_shape(pieces, &partial));
    return output_joined(call, pieces, pieces->count, &partial, NULL);
}

struct status *output_concatenated(struct kernel_call *call, const struct pieces *pieces,
                                   struct shape partial_row, int64_t *lengths)
{
    int64_t rows = 0;

    for (int64_t i = 0; i < pieces->count; i++) {
        const struct tensor *piece = pieces->items[i];
        struct shape row;

        if (piece) {
            TRY(shape_of_row(&piece->shape, &row));
            TRY(shape_merge(&partial_row, &row));
            lengths[i] = piece->shape.dims[0];
        }
        if (lengths[i] < 0 || __builtin_add_overflow(rows, lengths[i], &rows))
            return invalid_argument("the length of element %" PRId64 " is unknown or too large", i);
    }
    TRY(check_known(&partial_row));
    TRY(output_joined(call, pieces, rows, &partial_row, lengths));
    return kernel_output_integers(call, 1, SHAPE_OF(pieces->count), lengths);
}

/* In an image */

static void save_piece(struct image_writer *writer, void *tensor)
{
    image_put_tensor(writer, tensor);
}

void pieces_put(struct image_writer *writer, const struct pieces *pieces)
{
    for (int64_t i = 0; i < pieces->count; i++)
        image_put_item(writer, save_piece, pieces->items[i]);
    image_end_list(writer);
}

static struct status *load_piece(struct image_reader *reader, void *pieces)
{
    struct tensor *tensor;

    TRY(image_get_tensor(reader, DT_INVALID, &tensor));
    return pieces_append(pieces, tensor);
}

struct status *pieces_get(struct image_reader *reader, enum dtype dtype, bool may_be_unset,
                          struct pieces *pieces)
{
    TRY(image_get_list(reader, load_piece, pieces));
    for (int64_t i = 0; i < pieces->count; i++) {
        const struct tensor *piece = pieces->items[i];

        if (piece ? dtype != DT_INVALID && piece->dtype != dtype : !may_be_unset)
            return image_malformed("sequence of tensors");
    }
    return NULL;
}
