#include "transport/cluster_spec.h"

#include <stdlib.h>

#include "base/memory.h"

static size_t spec_size(const struct cluster_task *tasks, size_t count)
{
    size_t size = sizeof(struct cluster_spec) + count * sizeof *tasks;

    for (size_t i = 0; i < count; i++)
        size += strlen(tasks[i].job) + strlen(tasks[i].address) + 2;
    return size;
}

static void spec_destroy(void *self)
{
    struct cluster_spec *spec = self;

    bulk_free(spec, spec_size(spec->tasks, spec->count));
}

struct task_name {
    struct span job;
    int index;
};

static int compare_name(const void *wanted, const void *candidate)
{
    const struct task_name *name = wanted;
    const struct cluster_task *task = candidate;
    int order = span_compare(name->job, span_of(task->job));

    return order ? order : (name->index > task->index) - (name->index < task->index);
}

static int compare_tasks(const void *a, const void *b)
{
    const struct cluster_task *task = a;

    return compare_name(&(struct task_name){span_of(task->job), task->index}, b);
}

struct status *cluster_spec_new(const struct cluster_task *tasks, size_t count,
                                struct cluster_spec **spec)
{
    void *block;

    TRY(bulk_alloc(spec_size(tasks, count), &block));
    struct cluster_spec *new = block;
    char *room = (char *)(new->tasks + count);
    object_init(&new->object, spec_destroy);
    new->count = count;
    for (size_t i = 0; i < count; i++) {
        char *job = room, *address = stpcpy(job, tasks[i].job) + 1;

        room = stpcpy(address, tasks[i].address) + 1;
        new->tasks[i] = (struct cluster_task){job, tasks[i].index, address};
    }
    qsort(new->tasks, count, sizeof *tasks, compare_tasks);
    *spec = new;
    return NULL;
}

const struct cluster_task *cluster_spec_find(const struct cluster_spec *spec, struct span job,
                                             int index)
{
    return bsearch(&(struct task_name){job, index}, spec->tasks, spec->count, sizeof spec->tasks[0],
                   compare_name);
}
