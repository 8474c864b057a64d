/* Choosing each element from one of several operands. */
#include "kernels/math/formula.h"
#include "kernels/registry.h"

/* Elements are only moved, so one loop serves all dtypes of a size. */
#define DEFINE_SELECT(size)                                                                        \
    static struct status *select_##size(const struct strip *strip)                                 \
    {                                                                                              \
        const struct strip s = *strip;                                                             \
                                                                                                   \
        for (int64_t i = 0; i < s.count; i++)                                                      \
            memmove((char *)s.out + i * size, chosen(&s, i, size), size);                          \
        return NULL;                                                                               \
    }

static inline const void *chosen(const struct strip *strip, int64_t index, int64_t size)
{
    int operand = ((const b8_stored *)strip->in[0])[index * strip->step[0]] ? 1 : 2;

    return (const char *)strip->in[operand] + index * strip->step[operand] * size;
}

DEFINE_SELECT(1)
DEFINE_SELECT(2)
DEFINE_SELECT(4)
DEFINE_SELECT(8)
DEFINE_SELECT(16)

static struct status *select_boxed(const struct strip *strip)
{
    void **out = strip->out;

    for (int64_t i = 0; i < strip->count; i++) {
        void *box = object_ref(*(void *const *)chosen(strip, i, sizeof box));

        object_unref(out[i]);
        out[i] = box;
    }
    return NULL;
}

static struct status *prepare_select(struct kernel_setup *setup)
{
    static strip_fn *const by_size[] = {
        [1] = select_1, [2] = select_2, [4] = select_4, [8] = select_8, [16] = select_16};
    enum dtype dtype = setup->output_types[0];
    struct loop *loop = setup->state;

    loop->run = dtype_is_boxed(dtype) ? select_boxed : by_size[dtype_size(dtype)];
    return NULL;
}

/* The condition is a scalar, has an element for each element, or has one for each row. */
static struct status *run_select(struct kernel_call *call)
{
    struct tensor *operands[] = {call->inputs[0], call->inputs[1], call->inputs[2]};
    const struct tensor *condition = operands[0];
    const struct shape *shape = &operands[1]->shape;
    struct tensor *out;

    TRY(check_same_shapes(operands[1], operands[2]));
    if (condition->shape.rank == 0) {
        kernel_forward(call, 0, operands[tensor_integer(condition, 0) ? 1 : 2]);
        return NULL;
    }
    if (condition->shape.rank == 1 && shape->rank > 1 && condition->count == shape->dims[0])
        TRY(elementwise_column(call, condition, shape->rank, &operands[0]));
    else
        TRY(check_same_shapes(condition, operands[1]));
    TRY(kernel_output_in_place(call, 0, shape, ANY_OPERAND(3), &out));
    return elementwise_into(call, call->state, out, operands, 3);
}

/* As in TensorFlow, the lower bound wins where the bounds cross. */
#define AT_MOST(x, limit) ((limit) < (x) ? (limit) : (x))
#define AT_LEAST(x, limit) ((x) < (limit) ? (limit) : (x))
#define CLIP(x, low, high) AT_LEAST(AT_MOST(x, high), low)

EACH_REAL(TERNARY, clip, CLIP(x, y, z))
EACH_COMPLEX(TERNARY, clip,
             __builtin_complex(CLIP(creal(x), creal(y), creal(z)),
                               CLIP(cimag(x), cimag(y), cimag(z))))
OP(clip, EACH_NUMBER, );

static struct status *run_clip(struct kernel_call *call)
{
    for (size_t bound = 1; bound <= 2; bound++)
        if (call->inputs[bound]->shape.rank != 0)
            TRY(check_same_shapes(call->inputs[0], call->inputs[bound]));
    return elementwise_run(call);
}

static const struct elementwise_op broadcasting = {.same_shapes = false};

static const struct kernel kernels[] = {
    {"Select", run_select, prepare_select, sizeof(struct loop)},
    {"SelectV2", elementwise_run, prepare_select, sizeof(struct loop), &broadcasting},
    {ELEMENTWISE_BY(run_clip, "ClipByValue", clip)},
};

const struct kernel_family select_kernels = KERNEL_FAMILY("Comparison and logic", kernels);
