#include "kernels/random/source.h"

#include <inttypes.h>

#include "base/hash.h"
#include "exec/kernel_resource.h"
#include "kernels/registry.h"

#define ALGORITHM_THREEFRY 2
#define ALGORITHM_AUTOMATIC 3
#define STATE_ELEMENTS ((int64_t)(sizeof(struct philox) / sizeof(int64_t)))

struct philox philox_of_seeds(uint64_t seed, uint64_t seed2)
{
    if (!seed && !seed2)
        return (struct philox){.key = random_id(), .counter = {0, random_id()}};
    return (struct philox){.key = seed, .counter = {0, seed2}};
}

struct status *source_prepare(struct kernel_setup *setup)
{
    struct seeded_state *state = setup->state;
    uint64_t seed = kernel_attr_int(setup, "seed"), seed2 = kernel_attr_int(setup, "seed2");

    state->start = philox_of_seeds(seed, seed2);
    if (!seed && !seed2)
        return NULL;
    return kernel_remember(
        setup, (struct memory){"position", &state->blocks_used, sizeof state->blocks_used});
}

/* One block under a fixed key scrambles the seed, so that neither half of it need be strong. */
static struct status *from_seed(const struct tensor *seed, struct philox *philox)
{
    uint32_t words[PHILOX_WORDS];

    if (!dtype_in(seed->dtype, DTYPES_INDEX) || !shape_equal(&seed->shape, SHAPE_OF(2)))
        return invalid_argument("seed must be int32 or int64 of shape [2], not %s of shape %s",
                                dtype_name(seed->dtype), SHAPE_STRING(&seed->shape));

    struct philox scrambler = {{tensor_integer(seed, 0), tensor_integer(seed, 1)},
                               UINT64_C(0x02461e293ec8f720)};
    philox_next(&scrambler, words);
    *philox = (struct philox){{0, join_words(words[2], words[3])}, join_words(words[0], words[1])};
    return NULL;
}

/* `lacking` is the code for ThreeFry, which differs among TensorFlow's ops. */
static struct status *check_algorithm(int64_t algorithm, enum status_code lacking)
{
    if (algorithm == ALGORITHM_PHILOX || algorithm == ALGORITHM_AUTOMATIC)
        return NULL;
    return status_new(algorithm == ALGORITHM_THREEFRY ? lacking : STATUS_INVALID_ARGUMENT,
                      "Unsupported algorithm id: %" PRId64 "; only Philox runs here", algorithm);
}

static struct status *check_algorithm_input(const struct kernel_call *call, size_t index,
                                            enum status_code lacking)
{
    int64_t algorithm;

    TRY(kernel_check_rank(call, index, 0, "the algorithm"));
    TRY(kernel_input_integer(call, index, "the algorithm", &algorithm));
    return check_algorithm(algorithm, lacking);
}

static struct status *from_key_and_counter(const struct kernel_call *call, size_t first,
                                           struct philox *philox)
{
    const struct tensor *key = call->inputs[first], *counter = call->inputs[first + 1];

    TRY(check_algorithm_input(call, first + 2, STATUS_INVALID_ARGUMENT));
    if (!shape_equal(&key->shape, SHAPE_OF(1)))
        return invalid_argument("key must have shape [1], not %s", SHAPE_STRING(&key->shape));
    if (counter->shape.rank != 1 || counter->count < 2)
        return invalid_argument("counter must be a vector of at least 2 elements, not of shape %s",
                                SHAPE_STRING(&counter->shape));
    memcpy(&philox->key, key->data, sizeof philox->key);
    memcpy(philox->counter, counter->data, sizeof philox->counter);
    return NULL;
}

/* With the variable locked. */
static struct status *advance_variable(struct variable *variable, bool tagged, uint64_t blocks,
                                       struct philox *philox)
{
    TRY(variable_check_initialized(variable));
    TRY(variable_open_all(variable, 0));

