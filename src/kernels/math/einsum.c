/* Einsum. Each operand is rearranged into a stack of matrices, and summed over the labels that only
 * it has. The product of the two is then rearranged into the result. */
#include <inttypes.h>

#include "kernels/math/cast.h"
#include "kernels/math/matmul.h"
#include "kernels/math/reduction.h"
#include "kernels/math/walk.h"
#include "kernels/registry.h"

/* A label is a character of the equation. The dimensions that an ellipsis stands for get the labels
 * from FIRST_UNNAMED up, starting with the last. */
#define FIRST_UNNAMED (UCHAR_MAX + 1)
#define LABEL_COUNT (FIRST_UNNAMED + SHAPE_MAX_RANK)
#define NO_ELLIPSIS (-1)

/* Where a label appears: any combination of these. */
enum {
    IN_LEFT = 1 << 0,
    IN_RIGHT = 1 << 1,
    IN_RESULT = 1 << 2,

    BATCH = IN_LEFT | IN_RIGHT | IN_RESULT,
    CONTRACTED = IN_LEFT | IN_RIGHT,
};

struct term {
    int count, ellipsis; /* how many labels there are, and how many precede the ellipsis */
    short labels[SHAPE_MAX_RANK];
};

struct equation {
    struct term inputs[2], result;
};

/* An equation applied to the shapes of one call. */
struct contraction {
    struct equation equation; /* with the ellipses spelt out */
    int unnamed;
    int64_t lengths[LABEL_COUNT];
    uint8_t places[LABEL_COUNT];
};

static struct status *append_label(struct term *term, int label)
{
    if (term->count == SHAPE_MAX_RANK)
        return invalid_argument("a term has more than %d dimensions", SHAPE_MAX_RANK);
    term->labels[term->count++] = (short)label;
    return NULL;
}

static bool has_label(const struct term *term, int label)
{
    for (int i = 0; i < term->count; i++)
        if (term->labels[i] == label)
            return true;
    return false;
}

static struct status *parse_term(struct span text, struct term *term)
{
    term->ellipsis = NO_ELLIPSIS;
    while (text.size) {
        if (term->ellipsis == NO_ELLIPSIS && span_take_prefix(&text, "...")) {
            term->ellipsis = term->count;
            continue;
        }
        if (strchr(".,", text.data[0]))
            return invalid_argument("the equation has a '.' or ',' out of place");
        TRY(append_label(term, (unsigned char)text.data[0]));
        text = (struct span){text.data + 1, text.size - 1};
    }
    return NULL;
}

static struct status *prepare_einsum(struct kernel_setup *setup)
{
    struct span text = kernel_attr_string(setup, "equation");
    const char *arrow = text.size ? memmem(text.data, text.size, "->", 2) : NULL;
    struct equation *equation = setup->state;

    if (!arrow)
        return invalid_argument("equation '%.*s' has no '->'", SPAN_ARGS(text));

    struct span inputs = {text.data, arrow - text.data};
    struct span result = {arrow + 2, text.size - inputs.size - 2};
    size_t count = memchr(inputs.data, ',', inputs.size) ? 2 : 1;

    if (count != setup->input_count)
        return invalid_argument("equation '%.*s' is not for %zu inputs", SPAN_ARGS(text),
                                setup->input_count);
    TRY(parse_term(span_take_until(&inputs, ','), &equation->inputs[0]));
    TRY(parse_term(inputs, &equation->inputs[1]));
    return parse_term(result, &equation->result);
}

static struct status *spell_out(const struct term *term, int unnamed, struct term *spelt)
{
    for (int i = 0; i <= term->count; i++) {
        for (int left = unnamed; i == term->ellipsis && left > 0; left--)
            TRY(append_label(spelt, FIRST_UNNAMED + left - 1));
        if (i < term->count)
            TRY(append_label(spelt, term->labels[i]));
    }
    return NULL;
}

