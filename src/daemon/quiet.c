#include "daemon/quiet.h"

#include <inttypes.h>

#include "daemon/config/units.h"
#include "eager/eager.h"
#include "health/health.h"
#include "rpc/hold.h"

#define STEPS_NAMED 8

enum {
    RECEIVE_STEP_ID = 1, /* in RecvTensor, FuseRecvTensor and Pull alike */
    RUN_GRAPH_STEP_ID = 2,
    RUN_STEP_PARTIAL_RUN = 6,
};

static struct steps *steps_of(void *task)
{
    return ((struct task *)task)->steps;
}

/* A step is under way from the first of its calls that was served, which may be a receive. */
static bool runs_known_step(void *task, struct wire_reader request)
{
    return steps_know(steps_of(task), (int64_t)wire_last_field(request, RUN_GRAPH_STEP_ID).value);
}

/* A context's rendezvous lasts, so there a receive is needed only once its tensor has been sent. */
static bool fetches_from_known_step(void *task, struct wire_reader request)
{
    int64_t id = (int64_t)wire_last_field(request, RECEIVE_STEP_ID).value;

    return steps_know(steps_of(task), id) || steps_have_unfetched(steps_of(task), id);
}

static bool continues_partial_run(UNUSED void *task, struct wire_reader request)
{
    return wire_last_field(request, RUN_STEP_PARTIAL_RUN).bytes.left;
}

/* The members of a collective do not share the id of a step. */
static bool may_be_for_any_step(void *task, UNUSED struct wire_reader request)
{
    return steps_in_flight(steps_of(task));
}

static const struct rpc_rule rules[] = {
    {"RunGraph", runs_known_step, RPC_WORK},
    {"RecvTensor", fetches_from_known_step, RPC_WORK},
    {"FuseRecvTensor", fetches_from_known_step, RPC_WORK},
    {"Pull", fetches_from_known_step, RPC_WORK},
    {"RecvBuf", may_be_for_any_step, RPC_WORK},
    {"CleanupAll", .role = RPC_WORK},

    {"RunStep", continues_partial_run, RPC_WORK},
    {"RunCallable", .role = RPC_WORK},
    {"PartialRunSetup", .role = RPC_WORK},
    {"Reset", .role = RPC_WORK},

    {"Enqueue", eager_enqueue_is_needed, RPC_WORK},
    {"StreamingEnqueue", eager_enqueue_is_needed, RPC_WORK, .takes_turns = true},
    {"RunComponentFunction", eager_component_is_needed, RPC_WORK},

    /* To ask these of the coordination service again changes nothing. */
    {"PollForError", .role = RPC_WAIT},
    {"GetKeyValue", .role = RPC_WAIT},
    {"Barrier", .role = RPC_WAIT},
    {"WaitForAllTasks", .role = RPC_WAIT},
    {"GetAliveTasks", .role = RPC_WAIT},

    {"Watch", .role = RPC_WATCH},
    {"ServerReflectionInfo", .role = RPC_UPKEEP, .takes_turns = true},
};

struct rpc_server *server_after(const struct task *task, const struct rpc_server *server)
{
    bool is_next = server == task->rpc;

    EACH_FEATURE (feature, task, own_server) {
        struct rpc_server *own = feature->row->own_server(feature->state);

        if (own && is_next)
            return own;
        is_next |= own == server;
    }
    return NULL;
}

void quiet_set_rules(struct task *task)
{
    rpc_server_set_rules(task->rpc, rules, ARRAY_SIZE(rules), task);
}

static bool is_open(void *server, uint64_t connection)
{
    return rpc_server_closed_at(server, connection) == NEVER;
}

size_t quiet_steps_left(struct task *task)
{
    return steps_under_way(task->steps, is_open, task->rpc, NULL, 0);
}

