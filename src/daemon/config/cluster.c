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

struct task_key task_key(int64_t index)
{
    struct task_key key;

    snprintf(key.string, sizeof key.string, "task%" PRId64, index);
    return key;
}

int64_t task_index_parse(const char *text)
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
        if (task_index_parse(key) < 0)
            return invalid_argument("\"%s\" is not the index of a task", key);
        *task++ = (struct task){task_index_parse(key), address};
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
                    (struct cluster_task){name, task_index_parse(key), json_string_value(address)};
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
