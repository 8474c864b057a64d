/* The last record of an image, which leads to all the others. */
#include "task/image.h"

#include <inttypes.h>

/* It changes only if an earlier release would misread what this one writes, or miss a part. */
#define IMAGE_VERSION 1

void request_ids_put(struct image_writer *writer, struct request_ids *ids)
{
    struct wire_writer bytes = {0};

    request_ids_write(ids, &bytes);
    image_put_encoded(writer, &bytes);
}

void request_ids_get(struct image_reader *reader, struct request_ids *ids)
{
    struct wire_reader bytes = wire_reader_of(image_get_bytes(reader));

    for (uint64_t id; wire_read(&bytes, &id, sizeof id);)
        request_ids_add(ids, id);
}

static void save_feature(struct image_writer *writer, void *item)
{
    const struct installed_feature *feature = item;

    image_put_string(writer, feature->row->name);
    feature->row->save(feature->state, writer);
}

static void save_task(struct image_writer *writer, void *self)
{
    struct task *task = self;

    image_put_number(writer, IMAGE_VERSION);
    image_put_string(writer, task->name);
    image_put_number(writer, task->incarnation);
    image_put_number(writer, task->generation);
    resources_put_contents(writer, task->resources);
    EACH_FEATURE (feature, task, save)
        image_put_item(writer, save_feature, feature);
    image_end_list(writer);
    clients_put(writer, task->clients);
    request_ids_put(writer, task->request_ids);
}

struct status *image_write(struct task *task, struct image_sink *sink, struct wire_writer *image,
                           struct image_summary *summary)
{
    struct image_summary written = {0};
    struct status *status = image_records_write(
        (struct image_scope){task, task->resources, .summary = &written}, sink, save_task, image);

    if (status)
        object_unref(written.gap);
    else
        *summary = written;
    return status;
}

static struct status *load_feature(struct image_reader *reader, void *self)
{
    const char *name = image_get_string(reader);

    EACH_FEATURE (feature, (struct task *)self, load)
        if (string_equal(feature->row->name, name))
            return status_prefix(feature->row->load(feature->state, reader), "%s: ", name);
    return failed_precondition("it has the state of \"%s\", which this release lacks", name);
}

static struct status *load_task(struct image_reader *reader, void *self)
{
    struct task *task = self;
    uint64_t version = image_get_number(reader);

    if (version != IMAGE_VERSION)
        return failed_precondition("it is from a later release: its image is of version %" PRIu64
                                   ", and this one reads version %d",
                                   version, IMAGE_VERSION);

    const char *name = image_get_string(reader);
    if (!string_equal(name, task->name))
        return failed_precondition("it is of %s, and this task is %s", name, task->name);
    task->incarnation = image_get_number(reader);
    task->generation = image_get_number(reader) + 1;
    TRY(resources_get_contents(reader));
    TRY(image_get_list(reader, load_feature, task));
    TRY(clients_get(reader, task->clients, task->incarnation));
    request_ids_get(reader, task->request_ids);
    return NULL;
}

struct status *image_read(struct task *task, const struct image_kinds *kinds,
                          struct image_source *source, struct span image,
                          struct image_summary *summary)
{
    struct image_summary read = {0};

    task->lives_elsewhere = true;
    TRY(image_records_read((struct image_scope){task, task->resources, kinds, &read, task->storage},
                           source, image, load_task));
    *summary = read;
    return NULL;
}
