#include "daemon/config/cluster.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "daemon/config/host_port.h"

struct task {
    int64_t index;
    json_t *address;
};

struct task_key {
    char string[32];
};

static struct task_key task_key(int64_t index)
{
    struct task_key key;

    snprintf(key.string, sizeof key.string, "task%" PRId64, index);
    return key;
}

/* "3" or "task3"; -1 for anything else. */
static int64_t parse_index(const char *text)
{
    struct span digits = span_of(text);
    uint64_t index;

    span_take_prefix(&digits, "task");
    return span_to_unsigned(digits, 10, &index) && index <= CLUSTER_MAX_TASK ? (int64_t)index : -1;
}

struct status *cluster_check_job_name(const char *name)
{
    bool valid = isalpha((unsigned char)name[0]);

    for (const char *c = name; *c; c++)
        valid &= isalnum((unsigned char)*c) || *c == '_';
    if (!valid)
        return invalid_argument("\"%s\" cannot name a job: it takes a letter, then letters, digits "
                                "and underscores",
                                name);
    return NULL;
}

static int compare_tasks(const void *a, const void *b)
{
    const struct task *first = a, *second = b;

    return (first->index > second->index) - (first->index < second->index);
}

static struct status *list_tasks(json_t *given, struct task *tasks, size_t count)
{
    struct task *task = tasks;
    struct host_port endpoint;
    const char *key;
    json_t *address;

    for (size_t i = 0; i < json_array_size(given); i++)
        *task++ = (struct task){i, json_array_get(given, i)};
    json_object_foreach (given, key, address) {
        if (parse_index(key) < 0)
            return invalid_argument("\"%s\" is not the index of a task", key);
        *task++ = (struct task){parse_index(key), address};
    }
    qsort(tasks, count, sizeof *tasks, compare_tasks);

    for (task = tasks; task < tasks + count; task++) {
        if (task > tasks && task->index == task[-1].index)
            return invalid_argument("task %" PRId64 " is given twice", task->index);
        if (!json_is_string(task->address))
            return invalid_argument("the address of task %" PRId64 " is not a string", task->index);
        TRY(host_port_parse(json_string_value(task->address), &endpoint));
    }
    return NULL;
}

static struct status *add_job(json_t *jobs, const char *name, const struct task *tasks,
                              size_t count)
{
    bool is_dense = !count || tasks[count - 1].index == (int64_t)count - 1;
    json_t *job = is_dense ? json_array() : json_object();

    if (json_object_set_new(jobs, name, job) < 0)
        return status_no_memory();
    for (const struct task *task = tasks; task < tasks + count; task++)
        if (is_dense ? json_array_append(job, task->address)
                     : json_object_set(job, task_key(task->index).string, task->address))
            return status_no_memory();
    return NULL;
}

static struct status *read_job(json_t *jobs, const char *name, json_t *given)
{
    size_t count = json_array_size(given) + json_object_size(given);

    TRY(cluster_check_job_name(name));
    /* Go, in which Kubernetes operators are written, turns an empty list into null. */
    if (!json_is_array(given) && !json_is_object(given) && !json_is_null(given))
        return invalid_argument("job %s: expected a list of addresses", name);

