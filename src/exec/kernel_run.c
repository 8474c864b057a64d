/* What a kernel may ask of the run that it is part of. */
#include "base/memory.h"
#include "exec/run_state.h"

bool kernel_output_is_kept(const struct kernel_call *call)
{
    return call->activation->node->consumers & KERNEL_KEEPS;
}

void kernel_mark_dead(struct kernel_call *call)
{
    call->activation->is_dead = true;
}

const struct run_scope *kernel_scope(const struct kernel_call *call)
{
    return run_of(call->activation)->request.scope;
}

const struct node *kernel_node(const struct kernel_call *call)
{
    return call->activation->node->node;
}

const struct graph *kernel_graph(const struct kernel_call *call)
{
    return &run_of(call->activation)->request.plan->graph;
}

const char *kernel_device(const struct kernel_call *call)
{
    return run_of(call->activation)->request.plan->device->name;
}

void **kernel_progress(struct kernel_call *call)
{
    return &call->activation->progress;
}

struct status *kernel_keep_for_run(struct kernel_call *call, const void *counted)
{
    struct run *run = run_of(call->activation)->outermost;

    pthread_mutex_lock(&run->lock);
    struct status *status = run->kept ? NULL : arena_new(&run->kept);
    if (!status)
        status = arena_adopt(run->kept, object_ref(counted));
    pthread_mutex_unlock(&run->lock);
    object_unref(counted);
    return status;
}

struct status *kernel_run_catalog(struct kernel_call *call, struct catalog **catalog)
{
    struct run *run = run_of(call->activation);

    pthread_mutex_lock(&run->lock);
    if (!run->names && (run->names = mem_alloc(sizeof *run->names)))
        catalog_init(run->names, CATALOG_UNBOUNDED);
    *catalog = run->names;
    pthread_mutex_unlock(&run->lock);
    return *catalog ? NULL : status_no_memory();
}

void kernel_position(const struct kernel_call *call, uint64_t *frame, int64_t *iteration)
{
    *frame = call->activation->iteration->frame->id;
    *iteration = call->activation->iteration->number;
}
