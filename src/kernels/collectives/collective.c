/* The collective ops. The first versions take their group and instance from attributes, and the
 * second from inputs. These kernels only check and allocate: collectives/collectives.h does the
 * rest. */
#include "base/clock.h"
#include "collectives/collectives.h"
#include "exec/run.h"
#include "kernels/collectives/folding.h"
#include "kernels/registry.h"

#define TIMEOUT_SECONDS_MAX 1e9F

#define EXCHANGED_DTYPES (DTYPES_FLOATING | DTYPES_INDEX)
#define BROADCAST_DTYPES (EXCHANGED_DTYPES | DT_BIT(DT_BOOL))

/* In the order of the second versions' inputs. */
enum key {
    GROUP_SIZE,
    GROUP_KEY,
    INSTANCE_KEY,
    KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {"group_size", "group_key", "instance_key"};

struct node_state {
    bool has_keys; /* as attributes; a broadcast then has its shape as one too */
    int64_t keys[KEY_COUNT];
    struct shape shape;
    int64_t timeout;

    struct folding folding;
    int32_t subdivisions[COLLECTIVE_SUBDIVISIONS_MAX];
    size_t subdivision_count;
    int64_t max_subdivs_per_device;
};

struct pending_collective {
    struct collective collective;
    struct kernel_call *call;
    struct tensor *divisors;
};

static struct status *prepare_keys(struct kernel_setup *setup)
{
    struct node_state *state = setup->state;
    float seconds = kernel_attr_float(setup, "timeout_seconds");

    if (seconds > 0)
        state->timeout = 1 + (int64_t)((double)MIN(seconds, TIMEOUT_SECONDS_MAX) * SECOND);
    /* The version is told by the inputs: a node may carry attributes that its op lacks. */
    state->has_keys = setup->input_count < KEY_COUNT;
    for (size_t i = 0; state->has_keys && i < KEY_COUNT; i++) {
        state->keys[i] = kernel_attr_int(setup, key_names[i]);
        if (state->keys[i] != (int32_t)state->keys[i])
            return invalid_argument("%s is out of range for an int32", key_names[i]);
    }
    return NULL;
}

static struct status *prepare_reduce(struct kernel_setup *setup)
{
    struct node_state *state = setup->state;
    const int64_t *offsets = NULL;

    TRY(prepare_keys(setup));
    size_t count = state->has_keys ? kernel_attr_ints(setup, "subdiv_offsets", &offsets) : 0;
    if (count > COLLECTIVE_SUBDIVISIONS_MAX)
        return invalid_argument("there are %zu subdiv_offsets, and the limit is %d", count,
                                COLLECTIVE_SUBDIVISIONS_MAX);
    for (size_t i = 0; i < count; i++)
        state->subdivisions[i] = (int32_t)offsets[i];
    state->subdivision_count = count;
    state->max_subdivs_per_device =
        state->has_keys ? -1 : kernel_attr_int(setup, "max_subdivs_per_device");
    return folding_prepare(setup, &state->folding);
}

static struct status *prepare_broadcast(struct kernel_setup *setup)
{
    struct node_state *state = setup->state;

    TRY(prepare_keys(setup));
    if (!state->has_keys)
        return NULL;
    TRY(kernel_attr_shape(setup, "shape", &state->shape));
    return shape_is_known(&state->shape)
               ? NULL
               : invalid_argument("the shape %s is not fully known", SHAPE_STRING(&state->shape));
}

static void done(struct collective *collective, struct status *status)
{
    kernel_finish(CONTAINER_OF(collective, struct pending_collective, collective)->call, status);
}

/* Describes the collective but for its output. `input` is the call's first, or NULL. */
static struct status *begin(struct kernel_call *call, enum collective_kind kind,
                            const struct tensor *input, struct pending_collective **pending)
{
    const struct node_state *state = call->state;
    int64_t keys[KEY_COUNT];

    memcpy(keys, state->keys, sizeof keys);
    for (size_t i = 0, first = input != NULL; !state->has_keys && i < KEY_COUNT; i++) {
        TRY(kernel_check_rank(call, first + i, 0, key_names[i]));
        TRY(kernel_input_integer(call, first + i, key_names[i], &keys[i]));
    }
    if (keys[GROUP_SIZE] < 1 || keys[GROUP_SIZE] > COLLECTIVE_GROUP_MAX)
        return invalid_argument("group_size must be from 1 to %d, not %d", COLLECTIVE_GROUP_MAX,
                                (int)keys[GROUP_SIZE]);

    TRY(kernel_scratch(call, 1, sizeof **pending, pending));
    **pending = (struct pending_collective){{.kind = kind,
                                             .name = call->name,
                                             .group_key = (int32_t)keys[GROUP_KEY],
                                             .group_size = (int32_t)keys[GROUP_SIZE],
                                             .instance_key = (int32_t)keys[INSTANCE_KEY],
                                             .timeout = state->timeout,
                                             .cancellation = call->cancellation,
                                             .input = input,
                                             .done = done},
                                            call};
    return NULL;
}

static struct status *launch(struct pending_collective *pending)
{
    struct collective *collective = &pending->collective;

