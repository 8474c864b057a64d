#include "coordination/settings.h"

#include "base/memory.h"
#include "graph/names.h"

#define DEFAULT_HEARTBEAT_TIMEOUT (10 * SECOND)
#define DEFAULT_REGISTER_TIMEOUT (60 * MINUTE)
#define LONGEST_DURATION (NEVER / 4)
#define JOB_NAME_MAX 256

int64_t coordination_duration(int64_t milliseconds)
{
    return MIN(MAX(milliseconds, 0), LONGEST_DURATION / MILLISECOND) * MILLISECOND;
}

Tensorflow__CoordinatedTask coordinated_task(const struct cluster_task *task)
{
    Tensorflow__CoordinatedTask message = TENSORFLOW__COORDINATED_TASK__INIT;

    message.job_name = (char *)task->job;
    message.task_id = task->index;
    return message;
}

static bool same_name(const struct cluster_task *a, const struct cluster_task *b)
{
    return a->index == b->index && string_equal(a->job, b->job);
}

static struct status *find_leader(struct coordination_settings *settings,
                                  const struct coordination_request *request)
{
    bool is_master = request->is_master;
    struct device_name name = {.job = span_of(settings->self.job),
                               .task = is_master ? settings->self.index : 0};
    struct span text = span_of(settings->config->service_leader);

    if (!text.size)
        text = span_of(request->config->collective_leader);
    if (!is_master && text.size && !device_name_parse(text, &name))
        return invalid_argument("the coordination leader \"%.*s\" is not the name of a task",
                                SPAN_ARGS(text));

    settings->leader = cluster_spec_find(settings->cluster, name.job, MAX(name.task, 0));
    if (!settings->leader)
        return invalid_argument("the coordination leader /job:%.*s/task:%d is not in the cluster",
                                SPAN_ARGS(name.job), MAX(name.task, 0));
    settings->leads = same_name(settings->leader, &settings->self);
    return NULL;
}

static struct status *list_jobs(const Tensorflow__CoordinationServiceConfig *config,
                                struct buffer *tasks)
{
    for (size_t i = 0; i < config->n_coordinated_job_list; i++) {
        const Tensorflow__CoordinatedJob *job = config->coordinated_job_list[i];
        size_t room = COORDINATED_TASKS_MAX - tasks->size / sizeof(struct cluster_task);

        if (job->num_tasks < 0 || (size_t)job->num_tasks > room)
            return invalid_argument("cannot coordinate %d tasks of \"%s\": the limit is %d in all",
                                    job->num_tasks, job->name, COORDINATED_TASKS_MAX);
        if (strlen(job->name) > JOB_NAME_MAX)
            return invalid_argument("a coordinated job's name is over %d bytes", JOB_NAME_MAX);
        for (int index = 0; index < job->num_tasks; index++)
            buffer_append(tasks, &(struct cluster_task){job->name, index, ""},
                          sizeof(struct cluster_task));
        TRY(buffer_status(tasks));
    }
    return NULL;
}

static struct status *find_tasks(struct coordination_settings *settings)
{
    struct cluster_spec *listed = NULL;
    struct buffer tasks = {0};

    if (!settings->config->n_coordinated_job_list) {
        settings->tasks = object_ref(settings->cluster);
        return NULL;
    }
    struct status *status = list_jobs(settings->config, &tasks);
    if (!status)
        status = cluster_spec_new((const void *)tasks.data,
                                  tasks.size / sizeof(struct cluster_task), &listed);
    buffer_done(&tasks);
    settings->tasks = listed;
    return status;
}

static struct status *check_tasks(const struct cluster_spec *spec)
{
    if (spec->count > COORDINATED_TASKS_MAX)
        return invalid_argument("cannot coordinate %zu tasks: the limit is %d", spec->count,
                                COORDINATED_TASKS_MAX);
    for (size_t i = 1; i < spec->count; i++)
        if (same_name(&spec->tasks[i - 1], &spec->tasks[i]))
            return invalid_argument("the job \"%s\" is listed twice", spec->tasks[i].job);
    return NULL;
}

static int64_t duration_or(int64_t milliseconds, int64_t fallback)
{
    return milliseconds > 0 ? coordination_duration(milliseconds) : fallback;
}

static struct status *decode(struct coordination_settings *settings, struct span serialized)
{
    buffer_append(&settings->serialized, serialized.data, serialized.size);
    TRY(buffer_status(&settings->serialized));
    TRY(arena_new(&settings->arena));
    return message_decode(settings->arena, &tensorflow__coordination_service_config__descriptor,
                          wire_reader_of(serialized), &settings->config);
}

static struct status *interpret(struct coordination_settings *settings,
                                const struct coordination_request *request)
{
    const Tensorflow__CoordinationServiceConfig *config = settings->config;

    settings->cluster = object_ref(request->cluster);
    settings->self.index = request->index;
    settings->self.job = arena_string(settings->arena, span_of(request->job));
    settings->named_leader =
        arena_string(settings->arena, span_of(request->config->collective_leader));
    settings->is_for_master = request->is_master;
    if (!settings->self.job || !settings->named_leader)
        return arena_failure(settings->arena);
    settings->registers = config->enable_health_check && !request->is_master;
    settings->heartbeat_timeout =
        duration_or(config->heartbeat_timeout_in_ms, DEFAULT_HEARTBEAT_TIMEOUT);
    settings->register_timeout =
        duration_or(config->cluster_register_timeout_in_ms, DEFAULT_REGISTER_TIMEOUT);
    settings->shutdown_timeout = duration_or(config->shutdown_barrier_timeout_in_ms, 0);
    TRY(find_leader(settings, request));
    TRY(find_tasks(settings));
    return check_tasks(settings->tasks);
}

static void settings_destroy(void *self)
{
    struct coordination_settings *settings = self;

    object_unref(settings->cluster);
    object_unref(settings->tasks);
    object_unref(settings->arena);
    buffer_done(&settings->serialized);
    mem_free(settings);
}

struct status *coordination_settings_read(const struct coordination_request *request,
                                          struct coordination_settings **settings)
{
    struct span serialized = request->config->coordination;

    *settings = NULL;
    if (!serialized.size)
        return NULL;

    struct coordination_settings *new = mem_zalloc(1, sizeof *new);
    if (!new)
        return status_no_memory();
    object_init(&new->object, settings_destroy);

    struct status *status = decode(new, serialized);
    bool is_on = !status && *new->config->service_type && !new->config->force_disable;
    if (!is_on || (status = interpret(new, request)))
        object_unref(new);
    else
        *settings = new;
    return status;
}

bool coordination_settings_agree(const struct coordination_settings *a,
                                 const struct coordination_settings *b)
{
    bool agree = span_equal(buffer_span(&a->serialized), buffer_span(&b->serialized)) &&
                 same_name(&a->self, &b->self) && same_name(a->leader, b->leader) &&
                 a->registers == b->registers && a->tasks->count == b->tasks->count;

    for (size_t i = 0; agree && i < a->tasks->count; i++)
        agree = same_name(&a->tasks->tasks[i], &b->tasks->tasks[i]);
    return agree;
}
