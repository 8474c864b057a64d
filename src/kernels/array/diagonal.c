/* The diagonals of matrices. Diagonal 0 is the main one, and those above it are positive. */
#include <inttypes.h>

#include "kernels/array/window.h"
#include "kernels/registry.h"

/* Where a diagonal shorter than the longest sits in its row of the packed form. */
struct alignment {
    bool upper_right, lower_right;
};

/* Neighbouring diagonals of a batch of matrices. Packed, each is a row, the highest first. */
struct band {
    int64_t lowest, highest;
    int64_t rows, columns;
};

enum direction {
    PACK,
    UNPACK
};

static struct status *prepare_alignment(struct kernel_setup *setup)
{
    static const char *const names[] = {"LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"};
    struct alignment *alignment = setup->state;

    if (!kernel_has_attr(setup, "align"))
        return NULL;

    struct span align = kernel_attr_string(setup, "align");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (span_equal(align, span_of(names[i]))) {
            *alignment = (struct alignment){.upper_right = i / 2, .lower_right = i % 2};
            return NULL;
        }
    }
    return invalid_argument("'%.*s' is not an alignment", SPAN_ARGS(align));
}

/* The first version of each op has no input `k`, and means the main diagonal. */
static struct status *read_band(const struct kernel_call *call, size_t index, struct band *band)
{
    *band = (struct band){0};
    if (index >= call->input_count)
        return NULL;

    const struct tensor *k = call->inputs[index];
    if (k->shape.rank > 1 || k->count < 1 || k->count > 2)
        return invalid_argument("k must have one or two elements, not shape %s",
                                SHAPE_STRING(&k->shape));
    band->lowest = tensor_integer(k, 0);
    band->highest = tensor_integer(k, k->count - 1);
    if (band->lowest > band->highest)
        return invalid_argument("k runs backwards, from %" PRId64 " to %" PRId64, band->lowest,
                                band->highest);
    return NULL;
}

static struct status *read_padding(const struct kernel_call *call, size_t index,
                                   const struct tensor **padding)
{
    *padding = index < call->input_count ? call->inputs[index] : NULL;
    return *padding ? kernel_check_rank(call, index, 0, "padding_value") : NULL;
}

static struct status *check_matrices(const struct shape *shape)
{
    if (shape->rank < 2)
        return invalid_argument("the input must be at least 2-dim, but has shape %s",
                                SHAPE_STRING(shape));
    return NULL;
}

static int64_t diagonal_count(const struct band *band)
{
    return band->highest - band->lowest + 1;
}

/* The length of the longest among diagonals [lowest, highest]. */
static int64_t longest(const struct band *band, int64_t lowest, int64_t highest)
{
    return MIN(band->rows + MIN(highest, 0), band->columns - MAX(lowest, 0));
}

/* Checks that the band lies in matrices of this shape, and finds the shape of its packed form. */
static struct status *fit_band(struct band *band, const struct shape *matrices,
                               struct shape *packed)
{
    *packed = *matrices;
    TRY(check_matrices(matrices));
    band->rows = matrices->dims[matrices->rank - 2];
    band->columns = matrices->dims[matrices->rank - 1];
    for (int i = 0; i < 2; i++) {
        int64_t k = i ? band->highest : band->lowest;

        if (k != 0 && (k <= -band->rows || k >= band->columns))
            return invalid_argument("shape %s has no diagonal %" PRId64, SHAPE_STRING(matrices), k);
    }
    packed->rank -= 2;
    if (diagonal_count(band) > 1)
        packed->dims[packed->rank++] = diagonal_count(band);
    packed->dims[packed->rank++] = longest(band, band->lowest, band->highest);
    return NULL;
}

static void move_band(const struct kernel_call *call, const struct band *band,
                      const struct tensor *matrices, const struct tensor *packed,
                      enum direction direction)
{
    const struct alignment *alignment = call->state;
    const int64_t batch = shape_product(&matrices->shape, 0, matrices->shape.rank - 2);
    const int64_t width = packed->shape.dims[packed->shape.rank - 1];

