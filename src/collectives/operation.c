/* The life of an operation: how it starts, fails and ends. */
#include "collectives/internal.h"

static struct status over = STATUS_CONSTANT(STATUS_CANCELLED, "the collective is over");

void operation_fail(struct operation *operation, struct status *status)
{
    if (status)
        cancellation_cancel(&operation->cancellation, status);
    object_unref(status);
}

/* Calls to other tasks are registered with the cancellation themselves. */
static void stop_waiting(struct cancel_hook *hook, struct status *reason)
{
    struct operation *operation = CONTAINER_OF(hook, struct operation, stop);

    if (reason == &over)
        return;
    group_leader_withdraw(operation->collectives->leader, &operation->question, reason);
    exchange_retract(operation, reason);
}

/* No master cleans up after eager collectives, and each run of one uses the same keys. So its
 * failure must fail the other members' fetches here, and keep later runs from mixing with it. */
static void fail_eager_step(const struct operation *operation, struct status *failure)
{
    struct status *reason = status_prefix(
        object_ref(failure), "a collective failed on %s: ", operation->session->task_name);

    cancellation_cancel(step_cancellation(operation->step), reason);
    object_unref(reason);
}

static void finish(struct operation *operation)
{
    struct collective *collective = operation->collective;
    struct status *failure = NULL;

    watch_stop(operation);
    relay_remove(&operation->from_caller);
    relay_remove(&operation->from_step);
    if (!cancellation_cancel(&operation->cancellation, &over)) {
        failure = object_ref(cancellation_reason(&operation->cancellation));
        agreement_forget(operation);
        if (operation->is_eager && operation->step &&
            !cancellation_reason(collective->cancellation))
            fail_eager_step(operation, failure);
    }
    object_unref(operation);
    collective->done(collective, failure);
}

void operation_leave(struct operation *operation, struct status *status)
{
    operation_fail(operation, status);
    if (join_leave(&operation->join, NULL))
        finish(operation);
}

static void operation_destroy(void *self)
{
    struct operation *operation = self;

    cancellation_done(&operation->cancellation);
    object_unref(operation->group);
    object_unref(operation->step);
    object_unref(operation->arena);
}

static struct status *operation_new(const struct operation *fields, struct operation **operation)
{
    struct arena *arena;

    TRY(arena_new(&arena));
    struct operation *new = arena_alloc(arena, 1, sizeof *new);
    if (!new) {
        struct status *status = arena_failure(arena);

        object_unref(arena);
        return status;
    }
    *new = *fields;
    new->arena = arena;
    new->stop.cancelled = stop_waiting;
    object_init(&new->object, operation_destroy);
    join_begin(&new->join);
    cancellation_init(&new->cancellation);
    *operation = new;
    return NULL;
}

static struct status *connect_cancellations(struct operation *operation, struct step *step)
{
    TRY(cancellation_add(&operation->cancellation, &operation->stop));
    if (operation->is_eager)
        TRY(collectives_eager_step(operation->session->task, &operation->step));
    else
        operation->step = object_ref(step);
    operation->from_caller = operation->from_step =
        (struct relay){&operation->cancellation, operation};
    TRY(relay_add(&operation->from_caller, operation->collective->cancellation));
    return relay_add(&operation->from_step, step_cancellation(operation->step));
}

struct status *collective_start(const struct run_scope *scope, struct collective *collective)
{
    const struct session *session = scope->session;
    struct collectives *collectives = collectives_of(session->task);
    struct operation *operation;

    if (!collectives)
        return failed_precondition("this task takes no part in collectives");
    TRY(operation_new(
        &(struct operation){.collectives = collectives,
                            .collective = collective,
                            .session = session,
                            .is_eager = session->is_eager || step_id(scope->step) == EAGER_STEP_ID},
        &operation));

    struct status *status = connect_cancellations(operation, scope->step);
    watch_start(operation);
    if (status)
        operation_leave(operation, status);
    else
        agreement_start(operation);
    return NULL;
}
