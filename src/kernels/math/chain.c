/* The kernel of a chain of element-wise ops (graph/chains.h). It takes a block of elements through
 * all the links, so that what is between them never leaves the cache. */
#include <stdalign.h>

#include "graph/chains.h"
#include "kernels/math/broadcast.h"
#include "kernels/math/elementwise.h"
#include "kernels/registry.h"
#include "kernels/variables/access.h"
#include "tensor/scattered.h"

#define BLOCK_BYTES 1024
#define OPERANDS (CHAIN_MAX_INPUTS + CHAIN_MAX_LINKS)

struct program {
    const struct chain *chain;
    struct loop loops[CHAIN_MAX_LINKS];
};

struct evaluation {
    struct kernel_call *call;
    const struct program *program;
    const struct chain *chain;
    struct tensor *values[OPERANDS]; /* borrowed: a variable's for its handle; NULL if dead */
    struct tensor *out;              /* unless it stores */

    /* For going by blocks. */
    bool is_scalar[OPERANDS];
    void *data[OPERANDS]; /* NULL for what is only ever in a block */
    double scalars[CHAIN_MAX_LINKS];
};

static struct status *prepare_chain(struct kernel_setup *setup)
{
    struct program *program = setup->state;
    const struct chain *chain = program->chain = setup->node->chain;

    for (size_t i = 0; i < chain->link_count; i++)
        TRY(loop_named(chain->links[i].op, chain->dtype, &program->loops[i]));
    return NULL;
}

static size_t last_operand(const struct chain_link *link)
{
    return link->operands[link->operand_count - 1];
}

/* Link by link, as their own kernels would: for shapes that broadcast, and dead inputs */

static struct status *store_alone(struct evaluation *self, size_t index, struct tensor *operands[2])
{
    if (!shape_equal(&operands[0]->shape, &operands[1]->shape))
        return invalid_argument(
            "in %s: cannot update a variable of shape %s with a value of shape %s",
            self->chain->links[index].name, SHAPE_STRING(&operands[0]->shape),
            SHAPE_STRING(&operands[1]->shape));
    return elementwise_into(self->call, &self->program->loops[index], operands[0], operands, 2);
}

static struct status *run_alone(struct evaluation *self, size_t index)
{
    const struct chain_link *link = &self->chain->links[index];
    struct tensor *operands[] = {self->values[link->operands[0]], self->values[last_operand(link)]};
    struct tensor **result =
        &self->values[link->stores ? link->operands[0] : CHAIN_MAX_INPUTS + index];

    if (!operands[0] || !operands[1]) {
        *result = NULL;
        return NULL;
    }
    if (link->stores)
        return store_alone(self, index, operands);

    struct shape shape = operands[0]->shape;
    if (!broadcast_with(&shape, &operands[1]->shape))
        return status_prefix(check_same_shapes(operands[0], operands[1]), "in %s: ", link->name);
    TRY(kernel_temporary(self->call, self->chain->dtype, &shape, result));
    return elementwise_into(self->call, &self->program->loops[index], *result, operands,
                            link->operand_count);
}

static struct status *run_one_by_one(struct evaluation *self)
{
    struct kernel_call *call = self->call;

    TRY(kernel_expect_work(tensors_bytes(self->values, call->input_count)));
    for (size_t i = 0; i < call->input_count; i++) {
        if (self->values[i] && tensor_is_scattered(self->values[i])) {
            TRY(kernel_temporary(call, self->chain->dtype, &call->inputs[i]->shape,
                                 &self->values[i]));
            TRY(tensor_fill_from(self->values[i], call->inputs[i]));
        }
    }
    for (size_t i = 0; i < self->chain->link_count; i++)
        TRY(run_alone(self, i));
    if (call->output_count)
        kernel_forward(call, 0, self->values[CHAIN_MAX_INPUTS + self->chain->link_count - 1]);
    return NULL;
}

/* Block by block */