    kernel_position(pending->call, &collective->frame, &collective->iteration);
    TRY(collective_start(kernel_scope(pending->call), collective));
    return KERNEL_PENDING;
}

static void merge(const struct collective *collective, int64_t offset, int64_t count, bool is_last)
{
    const struct pending_collective *pending =
        CONTAINER_OF(collective, const struct pending_collective, collective);
    const struct node_state *state = pending->call->state;

    folding_apply(&state->folding, collective, offset, count, is_last ? pending->divisors : NULL);
}

static struct status *run_reduce(struct kernel_call *call)
{
    const struct node_state *state = call->state;
    struct pending_collective *pending;

    TRY(begin(call, COLLECTIVE_REDUCE, call->inputs[0], &pending));
    struct collective *collective = &pending->collective;
    collective->merge = merge;
    collective->subdivisions = state->subdivisions;
    collective->subdivision_count = state->subdivision_count;
    collective->max_subdivs_per_device = state->max_subdivs_per_device;
    TRY(kernel_output(call, 0, &collective->input->shape, &collective->output));
    if (state->folding.divide)
        TRY(folding_divisors(call, collective, &pending->divisors));
    return launch(pending);
}

static struct status *run_gather(struct kernel_call *call)
{
    struct shape shape = call->inputs[0]->shape;
    struct pending_collective *pending;

    TRY(begin(call, COLLECTIVE_GATHER, call->inputs[0], &pending));
    if (!shape.rank)
        return invalid_argument("a scalar cannot be gathered");
    if (__builtin_mul_overflow(shape.dims[0], pending->collective.group_size, &shape.dims[0]))
        return invalid_argument("the gathered shape is too large");
    TRY(kernel_output(call, 0, &shape, &pending->collective.output));
    return launch(pending);
}

static struct status *run_all_to_all(struct kernel_call *call)
{
    const struct shape *shape = &call->inputs[0]->shape;
    struct pending_collective *pending;

    TRY(begin(call, COLLECTIVE_ALL_TO_ALL, call->inputs[0], &pending));
    if (!shape->rank || shape->dims[0] != pending->collective.group_size)
        return invalid_argument("the first dimension of %s must be the group's size, %d",
                                SHAPE_STRING(shape), pending->collective.group_size);
    TRY(kernel_output(call, 0, shape, &pending->collective.output));
    return launch(pending);
}

static struct status *run_broadcast_send(struct kernel_call *call)
{
    const struct node_state *state = call->state;
    struct tensor *input = call->inputs[0];
    struct pending_collective *pending;

    TRY(begin(call, COLLECTIVE_BROADCAST, input, &pending));
    if (state->has_keys && !shape_equal(&state->shape, &input->shape))
        return status_new(STATUS_INTERNAL, "the input is %s, but the op declares %s",
                          SHAPE_STRING(&input->shape), SHAPE_STRING(&state->shape));
    kernel_forward(call, 0, input);
    pending->collective.output = input;
    return launch(pending);
}

static struct status *run_broadcast_receive(struct kernel_call *call)
{
    const struct node_state *state = call->state;
    struct pending_collective *pending;
    struct shape shape = state->shape;

    TRY(begin(call, COLLECTIVE_BROADCAST, NULL, &pending));
    if (!state->has_keys) {
        TRY(kernel_check_rank(call, KEY_COUNT, 1, "shape"));
        TRY(kernel_input_shape(call, KEY_COUNT, "shape", &shape));
    }
    TRY(kernel_output(call, 0, &shape, &pending->collective.output));
    return launch(pending);
}

#define COLLECTIVE(op, run, prepare, dtypes)                                                       \
    {                                                                                              \
        op, run, prepare, sizeof(struct node_state), .flags = KERNEL_WAITS, .types = {             \
            {"T", dtypes}                                                                          \
        }                                                                                          \
    }

static const struct kernel kernels[] = {
    COLLECTIVE("CollectiveAllToAllV2", run_all_to_all, prepare_keys, EXCHANGED_DTYPES),
    COLLECTIVE("CollectiveBcastRecv", run_broadcast_receive, prepare_broadcast, BROADCAST_DTYPES),
    COLLECTIVE("CollectiveBcastRecvV2", run_broadcast_receive, prepare_broadcast, BROADCAST_DTYPES),
    COLLECTIVE("CollectiveBcastSend", run_broadcast_send, prepare_broadcast, BROADCAST_DTYPES),
    COLLECTIVE("CollectiveBcastSendV2", run_broadcast_send, prepare_broadcast, BROADCAST_DTYPES),
    COLLECTIVE("CollectiveGather", run_gather, prepare_keys, EXCHANGED_DTYPES),
    COLLECTIVE("CollectiveGatherV2", run_gather, prepare_keys, EXCHANGED_DTYPES),
    COLLECTIVE("CollectiveReduce", run_reduce, prepare_reduce, EXCHANGED_DTYPES),
    COLLECTIVE("CollectiveReduceV2", run_reduce, prepare_reduce, EXCHANGED_DTYPES),
};

const struct kernel_family collective_kernels = KERNEL_FAMILY("Collectives", kernels);