    struct tensor *state = variable->value;
    if (state->shape.rank != 1 || state->count < tagged + STATE_ELEMENTS)
        return invalid_argument("a generator's state must be a vector of at least %" PRId64
                                " elements, not of shape %s",
                                tagged + STATE_ELEMENTS, SHAPE_STRING(&state->shape));
    if (tagged)
        TRY(check_algorithm(tensor_integer(state, 0), STATUS_UNIMPLEMENTED));

    struct philox *stored = tensor_element(state, tagged);
    *philox = *stored;
    philox_skip(stored, blocks);
    return NULL;
}

static struct status *from_variable(struct kernel_call *call, struct source source, uint64_t blocks,
                                    struct philox *philox)
{
    bool tagged = source.kind == FROM_TAGGED_VARIABLE;
    struct variable *variable;

    if (!tagged)
        TRY(check_algorithm_input(call, source.input + 1, STATUS_UNIMPLEMENTED));
    TRY(kernel_input_variable(call, source.input, DT_INT64, &variable));
    TRY(resource_acquire(&variable->resource, LATCH_EXCLUSIVE));
    struct status *status = advance_variable(variable, tagged, blocks, philox);
    resource_release(&variable->resource);
    return status;
}

struct status *source_reserve(struct kernel_call *call, struct source source, uint64_t blocks,
                              struct philox *philox)
{
    struct seeded_state *state = call->state;

    switch (source.kind) {
    case FROM_ATTRIBUTES:
        *philox = state->start;
        philox_skip(philox, atomic_fetch_add(&state->blocks_used, blocks));
        return NULL;
    case FROM_SEED:
        return from_seed(call->inputs[source.input], philox);
    case FROM_KEY_AND_COUNTER:
        return from_key_and_counter(call, source.input, philox);
    case FROM_VARIABLE:
    case FROM_TAGGED_VARIABLE:
        return from_variable(call, source, blocks, philox);
    case FROM_ENTROPY:
        break;
    }
    *philox = philox_of_seeds(0, 0);
    return NULL;
}

static struct status *get_algorithm(struct kernel_call *call)
{
    return kernel_output_integers(call, call->output_count - 1, SHAPE_SCALAR,
                                  &(int64_t){ALGORITHM_PHILOX});
}

static struct status *get_key_and_counter(struct kernel_call *call)
{
    struct philox philox = {0};

    TRY(from_seed(call->inputs[0], &philox));
    TRY(tensor_of(DT_UINT64, SHAPE_OF(1), &philox.key, &call->outputs[0]));
    TRY(tensor_of(DT_UINT64, SHAPE_OF(2), philox.counter, &call->outputs[1]));
    return call->output_count > 2 ? get_algorithm(call) : NULL;
}

/* Outputs the state from before, if the op has an output. */
static struct status *skip(struct kernel_call *call)
{
    struct philox before;

    TRY(kernel_check_rank(call, 2, 0, "delta"));

    uint64_t numbers = tensor_integer(call->inputs[2], 0);
    TRY(source_reserve(call, (struct source){FROM_VARIABLE}, numbers * BLOCKS_PER_NUMBER, &before));
    if (!call->output_count)
        return NULL;
    return tensor_of(DT_INT64, SHAPE_OF(STATE_ELEMENTS), &before, &call->outputs[0]);
}

static const struct kernel kernels[] = {
    {"StatelessRandomGetAlg", get_algorithm, .flags = KERNEL_CHEAP},
    {"StatelessRandomGetKeyCounter", get_key_and_counter, .flags = KERNEL_CHEAP},
    {"StatelessRandomGetKeyCounterAlg", get_key_and_counter, .flags = KERNEL_CHEAP},
    {"RngSkip", skip, .flags = KERNEL_CHEAP},
    {"RngReadAndSkip", skip, .flags = KERNEL_CHEAP},
};

const struct kernel_family random_source_kernels = KERNEL_FAMILY("Random numbers", kernels);
