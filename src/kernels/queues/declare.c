/* The ops that make a queue, or find the one that is shared under their name. */
#include <inttypes.h>
#include <stdio.h>

#include "kernels/queues/queue.h"
#include "kernels/registry.h"

struct declaration {
    struct queue_layout *layout;
    struct tensor *handle;
};

static struct status *read_components(struct kernel_setup *setup, struct declaration *declaration)
{
    enum queue_kind kind = *(const enum queue_kind *)setup->kernel->detail;
    size_t type_count, shape_count, first = kind == QUEUE_PRIORITY;
    const enum dtype *types;
    const struct shape *shapes;

    TRY(kernel_attr_types(setup, "component_types", &types, &type_count));
    TRY(kernel_attr_shapes(setup, "shapes", &shapes, &shape_count));
    if (!(first + type_count))
        return invalid_argument("a queue needs at least one component");
    if (shape_count != type_count && (shape_count || kind == QUEUE_PADDING))
        return invalid_argument("%zu component types need as many shapes, not %zu", type_count,
                                shape_count);
    TRY(queue_layout_new(kind, first + type_count, &declaration->layout));

    struct queue_layout *layout = declaration->layout;
    TRY(arena_adopt(setup->arena, layout));

    layout->components[0] = (struct component){DT_INT64, *SHAPE_SCALAR};
    for (size_t i = 0; i < type_count; i++) {
        struct shape shape = shape_count ? shapes[i] : (struct shape){SHAPE_UNKNOWN};
        bool known = kind == QUEUE_PADDING ? shape.rank != SHAPE_UNKNOWN : shape_is_known(&shape);

        if (shape_count && !known)
            return invalid_argument("shape %s of component %zu is too vague for this kind of queue",
                                    SHAPE_STRING(&shape), i);
        layout->components[first + i] = (struct component){types[i], shape};
    }
    return NULL;
}

static struct status *read_shuffling(const struct kernel_setup *setup, struct queue_layout *layout)
{
    layout->seed = kernel_attr_int(setup, "seed");
    layout->seed2 = kernel_attr_int(setup, "seed2");
    layout->min_after_dequeue = kernel_attr_int(setup, "min_after_dequeue");
    if (layout->min_after_dequeue < 0 || layout->min_after_dequeue >= layout->capacity)
        return invalid_argument("min_after_dequeue is %" PRId64 ", outside [0, %" PRId64 ")",
                                layout->min_after_dequeue, layout->capacity);
    return NULL;
}

static struct status *prepare_queue(struct kernel_setup *setup)
{
    struct declaration *declaration = setup->state;
    struct span name = kernel_attr_string(setup, "shared_name");
    int64_t capacity = kernel_attr_int(setup, "capacity");

    TRY(read_components(setup, declaration));

    struct queue_layout *layout = declaration->layout;
    if (!name.size)
        name = span_of(setup->name);
    snprintf(layout->name, sizeof layout->name, "%.*s", SPAN_ARGS(name));
    layout->capacity = capacity < 0 ? INT32_MAX : MIN(capacity, INT32_MAX);
    if (layout->kind == QUEUE_SHUFFLING)
        TRY(read_shuffling(setup, layout));
    return kernel_prepare_handle(setup, &queue_type, false, &declaration->handle);
}

/* The attribute in which a node disagrees with the queue that it found, or NULL. */
static const char *disagreement(const struct queue_layout *made, const struct queue_layout *asked)
{
    if (made->kind != asked->kind)
        return "type";
    if (made->capacity != asked->capacity)
        return "capacity";
    if (made->min_after_dequeue != asked->min_after_dequeue)
        return "min_after_dequeue";
    if ((asked->seed || asked->seed2) && (made->seed != asked->seed || made->seed2 != asked->seed2))
        return "pair of random seeds";
    if (made->component_count != asked->component_count)
        return "number of component types";
    for (size_t i = 0; i < made->component_count; i++) {
        const struct component *a = &made->components[i], *b = &asked->components[i];

        if (a->dtype != b->dtype)
            return "list of component types";
        if (a->shape.rank != b->shape.rank || !shape_is_compatible(&a->shape, &b->shape))
            return "list of component shapes";
    }
    return NULL;
}

static struct status *create_queue(void *context, struct resource **queue)
{
    const struct declaration *declaration = ((struct kernel_call *)context)->state;

    return queue_new(declaration->layout, queue);
}

static struct status *provide_queue(struct kernel_call *call)
{
    const struct declaration *declaration = call->state;
    struct queue *queue;

    TRY(waitable_provide(call, declaration->handle, &queue_type, create_queue, &queue));

    const char *attribute = queue->layout == declaration->layout
                                ? NULL
                                : disagreement(queue->layout, declaration->layout);
    if (attribute)
        return invalid_argument("Shared queue '%s' was made with another %s than this node's",
                                queue->layout->name, attribute);
    return NULL;
}

/* Python gives clients that want the older kind of handle this view of a queue. */
static struct status *fake_queue(struct kernel_call *call)
{
    struct queue *queue;

    TRY(kernel_input_resource(call, 0, &queue_type, &queue));
    return kernel_output_handle(call, 0, call->inputs[0]);
}

#define QUEUE(op, kind)                                                                            \
    {                                                                                              \
        op, provide_queue, prepare_queue, sizeof(struct declaration),                              \
            &(const enum queue_kind){kind}, KERNEL_CHEAP | KERNEL_SHARED                           \
    }

static const struct kernel kernels[] = {
    QUEUE("FIFOQueue", QUEUE_FIFO),
    QUEUE("FIFOQueueV2", QUEUE_FIFO),
    QUEUE("PaddingFIFOQueue", QUEUE_PADDING),
    QUEUE("PaddingFIFOQueueV2", QUEUE_PADDING),
    QUEUE("RandomShuffleQueue", QUEUE_SHUFFLING),
    QUEUE("RandomShuffleQueueV2", QUEUE_SHUFFLING),
    QUEUE("PriorityQueue", QUEUE_PRIORITY),
    QUEUE("PriorityQueueV2", QUEUE_PRIORITY),
    {"FakeQueue", fake_queue, .flags = KERNEL_CHEAP},
};

const struct kernel_family queue_declaration_kernels =
    KERNEL_FAMILY("Queues, accumulators and mutexes", kernels);