/* The one shape of all inputs that are no scalars, or NULL if the links must go one by one. */
static const struct shape *common_shape(struct evaluation *self)
{
    const struct shape *shape = NULL;

    for (size_t i = 0; i < self->call->input_count; i++) {
        const struct tensor *value = self->values[i];

        if (!value ||
            (shape && shape->rank && value->shape.rank && !shape_equal(shape, &value->shape)))
            return NULL;
        shape = !shape || value->shape.rank ? &value->shape : shape;
        self->is_scalar[i] = !value->shape.rank;
        self->data[i] = value->data;
    }
    for (size_t i = 0; i < self->chain->link_count; i++) {
        const struct chain_link *link = &self->chain->links[i];
        bool first = self->is_scalar[link->operands[0]], last = self->is_scalar[last_operand(link)];

        if (link->stores && first != last)
            return NULL;
        self->is_scalar[CHAIN_MAX_INPUTS + i] = first && last;
    }
    return shape;
}

/* Finds each link its place, and works out those on scalars. */
static void place_links(struct evaluation *self)
{
    for (size_t i = 0; i < self->chain->link_count; i++) {
        const struct chain_link *link = &self->chain->links[i];
        bool is_scalar = self->is_scalar[CHAIN_MAX_INPUTS + i];
        void **place = &self->data[CHAIN_MAX_INPUTS + i];

        if (link->stores)
            *place = self->data[link->operands[0]];
        else if (i + 1 == self->chain->link_count)
            *place = self->out->data;
        else
            *place = is_scalar ? &self->scalars[i] : NULL;
        if (is_scalar) /* loops on floats cannot fail */
            (void)self->program->loops[i].run(
                &(struct strip){*place,
                                {self->data[link->operands[0]], self->data[last_operand(link)]},
                                .count = 1});
    }
}

/* Where one thread has the current block of each operand. */
struct pass {
    char *at[OPERANDS];
    uint8_t moving[OPERANDS], scattered[CHAIN_MAX_INPUTS], links[CHAIN_MAX_LINKS];
    size_t moving_count, scattered_count, link_count, block_count;
    size_t share; /* of a block, for each link to prefetch */
    alignas(CACHE_LINE) char blocks[OPERANDS][BLOCK_BYTES];
};

/* A link can write over an earlier one's block, since it is the only reader of that. */
static char *find_block(const struct evaluation *self, struct pass *pass, size_t operand)
{
    const struct chain_link *link =
        operand >= CHAIN_MAX_INPUTS ? &self->chain->links[operand - CHAIN_MAX_INPUTS] : NULL;

    for (size_t i = 0; link && i < link->operand_count; i++)
        if (link->operands[i] >= CHAIN_MAX_INPUTS && !self->data[link->operands[i]])
            return pass->at[link->operands[i]];
    return pass->blocks[pass->block_count++];
}

static void add_to_pass(const struct evaluation *self, struct pass *pass, uint8_t operand,
                        size_t offset)
{
    char *data = self->data[operand];

    if (self->is_scalar[operand]) {
        pass->at[operand] = data;
        return;
    }
    pass->at[operand] = data ? data + offset : find_block(self, pass, operand);
    if (data)
        pass->moving[pass->moving_count++] = operand;
    if (operand >= CHAIN_MAX_INPUTS)
        pass->links[pass->link_count++] = operand - CHAIN_MAX_INPUTS;
    else if (!data)
        pass->scattered[pass->scattered_count++] = operand;
}

static void run_link(const struct evaluation *self, const struct pass *pass, size_t index,
                     int64_t count)
{
    size_t first = self->chain->links[index].operands[0];
    size_t last = last_operand(&self->chain->links[index]);

    (void)self->program->loops[index].run(
        &(struct strip){pass->at[CHAIN_MAX_INPUTS + index],
                        {pass->at[first], pass->at[last]},
                        {!self->is_scalar[first], !self->is_scalar[last]},
                        count});
}

/* Links use memory in bursts, which the processor's own prefetcher does not keep up with. So each
 * starts to load its share of the next block. */
static inline __attribute__((always_inline)) void prefetch(const struct pass *pass, size_t bytes,
                                                           size_t turn)
{
    size_t end = MIN((turn + 1) * pass->share, bytes);

    for (size_t i = 0; i < pass->moving_count; i++)
        for (size_t line = turn * pass->share; line < end; line += CACHE_LINE)
            __builtin_prefetch(pass->at[pass->moving[i]] + bytes + line);
}