static struct status *bind_input(struct contraction *c, const struct term *term, size_t index,
                                 const struct shape *shape)
{
    struct term *spelt = &c->equation.inputs[index];
    int unnamed = shape->rank - term->count;

    if (unnamed < 0 || (unnamed > 0 && term->ellipsis == NO_ELLIPSIS))
        return invalid_argument("input %zu has %d labels but shape %s", index, term->count,
                                SHAPE_STRING(shape));
    TRY(spell_out(term, unnamed, spelt));
    c->unnamed = MAX(c->unnamed, unnamed);
    for (int axis = 0; axis < shape->rank; axis++) {
        int label = spelt->labels[axis];
        int64_t *length = &c->lengths[label], dim = shape->dims[axis];
        bool may_repeat = label >= FIRST_UNNAMED;

        if (!c->places[label] || (may_repeat && *length == 1))
            *length = dim;
        if (dim != *length && !(may_repeat && dim == 1))
            return invalid_argument("axis %d of input %zu, of shape %s, should be %" PRId64, axis,
                                    index, SHAPE_STRING(shape), *length);
        c->places[label] |= may_repeat ? BATCH : IN_LEFT << index;
    }
    return NULL;
}

static struct status *bind_result(struct contraction *c, const struct term *term,
                                  struct shape *shape)
{
    if (c->unnamed && term->ellipsis == NO_ELLIPSIS)
        return invalid_argument("the inputs have unnamed dimensions, but the result has no '...'");
    TRY(spell_out(term, c->unnamed, &c->equation.result));
    for (int axis = 0; axis < c->equation.result.count; axis++) {
        int label = c->equation.result.labels[axis];

        if (!c->places[label])
            return invalid_argument("no input has the result's label '%c'", label);
        c->places[label] |= IN_RESULT;
        TRY(shape_append(shape, c->lengths[label]));
    }
    return NULL;
}

/* Appends to `order`, once each, the labels of `from` that appear in exactly `places`, and gives
 * the number of positions that they span. */
static struct status *take_labels(const struct contraction *c, const struct term *from,
                                  unsigned places, struct term *order, int64_t *span)
{
    *span = 1;
    for (int i = 0; i < from->count; i++) {
        if (c->places[from->labels[i]] == places && !has_label(order, from->labels[i])) {
            TRY(append_label(order, from->labels[i]));
            *span *= c->lengths[from->labels[i]];
        }
    }
    return NULL;
}

/* Visits the positions of `order` in a tensor whose axes have the labels of `term`. A label that is
 * there twice moves along the diagonal, and one that is missing or broadcast does not move. */
static void walk_labels(const struct contraction *c, const struct term *order,
                        const struct term *term, const struct shape *shape, struct walk *walk)
{
    walk_init(walk);
    for (int i = order->count - 1; i >= 0; i--) {
        struct walk_axis step = {.length = c->lengths[order->labels[i]]};

        for (int axis = 0; axis < term->count; axis++)
            if (term->labels[axis] == order->labels[i] && shape->dims[axis] != 1)
                step.strides[0] += shape_product(shape, axis + 1, shape->rank);
        walk_extend(walk, step);
    }
}

static bool is_in_order(const struct walk *walk, const struct shape *shape)
{
    return walk->count == shape_product(shape, 0, shape->rank) && walk->rank == 1 &&
           walk->axes[0].strides[0] <= 1;
}

enum direction {
    PACK,
    UNPACK
};

/* Copies between the places in `strided` that `walk` visits and consecutive ones in `packed`. */
static void transfer(const struct walk *walk, struct tensor *strided, struct tensor *packed,
                     enum direction direction)
{
    int64_t stride = walk->axes[0].strides[0], size = (int64_t)dtype_size(packed->dtype);
    struct walk_cursor run;

    for (walk_start(&run, walk, 0, walk->count); run.length; walk_advance(&run)) {
        char *there = tensor_element(strided, run.offsets[0]);
        char *here = tensor_element(packed, run.position);
        int64_t together = stride == 1 ? run.length : 1;

        for (int64_t i = 0; i < run.length; i += together) {
            if (direction == PACK)
                memcpy(here + i * size, there + i * stride * size, together * size);
            else
                memcpy(there + i * stride * size, here + i * size, together * size);
        }
    }
}

static struct status *reshaped(struct kernel_call *call, const struct tensor *tensor,
                               const struct shape *shape, struct tensor **view)
{
    TRY(tensor_view(tensor, shape, 0, view));
    return kernel_keep(call, *view);
}

