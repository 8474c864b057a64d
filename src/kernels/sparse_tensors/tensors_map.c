/* Where sparse tensors wait under a number, so that only the number has to go through a queue. */
#include <inttypes.h>

#include "base/map.h"
#include "base/memory.h"
#include "exec/kernel_resource.h"
#include "kernels/kinds.h"
#include "kernels/registry.h"
#include "kernels/sparse_tensors/batches.h"

struct stored {
    struct object object;
    struct map_entry entry;
    int64_t number;
    struct tensor *parts[PART_COUNT];
};

struct tensors_map {
    struct resource resource;

    pthread_mutex_t lock;
    struct map stored; /* holds a reference to each */
    int64_t next_number;
    size_t bytes;
};

static void stored_destroy(void *self)
{
    struct stored *stored = self;

    tensors_release(stored->parts, PART_COUNT);
    bulk_free(stored, sizeof *stored);
}

static size_t count_bytes(struct resource *resource)
{
    struct tensors_map *map = CONTAINER_OF(resource, struct tensors_map, resource);

    pthread_mutex_lock(&map->lock);
    size_t bytes = map->bytes;
    pthread_mutex_unlock(&map->lock);
    return bytes;
}

static void map_destroy(void *self)
{
    struct tensors_map *map = self;

    MAP_EACH (stored, &map->stored, struct stored, entry) {
        map_remove(&map->stored, &stored->entry);
        object_unref(stored);
    }
    pthread_mutex_destroy(&map->lock);
    resource_done(&map->resource);
    bulk_free(map, sizeof *map);
}

static struct status *create_map(UNUSED void *context, struct resource **resource)
{
    void *block;

    TRY(bulk_alloc(sizeof(struct tensors_map), &block));

    struct tensors_map *map = block;
    *map = (struct tensors_map){0};
    resource_init(&map->resource, &sparse_map_type, map_destroy);
    pthread_mutex_init(&map->lock, NULL);
    *resource = &map->resource;
    return NULL;
}

/* Without a shared name, an op that adds names the map after its node. */
static struct status *prepare_map(struct kernel_setup *setup)
{
    struct tensor **handle = setup->state;

    TRY(kernel_prepare_handle(setup, &sparse_map_type, setup->input_count == PART_COUNT, handle));
    return *handle ? NULL : invalid_argument("shared_name must not be the anonymous name");
}

static struct status *open_map(struct kernel_call *call, struct tensors_map **map)
{
    TRY(resource_open(call->resources, *(struct tensor **)call->state, &sparse_map_type, create_map,
                      NULL, map));
    return kernel_keep(call, *map);
}

/* With the lock held. */
static struct status *store(struct tensors_map *map, int64_t number, struct tensor *const *parts)
{
    void *block;

    TRY(bulk_alloc(sizeof(struct stored), &block));

    struct stored *stored = block;
    *stored = (struct stored){.number = number};
    object_init(&stored->object, stored_destroy);
    for (int part = 0; part < PART_COUNT; part++)
        stored->parts[part] = object_ref(parts[part]);

    struct status *status =
        map_insert(&map->stored, &stored->entry, &stored->number, sizeof stored->number);
    if (status)
        object_unref(stored);
    else
        map->bytes += tensors_bytes(parts, PART_COUNT);
    return status;
}

/* The row's number goes into output 0. */
static struct status *add_row(struct kernel_call *call, void *context, int64_t row,
                              struct tensor *const *parts)
{
    struct tensors_map *map = context;
    int64_t *number = tensor_element(call->outputs[0], row);

    pthread_mutex_lock(&map->lock);
    *number = map->next_number++;
    struct status *status = store(map, *number, parts);
    pthread_mutex_unlock(&map->lock);
    return status;
}

static struct status *run_add(struct kernel_call *call)
{
    struct tensors_map *map;
    struct tensor *number;
    struct sparse sparse;

    TRY(sparse_input(call, 0, &sparse));
    TRY(sparse_check_shape(&sparse.dense, STATUS_INVALID_ARGUMENT));
    TRY(open_map(call, &map));
    TRY(kernel_output(call, 0, SHAPE_SCALAR, &number));
    return add_row(call, map, 0, call->inputs);
}

static struct status *run_add_many(struct kernel_call *call)
{
    struct tensors_map *map;
    struct tensor *numbers;
    struct sparse batch;

    TRY(sparse_batch_input(call, &batch));
    TRY(open_map(call, &map));
    TRY(kernel_output(call, 0, SHAPE_OF(batch.dense.dims[0]), &numbers));
    return sparse_batch_each_row(call, &batch, add_row, map);
}