/* The steps are looked at second: they stand still once no call is busy. */
bool quiet_try(struct task *task)
{
    rpc_server_hold(task->rpc, RPC_HOLD_WORK);
    if (!rpc_server_busy_method(task->rpc, RPC_HOLD_WORK) && !quiet_steps_left(task))
        return true;
    rpc_server_hold(task->rpc, RPC_HOLD_NEW_WORK);
    return false;
}

static void hold_all_servers(struct task *task, enum rpc_hold hold)
{
    EACH_SERVER (server, task)
        rpc_server_hold(server, hold);
}

static const char *busy_method(struct task *task)
{
    const char *method = NULL;

    EACH_SERVER (server, task)
        method = method ? method : rpc_server_busy_method(server, RPC_HOLD_ALL);
    return method;
}

/* As for a drain, but those who watch the daemon's health are not to notice. */
static void stop_chores(struct task *task, bool are_stopped)
{
    EACH_FEATURE (feature, task, set_draining)
        if (feature->row != &health_feature)
            feature->row->set_draining(feature->state, are_stopped);
}

/* Upkeep may wait for other upkeep, so it is held only at a moment when there is none. */
bool quiet_try_freezing(struct task *task)
{
    if (!quiet_try(task))
        return false;
    hold_all_servers(task, RPC_HOLD_ALL);
    if (busy_method(task) || task_in_flight(task)) {
        hold_all_servers(task, RPC_HOLD_WORK);
        return false;
    }
    stop_chores(task, true);
    return true;
}

void quiet_freeze_unstarted(struct task *task)
{
    stop_chores(task, true);
}

void quiet_thaw(struct task *task, bool stays_paused)
{
    stop_chores(task, false);
    hold_all_servers(task, stays_paused ? RPC_HOLD_WORK : RPC_HOLD_NOTHING);
}

static void describe_step(struct buffer *text, int64_t id, const struct wait *waits, size_t count)
{
    static const char *const verbs[] = {[WAIT_FOR_PEER] = "waits for the tensor",
                                        [WAIT_FOR_KERNEL] = "has yet to send",
                                        [WAIT_FOR_START] = "has not begun, but is asked for",
                                        [WAIT_IN_KERNEL] = "is blocked in"};
    const struct wait *best = NULL;

    /* What it has yet to send is seldom the cause. */
    for (const struct wait *wait = waits; wait < waits + count; wait++)
        if (wait->step_id == id && (!best || best->kind == WAIT_FOR_KERNEL))
            best = wait;
    buffer_printf(text, "; step %" PRId64, id);
    if (best)
        buffer_printf(text, " %s %.200s", verbs[best->kind], best->tensor);
    else
        buffer_printf(text, " is running, or its client has yet to fetch from it");
}

struct status *quiet_timed_out(struct task *task, int64_t timeout)
{
    int64_t ids[STEPS_NAMED];
    size_t count = steps_under_way(task->steps, is_open, task->rpc, ids, STEPS_NAMED);
    const char *method = rpc_server_busy_method(task->rpc, RPC_HOLD_WORK);
    struct buffer text = {0};
    struct arena *arena = NULL;
    struct wait *waits = NULL;
    size_t wait_count = 0;

    object_unref(arena_new(&arena));
    if (arena)
        object_unref(steps_list_waits(task->steps, &text, arena, &waits, &wait_count));
    for (size_t i = 0; i < MIN(count, STEPS_NAMED); i++)
        describe_step(&text, ids[i], waits, wait_count);
    if (count > STEPS_NAMED)
        buffer_printf(&text, "; and %zu more steps", count - STEPS_NAMED);
    if (!count && (method || (method = busy_method(task))))
        buffer_printf(&text, "; a call of %s has not ended", method);

    struct status *status =
        status_new(STATUS_DEADLINE_EXCEEDED, "work under way did not finish in %s%s",
                   DURATION_STRING(timeout), buffer_string(&text));
    buffer_done(&text);
    object_unref(arena);
    return status;
}

void quiet_end(struct task *task)
{
    rpc_server_hold(task->rpc, RPC_HOLD_NOTHING);
}
