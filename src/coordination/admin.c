/* The states of a coordinated cluster's tasks, which the leader may take a while to give. */
#include "admin/call.h"
#include "coordination/settings.h"

static const char *const state_names[] = {
    [TASK_DISCONNECTED] = "disconnected", [TASK_CONNECTED] = "connected", [TASK_FAILED] = "error"};

static json_t *task_text(struct admin_call *call, const char *job, int index)
{
    const char *name = arena_printf(call->arena, TASK_FORMAT, job, index);

    return name ? admin_text(call, name) : NULL;
}

static json_t *task_json(struct admin_call *call, const struct listed_task *task)
{
    /* clang-format off */
    return json_pack("{so ss ss? ss?}",
        "task",  task_text(call, task->job, task->index),
        "state", state_names[task->state],
        "code",  task->error ? status_code_name(task->error->code) : NULL,
        "error", task->error ? task->error->message : NULL);
    /* clang-format on */
}

static struct status *describe(struct admin_call *call, const struct coordination_report *report)
{
    const struct cluster_task *leader = report->leader;
    const struct listed_task *self = &report->self;

    /* clang-format off */
    call->result = json_pack("{sb so sb ss? ss? s[]}",
        "coordinated",      coordination_is_on(call->task),
        "leader",           leader ? task_text(call, leader->job, leader->index) : json_null(),
        "is_leader",        report->leads,
        "membership",       state_names[self->state],
        "membership_error", self->error ? self->error->message : NULL,
        "tasks");
    /* clang-format on */
    for (size_t i = 0; i < report->task_count; i++)
        TRY(admin_append(json_object_get(call->result, "tasks"),
                         task_json(call, &report->tasks[i])));
    return NULL;
}

struct status *admin_tasks(struct admin_call *call)
{
    struct coordination_report report;
    struct status *silence = coordination_report(call->task, call->arena, &report);
    struct status *status = describe(call, &report);

    if (!silence)
        return status;
    object_unref(status);
    return status_prefix(silence, "the leader did not list the tasks: ");
}