/* Lends the parts, which leave the map and go with the call. */
static struct status *take(struct kernel_call *call, struct tensors_map *map, int64_t number,
                           struct tensor **parts)
{
    pthread_mutex_lock(&map->lock);
    struct stored *stored = MAP_FIND(&map->stored, &number, sizeof number, struct stored, entry);
    if (stored) {
        map_remove(&map->stored, &stored->entry);
        map->bytes -= tensors_bytes(stored->parts, PART_COUNT);
    }
    pthread_mutex_unlock(&map->lock);
    if (!stored)
        return invalid_argument("Unable to find SparseTensor: %" PRId64, number);
    for (int part = 0; part < PART_COUNT; part++)
        parts[part] = stored->parts[part];
    return kernel_keep(call, stored);
}

/* Unlike the ops that deserialize, this one reports ranks with the batch's axis. */
static struct status *check_ranks(struct tensor *const *parts, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        const int64_t first = parts[PART_SHAPE]->count;
        const int64_t rank = parts[i * PART_COUNT + PART_SHAPE]->count;

        if (rank != first)
            return invalid_argument(
                "Inconsistent rank across SparseTensors: rank prior to SparseTensor[%" PRId64
                "] was: %" PRId64 " but rank of SparseTensor[%" PRId64 "] is: %" PRId64,
                i, first + 1, i, rank + 1);
    }
    return NULL;
}

static struct status *run_take_many(struct kernel_call *call)
{
    const int64_t count = call->inputs[0]->count;
    struct tensors_map *map;
    struct tensor **parts;
    int64_t *numbers;

    TRY(kernel_check_rank(call, 0, 1, "sparse_handles"));
    if (count == 0)
        return invalid_argument("sparse_handles must have at least 1 element");
    TRY(kernel_input_integers(call, 0, "sparse_handles", &numbers));
    TRY(kernel_scratch(call, count * PART_COUNT, sizeof(struct tensor *), &parts));
    TRY(open_map(call, &map));
    for (int64_t i = 0; i < count; i++)
        TRY(take(call, map, numbers[i], parts + i * PART_COUNT));
    TRY(check_ranks(parts, count));
    return sparse_batch_output(call, SHAPE_OF(count), parts);
}

/* In an image */

static void save_stored(struct image_writer *writer, void *item)
{
    const struct stored *stored = item;

    image_put_number(writer, stored->number);
    for (int part = 0; part < PART_COUNT; part++)
        image_put_tensor(writer, stored->parts[part]);
}

static void save(struct image_writer *writer, void *object)
{
    struct tensors_map *map = object;

    pthread_mutex_lock(&map->lock);
    image_put_number(writer, map->next_number);
    MAP_EACH (stored, &map->stored, struct stored, entry)
        image_put_item(writer, save_stored, stored);
    image_end_list(writer);
    pthread_mutex_unlock(&map->lock);
}

static struct status *load_stored(struct image_reader *reader, void *context)
{
    struct tensors_map *map = context;
    int64_t number = (int64_t)image_get_below(reader, map->next_number);
    struct tensor *parts[PART_COUNT];

    for (int part = 0; part < PART_COUNT; part++) {
        TRY(image_get_tensor(reader, part == PART_VALUES ? DT_INVALID : DT_INT64, &parts[part]));
        if (!parts[part] || map_find(&map->stored, &number, sizeof number))
            return image_malformed("map of sparse tensors");
    }
    return store(map, number, parts);
}

static struct status *load(struct image_reader *reader, void **object)
{
    TRY(create_map(NULL, (struct resource **)object));
    ((struct tensors_map *)*object)->next_number = (int64_t)image_get_below(reader, INT64_MAX / 2);
    return image_get_list(reader, load_stored, *object);
}

const struct resource_type sparse_map_type = {
    "map of sparse tensors", "map", count_bytes,
    .image = &(const struct image_type){"sparse_map", save, load}};

#define ON_MAP(run) run, prepare_map, sizeof(struct tensor *), .flags = KERNEL_SHARED

static const struct kernel kernels[] = {
    {"AddSparseToTensorsMap", ON_MAP(run_add)},
    {"AddManySparseToTensorsMap", ON_MAP(run_add_many)},
    {"TakeManySparseFromTensorsMap", ON_MAP(run_take_many)},
};

const struct kernel_family sparse_map_kernels = KERNEL_FAMILY("Sparse tensors", kernels);