static void run_blocks(void *context, int64_t begin, int64_t end)
{
    const struct evaluation *self = context;
    size_t size = dtype_size(self->chain->dtype), offset = (size_t)begin * size;
    struct pass pass;

    pass.moving_count = pass.scattered_count = pass.link_count = pass.block_count = 0;
    for (size_t i = 0; i < self->call->input_count; i++)
        add_to_pass(self, &pass, (uint8_t)i, offset);
    for (size_t i = 0; i < self->chain->link_count; i++)
        add_to_pass(self, &pass, (uint8_t)(CHAIN_MAX_INPUTS + i), offset);
    pass.share = DIVIDE_UP(BLOCK_BYTES / CACHE_LINE, MAX(pass.link_count, 1)) * CACHE_LINE;

    for (size_t bytes; (bytes = MIN((size_t)end * size - offset, BLOCK_BYTES)); offset += bytes) {
        for (size_t i = 0; i < pass.scattered_count; i++)
            scattered_read(self->values[pass.scattered[i]], offset, bytes,
                           pass.at[pass.scattered[i]]);
        for (size_t i = 0; i < pass.link_count; i++) {
            prefetch(&pass, bytes, i);
            run_link(self, &pass, pass.links[i], (int64_t)(bytes / size));
        }
        for (size_t i = 0; i < pass.moving_count; i++)
            pass.at[pass.moving[i]] += bytes;
    }
}

static struct status *evaluate(struct evaluation *self)
{
    struct kernel_call *call = self->call;
    const struct shape *shape = common_shape(self);
    int64_t cost = 0;

    if (!shape)
        return run_one_by_one(self);
    if (call->output_count)
        TRY(kernel_output_in_place(call, 0, shape, ANY_OPERAND(call->input_count), &self->out));
    place_links(self);
    for (size_t i = 0; i < call->input_count; i++)
        cost += self->is_scalar[i] ? 0 : 2 * (int64_t)dtype_size(self->chain->dtype);
    for (size_t i = 0; i < self->chain->link_count; i++)
        cost += self->is_scalar[CHAIN_MAX_INPUTS + i] ? 0 : self->program->loops[i].cost;
    if (shape->rank)
        kernel_split(call, shape_product(shape, 0, shape->rank), cost, run_blocks, self);
    return NULL;
}

/* Updating variables */

/* `variables` has one for each input that is a live handle, and NULL for the others. */
static struct status *update_locked(struct evaluation *self, struct variable *const *variables)
{
    const struct kernel_call *call = self->call;
    size_t own_readers = 0;

    for (size_t i = 0; i < call->input_count; i++)
        if (variables[i])
            TRY(variable_check_initialized(variables[i]));
    for (size_t i = 1; i < call->input_count; i++)
        if (variables[i])
            TRY(variable_open_all(variables[i], 0));

    /* The first is written last, after each block has been read, so inputs that hold its value need
     * not make it copy that. */
    for (size_t i = 1; variables[0] && i < call->input_count; i++)
        own_readers += call->inputs[i] == variables[0]->value;
    if (variables[0])
        TRY(variable_open_all(variables[0], own_readers));

    for (size_t i = 0; i < call->input_count; i++)
        self->values[i] = variables[i] ? variables[i]->value : call->inputs[i];
    return evaluate(self);
}

static struct status *update(struct evaluation *self)
{
    struct kernel_call *call = self->call;
    struct variable *variables[CHAIN_MAX_INPUTS] = {0};

    for (size_t i = 0; i < call->input_count; i++) {
        bool is_read_first = self->chain->read_first >> i & 1;

        if (call->inputs[i] && call->inputs[i]->dtype == DT_RESOURCE)
            TRY(is_read_first ? require_variable(call, i, self->chain->dtype,
                                                 STATUS_FAILED_PRECONDITION, &variables[i])
                              : kernel_input_variable(call, i, self->chain->dtype, &variables[i]));
    }
    TRY(variables_acquire(variables, call->input_count));
    struct status *status = update_locked(self, variables);
    variables_release(variables, call->input_count);
    return status;
}

static struct status *run_chain(struct kernel_call *call)
{
    struct evaluation self;

    self.call = call;
    self.program = call->state;
    self.chain = self.program->chain;
    if (self.chain->store_count)
        return update(&self);
    memcpy(self.values, call->inputs, call->input_count * sizeof call->inputs[0]);
    return evaluate(&self);
}

const struct kernel chain_kernel = {CHAIN_OP, run_chain, prepare_chain, sizeof(struct program),
                                    .flags = KERNEL_STREAMS};
