/* The kernel of a chain of element-wise ops (graph/chains.h). It takes a block of elements through
 * all the links, so that what is between them never leaves the cache. */
#include <assert.h>
#include <stdalign.h>

#include "exec/kernel_resource.h"
#include "graph/chains.h"
#include "kernels/math/broadcast.h"
#include "kernels/math/elementwise.h"
#include "kernels/registry.h"

#define BLOCK_BYTES 1024
#define OPERANDS (CHAIN_MAX_INPUTS + CHAIN_MAX_LINKS)

struct program {
    const struct chain *chain;
    struct loop loops[CHAIN_MAX_LINKS];
};

struct evaluation {
    const struct program *program;
    struct tensor *values[OPERANDS]; /* borrowed; NULL for a link that has yet to be computed */
    struct tensor *out;
};

static struct status *prepare_chain(struct kernel_setup *setup)
{
    struct program *program = setup->state;
    const struct chain *chain = program->chain = setup->node->chain;

    for (size_t i = 0; i < chain->link_count; i++)
        TRY(loop_named(chain->links[i].op, chain->dtype, &program->loops[i]));
    return NULL;
}

/* A link's work on one block, and how far its pointers move for the next. */
struct stage {
    strip_fn *run;
    struct strip strip;
    size_t out_stride, in_strides[2];
};

static struct stage stage_of(const struct evaluation *self, size_t index, size_t offset,
                             char (*blocks)[BLOCK_BYTES])
{
    const struct chain *chain = self->program->chain;
    const struct chain_link *link = &chain->links[index];
    bool is_last = index + 1 == chain->link_count;
    struct stage stage = {.run = self->program->loops[index].run,
                          .strip.out = is_last ? (char *)self->out->data + offset : blocks[index],
                          .out_stride = is_last ? BLOCK_BYTES : 0};

    for (size_t i = 0; i < link->operand_count; i++) {
        const struct tensor *value = self->values[link->operands[i]];
        bool moves = value && value->shape.rank;

        stage.strip.step[i] = !value || moves;
        stage.strip.in[i] = value ? (char *)value->data + (moves ? offset : 0)
                                  : blocks[link->operands[i] - CHAIN_MAX_INPUTS];
        stage.in_strides[i] = moves ? BLOCK_BYTES : 0;
    }
    return stage;
}

static void advance(struct stage *stage)
{
    stage->strip.out = (char *)stage->strip.out + stage->out_stride;
    for (size_t i = 0; i < ARRAY_SIZE(stage->in_strides); i++)
        if (stage->in_strides[i])
            stage->strip.in[i] = (const char *)stage->strip.in[i] + stage->in_strides[i];
}

static void run_blocks(void *context, int64_t begin, int64_t end)
{
    const struct evaluation *self = context;
    const struct chain *chain = self->program->chain;
    size_t size = dtype_size(chain->dtype);
    int64_t length = (int64_t)(BLOCK_BYTES / size);
    alignas(64) char blocks[CHAIN_MAX_LINKS][BLOCK_BYTES];
    struct stage stages[CHAIN_MAX_LINKS], *last = stages;

    for (size_t i = 0; i < chain->link_count; i++)
        if (!self->values[CHAIN_MAX_INPUTS + i])
            *last++ = stage_of(self, i, (size_t)begin * size, blocks);
    for (int64_t left = end - begin; left > 0; left -= length) {
        for (struct stage *stage = stages; stage < last; stage++) {
            stage->strip.count = MIN(left, length);
            (void)stage->run(&stage->strip); /* loops on floats cannot fail */
            if (left > length)
                advance(stage);
        }
    }
}

static void fill(struct kernel_call *call, struct evaluation *self, struct tensor *out)
{
    const struct program *program = self->program;
    int64_t cost = (int64_t)((call->input_count + 1) * dtype_size(out->dtype));

    for (size_t i = 0; i < program->chain->link_count; i++)
        cost += program->loops[i].cost;
    self->out = out;
    kernel_split(call, out->count, cost, run_blocks, self);
}