/* Makes an input into [batch, kept, contracted], or into its transpose if it is stored so. */
static struct status *make_factor(struct kernel_call *call, const struct contraction *c,
                                  size_t index, struct factor *factor)
{
    const struct term *term = &c->equation.inputs[index], *left = &c->equation.inputs[0];
    struct tensor *input = call->inputs[index], *packed;
    bool contracted_last = term->count && c->places[term->labels[term->count - 1]] == CONTRACTED;
    int64_t batch, kept, contracted, summed;
    struct term order = {0};
    struct walk walk;

    TRY(take_labels(c, &c->equation.result, BATCH, &order, &batch));
    if (!contracted_last)
        TRY(take_labels(c, left, CONTRACTED, &order, &contracted));
    TRY(take_labels(c, term, IN_LEFT << index | IN_RESULT, &order, &kept));
    if (contracted_last)
        TRY(take_labels(c, left, CONTRACTED, &order, &contracted));
    TRY(take_labels(c, term, IN_LEFT << index, &order, &summed));

    struct shape shape = {
        4,
        {batch, contracted_last ? kept : contracted, contracted_last ? contracted : kept, summed}};
    int64_t count;

    TRY(shape_count(&shape, &count));
    walk_labels(c, &order, term, &input->shape, &walk);
    shape.rank -= summed == 1;
    if (is_in_order(&walk, &input->shape)) {
        TRY(reshaped(call, input, &shape, &packed));
    } else {
        TRY(kernel_temporary(call, input->dtype, &shape, &packed));
        transfer(&walk, input, packed, PACK);
    }
    *factor = (struct factor){packed, contracted_last == (index == 0) ? AS_STORED : TRANSPOSED};
    if (summed == 1)
        return NULL;

    struct reducer sum = sum_reducer(input->dtype);

    shape.rank--;
    TRY(kernel_temporary(call, input->dtype, &shape, &factor->tensor));
    return reduce_into(call, &sum, packed, AXIS(3), factor->tensor);
}

/* The result with each label once, in the order: batch, left, right. */
static struct status *contract(struct kernel_call *call, const struct contraction *c,
                               struct tensor **packed)
{
    enum dtype dtype = call->output_types[0];
    struct factor left, right;
    struct tensor *product;
    struct shape shape;

    TRY(make_factor(call, c, 0, &left));
    if (call->input_count == 1) {
        *packed = left.tensor;
        return NULL;
    }
    TRY(make_factor(call, c, 1, &right));
    TRY(matmul_shape(left, right, &shape));
    TRY(kernel_temporary(call, matmul_working_dtype(dtype), &shape, &product));
    TRY(matmul_into(call, left, right, product));
    return cast_temporary(call, product, dtype, packed);
}

static struct status *deliver(struct kernel_call *call, const struct contraction *c,
                              struct tensor *packed, const struct shape *shape)
{
    const struct term *result = &c->equation.result;
    struct term order = {0};
    struct tensor *out;
    struct walk walk;
    int64_t span;

    TRY(take_labels(c, result, BATCH, &order, &span));
    for (size_t i = 0; i < call->input_count; i++)
        TRY(take_labels(c, &c->equation.inputs[i], IN_LEFT << i | IN_RESULT, &order, &span));
    walk_labels(c, &order, result, shape, &walk);
    if (is_in_order(&walk, shape))
        return kernel_output_view(call, 0, packed, shape, 0);
    TRY(kernel_output(call, 0, shape, &out));
    if (order.count < result->count) /* off the diagonal */
        elements_zero(out->dtype, out->data, out->count);
    transfer(&walk, out, packed, UNPACK);
    return NULL;
}

static struct status *run_einsum(struct kernel_call *call)
{
    const struct equation *equation = call->state;
    struct contraction contraction = {0};
    struct shape shape = {0};
    struct tensor *packed;
    int64_t count;

    for (size_t i = 0; i < call->input_count; i++)
        TRY(bind_input(&contraction, &equation->inputs[i], i, &call->inputs[i]->shape));
    TRY(bind_result(&contraction, &equation->result, &shape));
    TRY(shape_count(&shape, &count));
    if (count == 0)
        return kernel_output(call, 0, &shape, &packed);
    TRY(contract(call, &contraction, &packed));
    return deliver(call, &contraction, packed, &shape);
}

static const struct kernel kernels[] = {
    {"Einsum", run_einsum, prepare_einsum, sizeof(struct equation),
     .types = {{"T", DTYPES_NUMBER}}},
};

const struct kernel_family einsum_kernels = KERNEL_FAMILY("Matrix products", kernels);