    struct task *tasks = mem_zalloc(count, sizeof *tasks);
    struct status *status = tasks ? list_tasks(given, tasks, count) : status_no_memory();
    if (!status)
        status = add_job(jobs, name, tasks, count);
    mem_free(tasks);
    return status_prefix(status, "job %s: ", name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static struct status *read_jobs_by_name(json_t *jobs, json_t *given, const char **names)
{
    size_t count = 0;

    for (void *job = json_object_iter(given); job; job = json_object_iter_next(given, job))
        names[count++] = json_object_iter_key(job);
    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        TRY(read_job(jobs, names[i], json_object_get(given, names[i])));
    return NULL;
}

struct status *cluster_canonical_jobs(json_t *given, json_t **jobs)
{
    if (!json_is_object(given))
        return invalid_argument("expected { ... } with a list of addresses for each job");

    const char **names = mem_zalloc(json_object_size(given), sizeof *names);
    json_t *canonical = json_object();
    struct status *status =
        names && canonical ? read_jobs_by_name(canonical, given, names) : status_no_memory();
    mem_free(names);
    if (status)
        json_decref(canonical);
    else
        *jobs = canonical;
    return status;
}

size_t cluster_list_tasks(json_t *jobs, struct cluster_task *tasks)
{
    const char *name, *key;
    json_t *job, *address;
    size_t count = 0;

    json_object_foreach (jobs, name, job) {
        for (size_t i = 0; i < json_array_size(job); i++, count++)
            if (tasks)
                tasks[count] = (struct cluster_task){name, i, cluster_address(jobs, name, i)};
        json_object_foreach (job, key, address) {
            if (tasks)
                tasks[count] =
                    (struct cluster_task){name, parse_index(key), json_string_value(address)};
            count++;
        }
    }
    return count;
}

const char *cluster_address(json_t *jobs, const char *job, int64_t task)
{
    json_t *tasks = json_object_get(jobs, job);

    return json_string_value(json_is_array(tasks) ? json_array_get(tasks, task)
                                                  : json_object_get(tasks, task_key(task).string));
}

/* TF_CONFIG */

/* As TensorFlow does, takes the only job if none is named. */
static struct status *read_own_job(json_t *task, json_t *jobs, const char **job)
{
    json_t *type = json_object_get(task, "type");

    *job = json_string_value(type);
    if (!type && json_object_size(jobs) == 1)
        *job = json_object_iter_key(json_object_iter(jobs));
    if (!*job)
        return invalid_argument("task.type: expected the name of this task's job");
    if (!json_object_get(jobs, *job))
        return invalid_argument("task.type: the cluster has no job \"%s\"", *job);
    return NULL;
}

static struct status *read_own_index(json_t *task, json_t *job, int64_t *index)
{
    json_t *given = json_object_get(task, "index");
    double number = json_is_number(given) ? json_number_value(given) : -1;

    if (json_is_string(given))
        *index = parse_index(json_string_value(given));
    else if (number >= 0 && number <= CLUSTER_MAX_TASK && number == (int32_t)number)
        *index = (int32_t)number;
    else
        *index = !given && json_array_size(job) == 1 ? 0 : -1;
    return *index < 0 ? invalid_argument("task.index: expected a whole number") : NULL;
}

static struct status *place_own_task(json_t *task, json_t *jobs, bool is_sparse, json_t **cluster)
{
    const char *job;
    int64_t index;

    TRY(read_own_job(task, jobs, &job));
    json_t *tasks = json_object_get(jobs, job);
    TRY(read_own_index(task, tasks, &index));

    /* Kubeflow's sparse form gives a parameter server a list of itself alone, whatever its index.
     */
    if (is_sparse && index > 0 && json_array_size(tasks) == 1) {
        tasks = json_pack("{sO}", task_key(index).string, json_array_get(tasks, 0));
        if (json_object_set_new(jobs, job, tasks) < 0)
            return status_no_memory();
    }
    if (!cluster_address(jobs, job, index))
        return invalid_argument("task.index: job %s has no task %" PRId64, job, index);
    *cluster = json_pack("{ss sI sO}", "cluster.job", job, "cluster.task", (json_int_t)index,
                         "cluster.jobs", jobs);
    return *cluster ? NULL : status_no_memory();
}

static struct status *read_tf_config(json_t *root, json_t **cluster)
{
    bool is_sparse = !json_object_get(root, "cluster") && json_object_get(root, "sparseCluster");
    const char *field = is_sparse ? "sparseCluster" : "cluster";
    json_t *given = json_object_get(root, field), *jobs = NULL;

    if (!json_is_object(root))
        return invalid_argument("expected an object with \"cluster\" and \"task\"");
    if (!json_object_size(root))
        return NULL;
    TRY(status_prefix(cluster_canonical_jobs(given, &jobs), "%s: ", field));

    struct status *status = place_own_task(json_object_get(root, "task"), jobs, is_sparse, cluster);
    json_decref(jobs);
    return status;
}

struct status *cluster_from_tf_config(const char *text, json_t **cluster)
{
    struct span rest = span_of(text);
    json_error_t error;

    *cluster = NULL;
    span_take_prefix(&rest, UTF8_BYTE_ORDER_MARK);
    if (strspn(rest.data, " \t\r\n") == rest.size)
        return NULL;

    json_t *root = json_loads(rest.data, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (!root)
        return invalid_argument("TF_CONFIG: not JSON at line %d, column %d: %s%s", error.line,
                                error.column, error.text,
                                strchr(text, '\'') ? "; JSON takes double quotes, not single" : "");

    struct status *status = read_tf_config(root, cluster);
    json_decref(root);
    return status_prefix(status, "TF_CONFIG: ");
}