/* Works out one link alone, as its own kernel would. */
static struct status *compute_link(struct kernel_call *call, struct evaluation *self, size_t index)
{
    const struct chain_link *link = &self->program->chain->links[index];
    struct tensor *operands[] = {self->values[link->operands[0]],
                                 self->values[link->operands[link->operand_count - 1]]};
    struct tensor **result = &self->values[CHAIN_MAX_INPUTS + index];
    struct shape shape = operands[0]->shape;

    if (!broadcast_with(&shape, &operands[1]->shape))
        return status_prefix(check_same_shapes(operands[0], operands[1]), "in %s: ", link->name);
    TRY(kernel_temporary(call, operands[0]->dtype, &shape, result));
    return elementwise_into(call, &self->program->loops[index], *result, operands,
                            link->operand_count);
}

/* The shape of every input that is no scalar, or NULL if they differ and so may broadcast. */
static const struct shape *common_shape(const struct kernel_call *call, size_t first)
{
    const struct shape *shape = &call->inputs[first]->shape;

    for (size_t i = first + 1; i < call->input_count; i++) {
        const struct shape *other = &call->inputs[i]->shape;

        if (shape->rank && other->rank && !shape_equal(shape, other))
            return NULL;
        shape = other->rank ? other : shape;
    }
    return shape;
}

static bool is_on_scalars(const struct evaluation *self, const struct chain_link *link)
{
    for (size_t i = 0; i < link->operand_count; i++)
        if (!self->values[link->operands[i]] || self->values[link->operands[i]]->shape.rank)
            return false;
    return true;
}

static struct status *update_locked(struct kernel_call *call, struct evaluation *self,
                                    struct variable *variable, const struct shape *shape)
{
    TRY(variable_check_initialized(variable));
    if (!shape_equal(&variable->value->shape, shape))
        return invalid_argument("cannot update variable %s of shape %s with a value of shape %s",
                                variable->name, SHAPE_STRING(&variable->value->shape),
                                SHAPE_STRING(shape));

    /* An update is usually computed from the variable. Each block is read before it is written, so
     * these readers need not make it copy its value. */
    size_t own_readers = 0;
    for (size_t i = 1; i < call->input_count; i++)
        own_readers += call->inputs[i] == variable->value;
    TRY(variable_open_all(variable, own_readers));
    self->values[0] = variable->value;
    fill(call, self, variable->value);
    return NULL;
}

static struct status *update(struct kernel_call *call, struct evaluation *self, struct shape shape)
{
    struct variable *variable;

    TRY(kernel_input_variable(call, 0, self->program->chain->dtype, &variable));
    TRY(resource_acquire(&variable->resource, LATCH_EXCLUSIVE));
    struct status *status = update_locked(call, self, variable, &shape);
    resource_release(&variable->resource);
    return status;
}

static struct status *run_chain(struct kernel_call *call)
{
    struct evaluation self = {call->state};
    const struct chain *chain = self.program->chain;
    const struct shape *shape = common_shape(call, chain->updates_variable);
    size_t arithmetic = chain->link_count - chain->updates_variable;
    struct tensor *out;

    for (size_t i = 0; i < call->input_count; i++)
        self.values[i] = call->inputs[i];
    for (size_t i = 0; i < arithmetic; i++)
        if (!shape || (shape->rank && is_on_scalars(&self, &chain->links[i])))
            TRY(compute_link(call, &self, i));

    const struct tensor *computed = self.values[CHAIN_MAX_INPUTS + arithmetic - 1];
    assert(shape || computed);
    if (chain->updates_variable)
        return update(call, &self, shape ? *shape : computed->shape);
    if (!shape) {
        kernel_forward(call, 0, computed);
        return NULL;
    }
    TRY(kernel_output_in_place(call, 0, shape, ANY_OPERAND(call->input_count), &out));
    fill(call, &self, out);
    return NULL;
}

const struct kernel chain_kernel = {CHAIN_OP, run_chain, prepare_chain, sizeof(struct program)};
