/* The agent and the leader outlast the last enrolment, since stock tasks keep their registration
 * from one client to the next. They are replaced when a later client asks for other settings. */
#include "coordination/coordination.h"

#include "base/log.h"
#include "base/memory.h"
#include "coordination/roles.h"

#define FAREWELL_TIME SECOND

struct enrolment {
    struct object object;
    struct coordination *coordination;
};

/* Clients match on these words. */
static struct status not_enabled =
    STATUS_CONSTANT(STATUS_INTERNAL, "Coordination service is not enabled.");

struct roles roles_borrow(struct coordination *coordination)
{
    pthread_mutex_lock(&coordination->lock);
    struct roles roles = {object_ref(coordination->roles.settings),
                          object_ref(coordination->roles.agent),
                          object_ref(coordination->roles.leader)};
    pthread_mutex_unlock(&coordination->lock);
    return roles;
}

void roles_done(const struct roles *roles)
{
    object_unref(roles->leader);
    object_unref(roles->agent);
    object_unref(roles->settings);
}

static void roles_stop(const struct roles *roles, int64_t patience)
{
    if (roles->agent)
        agent_stop(roles->agent, patience);
    if (roles->leader)
        leader_stop(roles->leader);
    roles_done(roles);
}

static struct coordination *coordination_of(const struct task *task)
{
    return task_feature(task, &coordination_feature);
}

static struct status *init(void *self, struct task *task, UNUSED const struct task_options *options)
{
    struct coordination *coordination = self;

    coordination->task = task;
    pthread_mutex_init(&coordination->lock, NULL);
    return NULL;
}

static void done(void *self)
{
    struct coordination *coordination = self;

    roles_done(&coordination->roles);
    pthread_mutex_destroy(&coordination->lock);
}

static void stop(void *self)
{
    struct coordination *coordination = self;

    pthread_mutex_lock(&coordination->lock);
    bool was_stopped = coordination->is_stopped;
    coordination->is_stopped = true;
    pthread_mutex_unlock(&coordination->lock);

    if (!was_stopped) {
        struct roles roles = roles_borrow(coordination);

        roles_stop(&roles, FAREWELL_TIME);
    }
}

const struct feature coordination_feature = {
    .services = {&coordination_service},
    .size = sizeof(struct coordination),
    .init = init,
    .start = coordination_start,
    .stop = stop,
    .done = done,
    .name = "coordination",
    .save = coordination_save,
    .load = coordination_load,
};

/* Enrolling */

static void enrolment_destroy(void *self)
{
    struct coordination *coordination = ((struct enrolment *)self)->coordination;

    pthread_mutex_lock(&coordination->lock);
    if (!--coordination->enrolments && !coordination->is_stopped)
        agent_leave(coordination->roles.agent);
    pthread_mutex_unlock(&coordination->lock);
    mem_free(self);
}

struct status *roles_take(struct coordination *coordination, struct coordination_settings *settings,
                          struct roles *retired)
{
    struct roles new = {object_ref(settings)};
    struct status *status = agent_new(settings, coordination->task, &new.agent);

    if (!status && settings->leads)
        status = leader_new(settings, coordination->task->timers, coordination->task->peers,
                            &new.leader);
    if (status)
        roles_done(&new);
    TRY(status);
    log_info("coordination is on for %zu tasks, led by " TASK_FORMAT, settings->tasks->count,
             settings->leader->job, settings->leader->index);
    *retired = coordination->roles;
    coordination->roles = new;
    return NULL;
}

/* With the lock held. */
static struct status *join(struct coordination *coordination,
                           struct coordination_settings *settings, struct roles *retired)
{
    const struct roles *roles = &coordination->roles;

    if (coordination->is_stopped)
        return status_new(STATUS_UNAVAILABLE, "the server has stopped");
    if (!roles->settings || !coordination_settings_agree(roles->settings, settings)) {
        if (coordination->enrolments)
            log_warning("coordination keeps its settings, although a client has brought others");
        else
            TRY(roles_take(coordination, settings, retired));
    }
    if (roles->leader)
        leader_set_cluster(roles->leader, settings->cluster);
    agent_join(roles->agent, settings->cluster);
    coordination->enrolments++;
    return NULL;
}

static struct status *enrol(struct coordination *coordination,
                            struct coordination_settings *settings, struct enrolment **enrolment)
{
    struct enrolment *new = mem_alloc(sizeof *new);
    struct roles retired = {0};

    if (!new)
        return status_no_memory();
    pthread_mutex_lock(&coordination->lock);
    struct status *status = join(coordination, settings, &retired);
    pthread_mutex_unlock(&coordination->lock);
    roles_stop(&retired, 0);

    if (status)
        mem_free(new);
    TRY(status);
    object_init(&new->object, enrolment_destroy);
    new->coordination = coordination;
    *enrolment = new;
    return NULL;
}

struct status *enrolment_restore(struct coordination *coordination, struct enrolment **enrolment)
{
    struct enrolment *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, enrolment_destroy);
    new->coordination = coordination;
    pthread_mutex_lock(&coordination->lock);
    coordination->enrolments++;
    pthread_mutex_unlock(&coordination->lock);
    *enrolment = new;
    return NULL;
}

struct status *coordination_enrol(const struct task *task,
                                  const struct coordination_request *request,
                                  struct enrolment **enrolment)
{
    struct coordination_settings *settings;

    *enrolment = NULL;
    TRY(coordination_settings_read(request, &settings));

    struct status *status = settings ? enrol(coordination_of(task), settings, enrolment) : NULL;
    object_unref(settings);
    return status;
}

bool coordination_is_on(const struct task *task)
{
    struct coordination *coordination = coordination_of(task);

    pthread_mutex_lock(&coordination->lock);
    bool is_on = coordination->enrolments > 0;
    pthread_mutex_unlock(&coordination->lock);
    return is_on;
}

/* Reaching the roles */

bool coordination_announce_preemption(const struct task *task)
{
    if (!coordination_is_on(task))
        return false;

    struct roles roles = roles_borrow(coordination_of(task));
    agent_announce_preemption(roles.agent);
    roles_done(&roles);
    return true;
}

struct status *coordination_leader(struct coordination *coordination, struct leader **leader)
{
    pthread_mutex_lock(&coordination->lock);
    *leader = object_ref(coordination->roles.leader);
    pthread_mutex_unlock(&coordination->lock);
    return *leader ? NULL : &not_enabled;
}

struct status *coordination_take_error(struct coordination *coordination, const char *job,
                                       int index, struct status *error)
{
    struct roles roles = roles_borrow(coordination);

    if (!roles.agent)
        return &not_enabled;
    agent_take_error(roles.agent, &(struct listed_task){job, index, TASK_FAILED, error});
    roles_done(&roles);
    return NULL;
}

struct status *coordination_report(const struct task *task, struct arena *arena,
                                   struct coordination_report *report)
{
    struct roles roles = roles_borrow(coordination_of(task));

    *report = (struct coordination_report){0};
    if (!roles.agent)
        return NULL;

    struct status *status = arena_adopt(arena, object_ref(roles.settings));
    if (!status) {
        report->leader = roles.settings->leader;
        report->leads = roles.settings->leads;
        status = agent_report(roles.agent, arena, report);
    }
    roles_done(&roles);
    return status;
}
