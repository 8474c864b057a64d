/* _UnaryOpsComposition: a chain of one-operand functions that Grappler has made into one node. */
#include "kernels/math/elementwise.h"
#include "kernels/registry.h"

/* So many elements stay in the first-level cache through the whole chain. */
#define BLOCK 2048

struct chain {
    struct loop *links;
    size_t length;
    int64_t cost;
};

static struct status *prepare_chain(struct kernel_setup *setup)
{
    struct chain *chain = setup->state;
    const struct span *names;

    TRY(kernel_attr_strings(setup, "op_names", &names, &chain->length));
    if (chain->length == 0)
        return invalid_argument("op_names is empty");
    ARENA_TRY(setup->arena, chain->links, chain->length);
    for (size_t i = 0; i < chain->length; i++) {
        TRY(loop_of_function(names[i], setup->input_types[0], &chain->links[i]));
        chain->cost += chain->links[i].cost + (int64_t)dtype_size(setup->input_types[0]);
    }
    return NULL;
}

static void apply_chain(void *context, int64_t begin, int64_t end)
{
    const struct kernel_call *call = context;
    const struct chain *chain = call->state;

    for (; begin < end; begin += BLOCK) {
        struct strip strip = {.out = tensor_element(call->outputs[0], begin),
                              .in = {tensor_element(call->inputs[0], begin)},
                              .step = {1},
                              .count = MIN(BLOCK, end - begin)};

        for (size_t i = 0; i < chain->length; i++) {
            chain->links[i].run(&strip); /* a function of floats cannot fail */
            strip.in[0] = strip.out;
        }
    }
}

static struct status *run_chain(struct kernel_call *call)
{
    const struct chain *chain = call->state;
    struct tensor *out;

    TRY(kernel_output_in_place(call, 0, &call->inputs[0]->shape, ANY_OPERAND(1), &out));
    kernel_split(call, out->count, chain->cost, apply_chain, call);
    return NULL;
}

static const struct kernel kernels[] = {
    {"_UnaryOpsComposition", run_chain, prepare_chain, sizeof(struct chain),
     .types = {{"T", DTYPES_FLOATING}}},
};

const struct kernel_family composition_kernels = KERNEL_FAMILY("Functions", kernels);
