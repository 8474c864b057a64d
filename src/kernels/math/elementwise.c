#include "kernels/math/elementwise.h"

#include "kernels/math/broadcast.h"
#include "kernels/registry.h"

/* A strip this short is not worth a thought about threads. */
#define SHORT_STRIP 256

_Static_assert(STRIP_OPERANDS == WALK_OPERANDS, "a run of a walk becomes a strip");

struct status *loop_of(const struct elementwise_op *op, enum dtype dtype, struct loop *loop)
{
    strip_fn *vector = ISA_SELECT(arithmetic, isa_best())->strips[op->vector][dtype];

    if (!op->loops[dtype])
        return not_found("there is no kernel for dtype %s", dtype_name(dtype));
    *loop = (struct loop){.run = vector ? vector : op->loops[dtype], .cost = op->cost};
    return NULL;
}

struct status *loop_named(const char *name, enum dtype dtype, struct loop *loop)
{
    const struct kernel *kernel = kernel_find(name);

    if (!kernel || kernel->prepare != elementwise_prepare)
        return not_found("%s is not an element-wise op", name);
    return loop_of(kernel->detail, dtype, loop);
}

struct mapping {
    const struct loop *loop;
    struct tensor *out;
    struct tensor *const *operands;
    size_t count;
    struct walk walk;
    struct status *_Atomic failure;
};

static void map_range(void *context, int64_t begin, int64_t end)
{
    struct mapping *mapping = context;
    struct strip strip = {.parameter = mapping->loop->parameter};
    size_t out_size = dtype_size(mapping->out->dtype), sizes[STRIP_OPERANDS] = {0};
    struct walk_cursor run;

    for (size_t i = 0; i < mapping->count; i++) {
        strip.step[i] = mapping->walk.axes[0].strides[i];
        sizes[i] = dtype_size(mapping->operands[i]->dtype);
    }
    for (walk_start(&run, &mapping->walk, begin, end); run.length; walk_advance(&run)) {
        strip.count = run.length;
        strip.out = (char *)mapping->out->data + run.position * out_size;
        for (size_t i = 0; i < mapping->count; i++)
            strip.in[i] = (const char *)mapping->operands[i]->data + run.offsets[i] * sizes[i];

        struct status *failure = mapping->loop->run(&strip);

        if (failure) {
            object_unref(atomic_exchange(&mapping->failure, failure));
            return;
        }
    }
}

static struct status *map_all(const struct kernel_call *call, const struct loop *loop,
                              struct tensor *out, struct tensor *const operands[], size_t count)
{
    struct mapping mapping = {.loop = loop, .out = out, .operands = operands, .count = count};
    const struct shape *shapes[STRIP_OPERANDS];
    int64_t cost = loop->cost + (int64_t)((count + 1) * dtype_size(out->dtype));

    for (size_t i = 0; i < count; i++)
        shapes[i] = &operands[i]->shape;
    broadcast_walk(&mapping.walk, &out->shape, shapes, count);
    kernel_split(call, out->count, cost, map_range, &mapping);
    return mapping.failure;
}

struct status *elementwise_into(const struct kernel_call *call, const struct loop *loop,
                                struct tensor *out, struct tensor *const operands[], size_t count)
{
    struct strip strip = {.out = out->data, .count = out->count, .parameter = loop->parameter};
    bool one_strip = out->count <= SHORT_STRIP;

    if (!out->count)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        strip.in[i] = operands[i]->data;
        strip.step[i] = operands[i]->count > 1;
        one_strip &= operands[i]->count == 1 || operands[i]->count == out->count;
    }
    return one_strip ? loop->run(&strip) : map_all(call, loop, out, operands, count);
}

struct status *elementwise_column(struct kernel_call *call, const struct tensor *vector, int rank,
                                  struct tensor **column)
{
    struct shape shape = {.rank = 1, .dims = {vector->count}};

    while (shape.rank < rank)
        TRY(shape_append(&shape, 1));
    TRY(tensor_view(vector, &shape, 0, column));
    return kernel_keep(call, *column);
}

struct status *elementwise_prepare(struct kernel_setup *setup)
{
    const struct elementwise_op *op = setup->kernel->detail;
    struct loop *loop = setup->state;

    TRY(loop_of(op, setup->input_types[setup->input_count - 1], loop));
    if (op->parameter)
        loop->parameter = kernel_attr_float(setup, op->parameter);
    return NULL;
}

static struct status *incompatible(const struct shape *a, const struct shape *b)
{
    return invalid_argument("Incompatible shapes: %s vs. %s", SHAPE_STRING(a), SHAPE_STRING(b));
}

struct status *check_same_shapes(const struct tensor *a, const struct tensor *b)
{
    return shape_equal(&a->shape, &b->shape) ? NULL : incompatible(&a->shape, &b->shape);
}

struct status *elementwise_run(struct kernel_call *call)
{
    const struct elementwise_op *op = call->kernel->detail;
    const struct shape *shape = &call->inputs[0]->shape;
    struct shape widened[STRIP_OPERANDS];
    struct tensor *out;

    for (size_t i = 1; i < call->input_count; i++) {
        const struct shape *other = &call->inputs[i]->shape;

        if (shape_equal(shape, other))
            continue;
        widened[i] = *shape;
        if (op->same_shapes || !broadcast_with(&widened[i], other))
            return incompatible(shape, other);
        shape = &widened[i];
    }
    TRY(kernel_output_in_place(call, 0, shape, ANY_OPERAND(call->input_count), &out));
    return elementwise_into(call, call->state, out, call->inputs, call->input_count);
}
