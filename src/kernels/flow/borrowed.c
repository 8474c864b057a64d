/* Stands in for a stateless op that we lack, and has a TensorFlow task run it. */
#include "exec/missing.h"
#include "kernels/registry.h"
#include "task/session.h"

struct pending {
    struct borrowing borrowing;
    struct kernel_call *call;
};

static struct status *prepare(struct kernel_setup *setup)
{
    ((struct borrowed_node *)setup->state)->node = setup->node;
    return NULL;
}

static void returned(struct borrowing *borrowing, struct status *status)
{
    kernel_finish(CONTAINER_OF(borrowing, struct pending, borrowing)->call, status);
}

static struct status *run(struct kernel_call *call)
{
    const struct session *session = kernel_scope(call)->session;
    struct pending *pending;

    TRY(kernel_scratch(call, 1, sizeof *pending, &pending));
    *pending =
        (struct pending){{session->task->lenders, session->cluster, session->task_name, call->state,
                          call->cancellation, call->pool, call->inputs, call->outputs, returned},
                         call};
    borrow(&pending->borrowing);
    return KERNEL_PENDING;
}

const struct kernel borrowed_kernel = {BORROWED_OP, run, prepare, sizeof(struct borrowed_node),
                                       .flags = KERNEL_WAITS};
