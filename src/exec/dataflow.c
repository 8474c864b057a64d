/* A dead tensor is a NULL one. A node with a dead input is dead and so are its outputs, except for
 * a merge, which takes its first live input and is dead only if none can come.
 *
 * Enter passes a value into a loop's first iteration (or every one, if constant), NextIteration to
 * the following iteration, and Exit back out. Iterations end in order. When the last has, the
 * loop's exits that never fired are dead. */
#include "exec/dataflow.h"

#include "base/hash.h"
#include "base/memory.h"

/* A node's output, held back for an iteration that does not exist yet. */
struct held {
    struct list link;
    const struct plan_node *node;
    struct tensor *value;
};

static void make_ready(struct activation *activation, struct list *ready)
{
    activation->iteration->active++;
    activation->iteration->frame->flow->outstanding++;
    list_append(ready, &activation->job.link);
}

/* Returns whether the merge takes this input. */
static bool arrive_at_merge(struct activation *merge, const struct plan_node *source,
                            bool is_control, bool is_dead, struct list *ready)
{
    bool takes = !is_control && !is_dead && !merge->has_value && !merge->has_fired;

    if (is_control)
        merge->pending--;
    else if (is_dead) /* A loop that is not entered never feeds its merges again. */
        merge->dead_inputs += source->role == NODE_ENTER ? merge->node->input_count : 1;
    merge->has_value |= takes;

    if (!merge->pending && !merge->has_fired &&
        (merge->has_value || merge->dead_inputs >= merge->node->input_count)) {
        merge->has_fired = true;
        merge->is_dead = !merge->has_value;
        make_ready(merge, ready);
    }
    return takes;
}

/* Sends `values`, the outputs of `source`, along its edges; NULL if it is dead. With `may_move`,
 * the last taker of each gets the caller's reference, so that it can work in place. */
static void deliver(const struct plan_node *source, struct tensor **values, bool may_move,
                    struct iteration *iteration, struct list *ready)
{
    for (size_t i = 0; i < source->edge_count; i++) {
        const struct plan_edge *edge = &source->edges[i];
        struct activation *activation = &iteration->activations[edge->target->index];
        bool is_control = edge->output == EDGE_CONTROL;
        bool is_dead = !values || (!is_control && !values[edge->output]);
        bool takes = !is_control && !is_dead;

        if (edge->target->role == NODE_MERGE) {
            takes = arrive_at_merge(activation, source, is_control, is_dead, ready) && takes;
        } else {
            activation->is_dead |= is_dead && edge->target->role != NODE_CONTROL_TRIGGER;
            if (--activation->pending == 0)
                make_ready(activation, ready);
        }
        if (takes && may_move && edge->is_last) {
            activation_inputs(activation)[edge->input] = values[edge->output];
            values[edge->output] = NULL;
        } else if (takes) {
            activation_inputs(activation)[edge->input] = object_ref(values[edge->output]);
        }
    }
}

static struct status *hold(struct list *list, const struct plan_node *node, struct tensor **values)
{
    struct held *held = mem_alloc(sizeof *held);

    if (!held)
        return status_no_memory();
    *held = (struct held){.node = node, .value = values ? object_ref(values[0]) : NULL};
    list_append(list, &held->link);
    return NULL;
}

static void deliver_held(struct list *list, struct iteration *iteration, struct list *ready)
{
    LIST_EACH (held, list, struct held, link)
        deliver(held->node, held->value ? &held->value : NULL, false, iteration, ready);
}

static void release_held(struct list *list)
{
    LIST_EACH (held, list, struct held, link) {
        object_unref(held->value);
        mem_free(held);
    }
    list_init(list);
}

static size_t iteration_size(const struct plan_frame *plan)
{
    return sizeof(struct iteration) + plan->node_count * sizeof(struct activation) +
           plan->slot_count * sizeof(struct tensor *) + plan->loop_count * sizeof(struct frame *);
}

static struct iteration *first_iteration(const struct frame *frame)
{
    return LIST_FIRST(&frame->iterations, struct iteration, link);
}

static struct iteration *iteration_after(const struct iteration *iteration)
{
    return list_item(&iteration->frame->iterations, iteration->link.next,
                     offsetof(struct iteration, link));
}

static struct status *add_iteration(struct frame *frame, struct list *ready)
{
    const struct plan_frame *plan = frame->plan;
    void *block;

    TRY(bulk_alloc(iteration_size(plan), &block));
    struct iteration *iteration = block;
    *iteration = (struct iteration){.frame = frame,
                                    .number = frame->next_number++,
                                    .slots = (void *)(iteration->activations + plan->node_count)};
    list_init(&iteration->children);
    memset(iteration->slots, 0, plan->slot_count * sizeof iteration->slots[0]);
    iteration->loops = memset(iteration->slots + plan->slot_count, 0,
                              plan->loop_count * sizeof iteration->loops[0]);
    for (size_t i = 0; i < plan->node_count; i++)
        iteration->activations[i] = (struct activation){
            .node = plan->nodes[i], .iteration = iteration, .pending = plan->nodes[i]->pending};
    list_append(&frame->iterations, &iteration->link);
    frame->iteration_count++;

    deliver_held(&frame->constants, iteration, ready);
    deliver_held(&frame->deferred, iteration, ready);
    release_held(&frame->deferred);
    return NULL;
}

static void remove_iteration(struct iteration *iteration)
{
    const struct plan_frame *plan = iteration->frame->plan;

    iteration->frame->iteration_count--;
    list_remove(&iteration->link);
    tensors_release(iteration->slots, plan->slot_count);
    bulk_free(iteration, iteration_size(plan));
}