    for (int64_t k = band->lowest; k <= band->highest && packed->count; k++) {
        int64_t length = MAX(longest(band, k, k), 0);
        bool right = k > 0   ? alignment->upper_right
                     : k < 0 ? alignment->lower_right
                             : alignment->upper_right && alignment->lower_right;
        struct window diagonal = {matrices, .offset = k > 0 ? k : -k * band->columns};
        struct window row = {packed, (band->highest - k) * width + (right ? width - length : 0)};

        window_append(&diagonal, batch, band->rows * band->columns);
        window_append(&diagonal, length, band->columns + 1);
        window_append(&row, batch, diagonal_count(band) * width);
        window_append(&row, length, 1);
        if (direction == PACK)
            window_copy(call, &row, &diagonal);
        else
            window_copy(call, &diagonal, &row);
    }
}

/* A size of -1 is inferred from the length of the diagonals; two make the matrix square. */
static struct status *choose_size(const struct kernel_call *call, int64_t length, struct band *band)
{
    const int64_t fewest_rows = length - MIN(band->highest, 0);
    const int64_t fewest_columns = length + MAX(band->lowest, 0);
    int64_t rows = -1, columns = -1;

    if (call->input_count > 1) {
        TRY(kernel_input_integer(call, 2, "num_rows", &rows));
        TRY(kernel_input_integer(call, 3, "num_cols", &columns));
    }
    if (rows == -1 && columns == -1)
        rows = columns = MAX(fewest_rows, fewest_columns);
    band->rows = rows == -1 ? fewest_rows : rows;
    band->columns = columns == -1 ? fewest_columns : columns;
    if (longest(band, band->lowest, band->highest) != length)
        return invalid_argument("diagonals of length %" PRId64 " do not fit a %" PRId64
                                " by %" PRId64 " matrix",
                                length, band->rows, band->columns);
    return NULL;
}

static struct status *run_matrix_diag(struct kernel_call *call)
{
    const struct tensor *packed = call->inputs[0], *padding;
    struct shape shape = packed->shape;
    struct tensor *matrices;
    struct band band;

    TRY(read_band(call, 1, &band));
    TRY(read_padding(call, 4, &padding));
    if (!shape.rank)
        return invalid_argument("the diagonal must be at least 1-dim, but is a scalar");
    shape.rank -= diagonal_count(&band) > 1 ? 2 : 1;
    if (shape.rank < 0 ||
        (diagonal_count(&band) > 1 && shape.dims[shape.rank] != diagonal_count(&band)))
        return invalid_argument("shape %s does not hold %" PRId64 " diagonals",
                                SHAPE_STRING(&packed->shape), diagonal_count(&band));
    TRY(choose_size(call, packed->shape.dims[packed->shape.rank - 1], &band));
    TRY(shape_append(&shape, band.rows));
    TRY(shape_append(&shape, band.columns));
    TRY(output_filled(call, 0, &shape, padding, &matrices));
    move_band(call, &band, matrices, packed, UNPACK);
    return NULL;
}

static struct status *run_matrix_diag_part(struct kernel_call *call)
{
    const struct tensor *padding;
    struct tensor *packed;
    struct shape shape;
    struct band band;

    TRY(read_band(call, 1, &band));
    TRY(read_padding(call, 2, &padding));
    TRY(fit_band(&band, &call->inputs[0]->shape, &shape));
    TRY(output_filled(call, 0, &shape, padding, &packed));
    move_band(call, &band, call->inputs[0], packed, PACK);
    return NULL;
}

static struct status *run_matrix_set_diag(struct kernel_call *call)
{
    const struct tensor *packed = call->inputs[1];
    struct tensor *matrices;
    struct shape shape;
    struct band band;

    TRY(read_band(call, 2, &band));
    TRY(fit_band(&band, &call->inputs[0]->shape, &shape));
    if (!shape_equal(&packed->shape, &shape))
        return invalid_argument("the diagonals must have shape %s, not %s", SHAPE_STRING(&shape),
                                SHAPE_STRING(&packed->shape));
    TRY(output_writable_copy(call, &matrices));
    move_band(call, &band, matrices, packed, UNPACK);
    return NULL;
}

