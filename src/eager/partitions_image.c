/* Partitioned functions in an image: those whose kernels, here or on other tasks, may remember
 * something. Each is cut again in the same way, and goes on with the parts that the other tasks
 * have. If this release cuts it differently, it gets new ones. */
#include "base/hash.h"
#include "eager/partitioned_function.h"
#include "exec/memories.h"

static struct status *fingerprint(const struct partitioned_function *partitioned, uint64_t *hash)
{
    struct wire_writer parts = {0};

    for (size_t i = 0; i < partitioned->remote_count; i++)
        message_encode(&parts, partitioned->remotes[i].function);

    struct status *status = wire_writer_status(&parts);
    *hash = hash_bytes(buffer_string(&parts.own), parts.own.size, 0);
    wire_writer_done(&parts);
    return status;
}

static void save_registered(struct image_writer *writer, void *remote)
{
    image_put_number(writer, ((struct remote_part *)remote)->is_registered);
}

static void save_partitioned(struct image_writer *writer, void *item)
{
    const struct catalog_entry *entry = item;
    const struct partitioned_function *partitioned = entry->object;
    uint64_t hash;

    image_check(writer, fingerprint(partitioned, &hash));
    image_put_string(writer, partitioned->function);
    image_put_bytes(writer, partition_key_arguments(entry->key));
    image_put_number(writer, partitioned->serial);
    image_put_number(writer, hash);
    for (size_t i = 0; i < partitioned->remote_count; i++)
        image_put_item(writer, save_registered, &partitioned->remotes[i]);
    image_end_list(writer);
    memories_put(writer, partitioned->plan ? partitioned->plan->memories : NULL);
}

static struct status *put_variants(struct image_writer *writer, struct variants *variants,
                                   const struct view *view)
{
    struct catalog_entry *entries;
    size_t count;

    TRY(catalog_list_entries(&variants->catalog, image_writer_scope(writer)->arena, &entries,
                             &count));
    for (size_t i = 0; i < count; i++) {
        const struct partitioned_function *partitioned = entries[i].object;

        if (partitioned->view == view &&
            (partitioned->remote_count || (partitioned->plan && partitioned->plan->memories)))
            image_put_item(writer, save_partitioned, &entries[i]);
    }
    return NULL;
}

void partitions_put(struct image_writer *writer, struct context *context, const struct view *view)
{
    struct variants **functions;
    size_t count = 0;

    image_check(writer, catalog_list(&context->partitioned, image_writer_scope(writer)->arena,
                                     &functions, &count));
    for (size_t i = 0; i < count; i++)
        image_check(writer, put_variants(writer, functions[i], view));
    image_end_list(writer);
}

struct remotes {
    struct remote_part *next;
    size_t left;
};

static struct status *load_registered(struct image_reader *reader, void *context)
{
    struct remotes *remotes = context;

    if (remotes->left) {
        remotes->next++->is_registered = image_get_number(reader);
        remotes->left--;
    }
    return NULL;
}

/* Lends the result. */
static struct status *cut(struct image_reader *reader, struct context *context,
                          const struct partition_request *request, uint64_t serial,
                          struct partitioned_function **partitioned)
{
    TRY(context_partition_anew(context, request, serial, partitioned));
    return arena_adopt(image_reader_scope(reader)->arena, *partitioned);
}

static struct status *load_partitioned(struct image_reader *reader, void *self)
{
    struct context *context = self;
    struct partition_request request = {image_get_string(reader), .view = context->view};
    struct partitioned_function *partitioned;
    uint64_t hash;

    TRY(partition_arguments_read(image_reader_scope(reader)->arena, image_get_bytes(reader),
                                 &request));
    TRY(cut(reader, context, &request, image_get_number(reader), &partitioned));
    TRY(fingerprint(partitioned, &hash));

    struct remotes remotes = {0};
    if (hash == image_get_number(reader))
        remotes = (struct remotes){partitioned->remotes, partitioned->remote_count};
    else
        TRY(cut(reader, context, &request, random_id(), &partitioned));
    TRY(image_get_list(reader, load_registered, &remotes));
    return memories_get(reader, partitioned->plan ? partitioned->plan->memories : NULL);
}

struct status *partitions_get(struct image_reader *reader, struct context *context)
{
    return image_get_list(reader, load_partitioned, context);
}