/* The frame is linked even if its first iteration cannot be made, so that it is freed. */
static struct status *add_frame(struct dataflow *flow, const struct plan_frame *plan,
                                struct iteration *parent, struct frame **frame)
{
    struct frame *new = mem_zalloc(1, sizeof *new + plan->exit_count);

    if (!new)
        return status_no_memory();
    new->plan = plan;
    new->flow = flow;
    new->parent = parent;
    new->pending_enters = plan->enter_count;
    list_init(&new->link);
    list_init(&new->iterations);
    list_init(&new->constants);
    list_init(&new->deferred);
    if (parent) {
        new->id = hash_combine(parent->frame->id,
                               hash_combine((uint64_t)parent->number, plan->name_hash));
        list_append(&parent->children, &new->link);
        parent->active++;
    }
    *frame = new;
    return add_iteration(new, NULL);
}

static void remove_frame(struct frame *frame)
{
    if (frame->parent)
        frame->parent->loops[frame->plan->position] = NULL;
    list_remove(&frame->link);
    release_held(&frame->constants);
    release_held(&frame->deferred);
    mem_free(frame);
}

/* Ends the iterations of `frame` that nothing can reach any more, then the frame itself if that was
 * the last, and so on outwards. */
static struct status *settle(struct frame *frame, struct list *ready)
{
    while (frame->parent && !frame->pending_enters) {
        struct iteration *first = first_iteration(frame), *parent = frame->parent;

        if (first && first->active)
            break;
        if (first) {
            remove_iteration(first);
            if (!list_is_empty(&frame->deferred))
                TRY(add_iteration(frame, ready));
            continue;
        }
        for (size_t i = 0; i < frame->plan->exit_count; i++)
            if (!frame->has_exited[i])
                deliver(frame->plan->exits[i], NULL, false, parent, ready);
        remove_frame(frame);
        parent->active--;
        frame = parent->frame;
    }
    return NULL;
}

static struct status *pass_into_loop(struct activation *activation, struct tensor **values,
                                     struct list *ready)
{
    const struct plan_node *node = activation->node;
    struct frame **place = &activation->iteration->loops[node->entered->position];

    if (!*place)
        TRY(add_frame(activation->iteration->frame->flow, node->entered, activation->iteration,
                      place));

    struct frame *frame = *place;
    if (!first_iteration(frame))
        return status_no_memory();

    if (node->is_constant) {
        TRY(hold(&frame->constants, node, values));
        LIST_EACH (iteration, &frame->iterations, struct iteration, link)
            deliver(node, values, false, iteration, ready);
    } else {
        deliver(node, values, true, first_iteration(frame), ready);
    }
    frame->pending_enters--;
    return settle(frame,
                  ready); /* stops at the activation's own iteration, which is still active */
}

static struct status *pass_to_next_iteration(struct activation *activation, struct tensor **values,
                                             struct list *ready)
{
    struct frame *frame = activation->iteration->frame;

    if (!iteration_after(activation->iteration)) {
        if (frame->iteration_count >= frame->plan->parallel_iterations)
            return hold(&frame->deferred, activation->node, values);
        TRY(add_iteration(frame, ready));
    }
    deliver(activation->node, values, true, iteration_after(activation->iteration), ready);
    return NULL;
}

static struct status *pass_on(struct activation *activation, struct list *ready)
{
    struct tensor **values = activation->is_dead ? NULL : activation_outputs(activation);
    struct frame *frame = activation->iteration->frame;

    switch (activation->node->role) {
    case NODE_ENTER:
        return pass_into_loop(activation, values, ready);
    case NODE_NEXT_ITERATION:
        return values ? pass_to_next_iteration(activation, values, ready) : NULL;
    case NODE_EXIT:
        if (values && !frame->has_exited[activation->node->position]) {
            frame->has_exited[activation->node->position] = true;
            deliver(activation->node, values, true, frame->parent, ready);
        }
        return NULL;
    default:
        deliver(activation->node, values, true, activation->iteration, ready);
        return NULL;
    }
}

struct status *dataflow_start(struct dataflow *flow, const struct plan *plan, struct list *ready)
{
    TRY(add_frame(flow, &plan->root, NULL, &flow->root));

    struct iteration *iteration = first_iteration(flow->root);
    for (struct activation *activation = iteration->activations;
         activation < iteration->activations + plan->root.node_count; activation++)
        if (!activation->pending && activation->node->role != NODE_MERGE)
            make_ready(activation, ready);
    return NULL;
}

struct status *dataflow_complete(struct activation *activation, struct list *ready)
{
    struct frame *frame = activation->iteration->frame;
    struct status *status = pass_on(activation, ready);

    dataflow_abandon(activation);
    if (status)
        return status;
    activation->iteration->active--;
    return settle(frame, ready);
}

/* Its iteration stays active, so that nothing takes the loop for finished. */
void dataflow_abandon(struct activation *activation)
{
    tensors_release(activation_outputs(activation), activation->node->output_count);
    activation->iteration->frame->flow->outstanding--;
}

/* Depth first without recursion, since the client chooses how deep loops nest. */
void dataflow_done(struct dataflow *flow)
{
    struct frame *frame = flow->root;

    while (frame) {
        struct iteration *first = first_iteration(frame), *parent = frame->parent;

        if (first && !list_is_empty(&first->children)) {
            frame = LIST_FIRST(&first->children, struct frame, link);
        } else if (first) {
            remove_iteration(first);
        } else {
            remove_frame(frame);
            frame = parent ? parent->frame : NULL;
        }
    }
}
