/* The stacks on which a while loop saves values for its gradient. One goes with its last handle. */
#include <inttypes.h>

#include "base/memory.h"
#include "exec/kernel_resource.h"
#include "kernels/containers/pieces.h"
#include "kernels/kinds.h"
#include "kernels/registry.h"

struct stack {
    struct resource resource;
    enum dtype dtype;
    int64_t max_size; /* none if negative */

    pthread_mutex_t lock;
    bool is_closed;
    struct pieces pieces;
};

struct stack_op {
    struct status *(*run_locked)(struct kernel_call *call, struct stack *stack);
};

static size_t count_bytes(struct resource *resource)
{
    struct stack *stack = CONTAINER_OF(resource, struct stack, resource);

    pthread_mutex_lock(&stack->lock);
    size_t bytes = tensors_bytes(stack->pieces.items, (size_t)stack->pieces.count);
    pthread_mutex_unlock(&stack->lock);
    return bytes;
}

static void stack_destroy(void *self)
{
    struct stack *stack = self;

    pieces_done(&stack->pieces);
    pthread_mutex_destroy(&stack->lock);
    resource_done(&stack->resource);
    bulk_free(stack, sizeof *stack);
}

static struct status *stack_new(enum dtype dtype, int64_t max_size, void **block)
{
    TRY(bulk_alloc(sizeof(struct stack), block));

    struct stack *stack = *block;
    *stack = (struct stack){.dtype = dtype, .max_size = max_size};
    resource_init(&stack->resource, &stack_type, stack_destroy);
    pthread_mutex_init(&stack->lock, NULL);
    return NULL;
}

static void save(struct image_writer *writer, void *object)
{
    struct stack *stack = object;

    pthread_mutex_lock(&stack->lock);
    image_put_number(writer, stack->dtype);
    image_put_number(writer, stack->max_size);
    image_put_number(writer, stack->is_closed);
    pieces_put(writer, &stack->pieces);
    pthread_mutex_unlock(&stack->lock);
}

static struct status *load(struct image_reader *reader, void **object)
{
    enum dtype dtype = image_get_dtype(reader);

    TRY(stack_new(dtype, (int64_t)image_get_number(reader), object));

    struct stack *stack = *object;
    stack->is_closed = image_get_number(reader);
    return pieces_get(reader, dtype, false, &stack->pieces);
}

const struct resource_type stack_type = {"stack", "stack", count_bytes,
                                         .image = &(const struct image_type){"stack", save, load}};

static struct status *prepare_stack(struct kernel_setup *setup)
{
    *(enum dtype *)setup->state = kernel_attr_type(setup, "elem_type");
    return NULL;
}

static struct status *make_stack(struct kernel_call *call)
{
    int64_t max_size = -1;
    struct tensor *handle;
    void *block;

    if (call->input_count) {
        TRY(kernel_check_rank(call, 0, 0, "max_size"));
        max_size = tensor_integer(call->inputs[0], 0);
    }
    TRY(stack_new(*(const enum dtype *)call->state, max_size, &block));

    struct stack *stack = block;
    TRY(kernel_keep(call, stack));
    TRY(kernel_anonymous_handle(call, &stack_type, &stack->resource, &handle));
    TRY(kernel_keep(call, handle));
    return kernel_output_handle(call, 0, handle);
}

static struct status *check_usable(const struct stack *stack, enum dtype dtype)
{
    if (dtype != stack->dtype)
        return invalid_argument("the stack holds %s, not %s", dtype_name(stack->dtype),
                                dtype_name(dtype));
    return stack->is_closed ? invalid_argument("the stack has already been closed") : NULL;
}

static struct status *push(struct kernel_call *call, struct stack *stack)
{
    TRY(check_usable(stack, call->inputs[1]->dtype));
    if (stack->pieces.count == stack->max_size)
        return invalid_argument("the stack is full: max_size is %" PRId64, stack->max_size);
    kernel_forward(call, 0, call->inputs[1]);
    return pieces_append(&stack->pieces, call->inputs[1]);
}

static struct status *pop(struct kernel_call *call, struct stack *stack)
{
    TRY(check_usable(stack, call->output_types[0]));
    if (!stack->pieces.count)
        return invalid_argument("the stack is empty");
    call->outputs[0] = pieces_pop(&stack->pieces);
    return NULL;
}

static struct status *close_stack(UNUSED struct kernel_call *call, struct stack *stack)
{
    stack->is_closed = true;
    pieces_done(&stack->pieces);
    return NULL;
}

static struct status *with_stack(struct kernel_call *call)
{
    const struct stack_op *op = call->kernel->detail;
    struct stack *stack;

    TRY(kernel_input_resource(call, 0, &stack_type, &stack));
    pthread_mutex_lock(&stack->lock);
    struct status *status = op->run_locked(call, stack);
    pthread_mutex_unlock(&stack->lock);
    return status;
}

#define LOCKED(run) with_stack, .detail = &(const struct stack_op){run}, .flags = KERNEL_CHEAP

static const struct kernel kernels[] = {
    {"Stack", make_stack, prepare_stack, sizeof(enum dtype), .flags = KERNEL_CHEAP},
    {"StackV2", make_stack, prepare_stack, sizeof(enum dtype), .flags = KERNEL_CHEAP},
    {"StackPush", LOCKED(push)},
    {"StackPushV2", LOCKED(push)},
    {"StackPop", LOCKED(pop)},
    {"StackPopV2", LOCKED(pop)},
    {"StackClose", LOCKED(close_stack)},
    {"StackCloseV2", LOCKED(close_stack)},
};

const struct kernel_family stack_kernels =
    KERNEL_FAMILY("Stacks, tensor arrays and lists", kernels);