/* How many diagonals to keep on one side; a negative number keeps all. */
static struct status *read_reach(const struct kernel_call *call, size_t index, const char *what,
                                 int64_t most, int64_t *reach)
{
    TRY(kernel_input_integer(call, index, what, reach));
    if (*reach > most)
        return invalid_argument("%s is %" PRId64 ", which is more than %" PRId64, what, *reach,
                                most);
    if (*reach < 0)
        *reach = most;
    return NULL;
}

static struct status *run_matrix_band_part(struct kernel_call *call)
{
    const struct shape *shape = &call->inputs[0]->shape;
    struct tensor *output;
    int64_t below, above;

    TRY(check_matrices(shape));

    const int64_t rows = shape->dims[shape->rank - 2], columns = shape->dims[shape->rank - 1];
    TRY(read_reach(call, 1, "num_lower", rows, &below));
    TRY(read_reach(call, 2, "num_upper", columns, &above));
    TRY(output_writable_copy(call, &output));
    for (int64_t start = 0, row = 0; start < output->count; start += columns) {
        int64_t begin = MIN(MAX(row - below, 0), columns), end = MIN(row + above + 1, columns);

        elements_zero(output->dtype, tensor_element(output, start), begin);
        elements_zero(output->dtype, tensor_element(output, start + end), columns - end);
        row = (row + 1) % rows;
    }
    return NULL;
}

/* Diag and DiagPart take a tensor of shape S + S as a square matrix. */
static struct window main_diagonal(const struct tensor *square, int64_t side)
{
    return (struct window){square, .rank = 1, .axes = {{side, side + 1}}};
}

static struct status *run_diag(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    struct shape shape = input->shape;
    struct tensor *square;

    if (shape.rank == 0)
        return invalid_argument("the diagonal must not be a scalar");
    TRY(shape_append_range(&shape, &input->shape, 0, input->shape.rank));
    TRY(output_filled(call, 0, &shape, NULL, &square));

    const struct window to = main_diagonal(square, input->count);
    const struct window from = window_as(input, SHAPE_OF(input->count));
    window_copy(call, &to, &from);
    return NULL;
}

static struct status *run_diag_part(struct kernel_call *call)
{
    const struct shape *whole = &call->inputs[0]->shape;
    struct shape first = {0}, second = {0};

    TRY(shape_append_range(&first, whole, 0, whole->rank / 2));
    TRY(shape_append_range(&second, whole, whole->rank / 2, whole->rank));
    if (!shape_equal(&first, &second))
        return invalid_argument("the two halves of shape %s differ", SHAPE_STRING(whole));

    const struct window from = main_diagonal(call->inputs[0], shape_product(&first, 0, first.rank));
    return window_output(call, 0, &from, &first);
}

#define BANDED(op, run)                                                                            \
    {                                                                                              \
        op, run, prepare_alignment, sizeof(struct alignment)                                       \
    }

static const struct kernel kernels[] = {
    {"Diag", run_diag},
    {"DiagPart", run_diag_part},
    BANDED("MatrixDiag", run_matrix_diag),
    BANDED("MatrixDiagV2", run_matrix_diag),
    BANDED("MatrixDiagV3", run_matrix_diag),
    BANDED("MatrixDiagPart", run_matrix_diag_part),
    BANDED("MatrixDiagPartV2", run_matrix_diag_part),
    BANDED("MatrixDiagPartV3", run_matrix_diag_part),
    BANDED("MatrixSetDiag", run_matrix_set_diag),
    BANDED("MatrixSetDiagV2", run_matrix_set_diag),
    BANDED("MatrixSetDiagV3", run_matrix_set_diag),
    {"MatrixBandPart", run_matrix_band_part, .types = {{"Tindex", DTYPES_INDEX}}},
};

const struct kernel_family diagonal_kernels = KERNEL_FAMILY("Making tensors", kernels);
