/* Sessions in an image, with their clusters and devices. */
#include "exec/memories.h"
#include "graph/names.h"
#include "task/image.h"

/* Clusters */

static void save_address(struct image_writer *writer, void *item)
{
    const struct cluster_task *task = item;

    image_put_string(writer, task->job);
    image_put_number(writer, task->index);
    image_put_string(writer, task->address);
}

static void save_cluster(struct image_writer *writer, void *object)
{
    const struct cluster_spec *cluster = object;

    for (size_t i = 0; i < cluster->count; i++)
        image_put_item(writer, save_address, &cluster->tasks[i]);
    image_end_list(writer);
}

static struct status *load_address(struct image_reader *reader, void *tasks)
{
    struct cluster_task task = {image_get_string(reader)};

    task.index = (int)image_get_number(reader);
    task.address = image_get_string(reader);
    buffer_append(tasks, &task, sizeof task);
    return buffer_status(tasks);
}

static struct status *load_cluster(struct image_reader *reader, void **object)
{
    struct buffer tasks = {0};
    struct status *status = image_get_list(reader, load_address, &tasks);

    if (!status)
        status =
            cluster_spec_new((const void *)tasks.data, tasks.size / sizeof(struct cluster_task),
                             (struct cluster_spec **)object);
    buffer_done(&tasks);
    return status;
}

const struct image_type cluster_image = {"cluster", save_cluster, load_cluster};

void cluster_put(struct image_writer *writer, const struct cluster_spec *cluster)
{
    const struct task *task = image_writer_scope(writer)->task;

    image_put_object(writer, &cluster_image, cluster == task->cluster ? NULL : cluster);
}

/* Devices */

static void save_device(struct image_writer *writer, void *object)
{
    struct device *device = object;

    image_put_string(writer, device->name);
    resources_put(writer, device->resources);
    if (device->resources == image_writer_scope(writer)->resources)
        image_end_list(writer);
    else
        resources_put_contents(writer, device->resources);
    shared_states_put(writer, device);
}

static struct status *load_device(struct image_reader *reader, void **object)
{
    const char *name = image_get_string(reader);
    struct resources *resources;

    TRY(resources_get(reader, &resources));
    TRY(task_device_new(image_reader_scope(reader)->task, name, resources,
                        (struct device **)object));
    TRY(resources_get_contents(reader));
    return shared_states_get(reader, *object);
}

static const struct image_type device_image = {"device", save_device, load_device};

/* Sessions */

static void save_session(struct image_writer *writer, void *object)
{
    const struct session *session = object;

    image_put_string(writer, session->handle);
    image_put_string(writer, session->task_name);
    image_put_string(writer, session->collective_leader);
    image_put_number(writer, session->isolated);
    image_put_number(writer, session->is_eager);
    cluster_put(writer, session->cluster);
    image_put_object(writer, &device_image, session->device);
}

static struct status *load_session(struct image_reader *reader, void **object)
{
    const struct image_scope *scope = image_reader_scope(reader);
    struct session_spec spec = {image_get_string(reader)};
    struct device_name name;

    if (!device_name_parse(span_of(image_get_string(reader)), &name))
        return image_malformed("session");
    if (!(spec.job = arena_string(scope->arena, name.job.size ? name.job : span_of(""))))
        return arena_failure(scope->arena);
    spec.replica = name.replica;
    spec.index = name.task;
    spec.collective_leader = image_get_string(reader);
    spec.isolated = image_get_number(reader);
    spec.is_eager = image_get_number(reader);
    TRY(image_get_optional(reader, &cluster_image, &spec.cluster));
    TRY(image_get_object(reader, &device_image, &spec.device));
    return session_new(scope->task, &spec, (struct session **)object);
}

const struct image_type session_image = {"session", save_session, load_session};
