/* Tensor maps: variants that hold tensors by key. A map never changes, so each update copies its
 * entries. It cannot leave the task, nor hold variants, so releasing one does not recurse. */
#include "base/memory.h"
#include "kernels/containers/pieces.h"
#include "kernels/kinds.h"
#include "kernels/registry.h"

struct tensor_map {
    struct variant variant;
    struct pieces keys, values;
};

static void map_destroy(void *self)
{
    struct tensor_map *map = self;

    pieces_done(&map->keys);
    pieces_done(&map->values);
    mem_free(map);
}

static struct status *map_new(void **place)
{
    struct tensor_map *map = mem_zalloc(1, sizeof *map);

    if (!map)
        return status_no_memory();
    object_init(&map->variant.object, map_destroy);
    map->variant.type = &tensor_map_type;
    *place = map;
    return NULL;
}

static void save(struct image_writer *writer, void *variant)
{
    pieces_put(writer, &((struct tensor_map *)variant)->keys);
    pieces_put(writer, &((struct tensor_map *)variant)->values);
}

static struct status *load(struct image_reader *reader, UNUSED const struct variant_type *type,
                           void **variant)
{
    TRY(map_new(variant));

    struct tensor_map *map = *variant;
    TRY(pieces_get(reader, DT_INVALID, false, &map->keys));
    TRY(pieces_get(reader, DT_INVALID, false, &map->values));
    return map->keys.count == map->values.count ? NULL : image_malformed("map");
}

const struct variant_type tensor_map_type = {"tensorflow::TensorMap", NULL, save, load};

static struct status *output_map(struct kernel_call *call, struct tensor_map **map)
{
    struct tensor *out;

    TRY(kernel_output(call, 0, SHAPE_SCALAR, &out));
    TRY(map_new(out->data));
    *map = tensor_box(out, 0);
    return NULL;
}

static struct status *input_map(const struct kernel_call *call, const struct tensor_map **map)
{
    TRY(kernel_check_rank(call, 0, 0, "the map"));
    *map = tensor_box(call->inputs[0], 0);
    return *map && (*map)->variant.type == &tensor_map_type
               ? NULL
               : invalid_argument("Input handle is not a map that was made on this task");
}

static bool same_key(const struct tensor *a, const struct tensor *b)
{
    if (a->dtype != b->dtype || !shape_equal(&a->shape, &b->shape))
        return false;
    if (a->dtype != DT_STRING)
        return memcmp(a->data, b->data, tensor_bytes(a)) == 0;
    for (int64_t i = 0; i < a->count; i++)
        if (!span_equal(tensor_string(a, i), tensor_string(b, i)))
            return false;
    return true;
}

/* The position of the call's key, or the number of entries. */
static int64_t find_key(const struct kernel_call *call, const struct tensor_map *map)
{
    int64_t at = 0;

    while (at < map->keys.count && !same_key(map->keys.items[at], call->inputs[1]))
        at++;
    return at;
}

static struct status *output_all_but(struct kernel_call *call, const struct tensor_map *map,
                                     int64_t left_out, struct tensor_map **copy)
{
    TRY(output_map(call, copy));
    for (int64_t i = 0; i < map->keys.count; i++) {
        if (i == left_out)
            continue;
        TRY(pieces_append(&(*copy)->keys, map->keys.items[i]));
        TRY(pieces_append(&(*copy)->values, map->values.items[i]));
    }
    return NULL;
}

static struct status *append_input(struct kernel_call *call, size_t index, struct pieces *pieces)
{
    struct tensor *taken;

    TRY(tensor_take(call->inputs[index], &taken));
    TRY(kernel_keep(call, taken));
    return pieces_append(pieces, taken);
}

static struct status *run_empty(struct kernel_call *call)
{
    struct tensor_map *map;

    return output_map(call, &map);
}

static struct status *run_size(struct kernel_call *call)
{
    const struct tensor_map *map;

    TRY(input_map(call, &map));
    return kernel_output_integers(call, 0, SHAPE_SCALAR, &map->keys.count);
}

static struct status *run_has_key(struct kernel_call *call)
{
    const struct tensor_map *map;

    TRY(input_map(call, &map));
    return kernel_output_bool(call, 0, find_key(call, map) < map->keys.count);
}

static struct status *run_lookup(struct kernel_call *call)
{
    const struct tensor_map *map;

    TRY(input_map(call, &map));

    int64_t at = find_key(call, map);
    if (at == map->keys.count)
        return invalid_argument("Trying to lookup non-existent key. The map does not have it");
    if (map->values.items[at]->dtype != call->output_types[0])
        return invalid_argument("the value is %s, not %s", dtype_name(map->values.items[at]->dtype),
                                dtype_name(call->output_types[0]));
    kernel_forward(call, 0, map->values.items[at]);
    return NULL;
}

static struct status *run_insert(struct kernel_call *call)
{
    const struct tensor_map *map;
    struct tensor_map *copy;

    TRY(input_map(call, &map));
    TRY(output_all_but(call, map, find_key(call, map), &copy));
    TRY(append_input(call, 1, &copy->keys));
    return append_input(call, 2, &copy->values);
}

static struct status *run_erase(struct kernel_call *call)
{
    const struct tensor_map *map;
    struct tensor_map *copy;

    TRY(input_map(call, &map));

    int64_t at = find_key(call, map);
    if (at == map->keys.count)
        return invalid_argument("Trying to erase non-existent item. The map does not have its key");
    return output_all_but(call, map, at, &copy);
}

static struct status *run_stack_keys(struct kernel_call *call)
{
    const struct tensor_map *map;

    TRY(input_map(call, &map));
    if (!map->keys.count)
        return invalid_argument("TensorMapStackKeys cannot be called on empty map.");
    for (int64_t i = 0; i < map->keys.count; i++) {
        if (map->keys.items[i]->dtype != call->output_types[0])
            return invalid_argument("Key does not match requested dtype. It is %s",
                                    dtype_name(map->keys.items[i]->dtype));
        if (!shape_equal(&map->keys.items[i]->shape, &map->keys.items[0]->shape))
            return invalid_argument("Keys must all have the same shape.");
    }
    return output_stacked(call, &map->keys, map->keys.items[0]->shape);
}

#define PLAIN (DTYPES_NUMBER | DT_BIT(DT_BOOL) | DT_BIT(DT_STRING))

static const struct kernel kernels[] = {
    {"EmptyTensorMap", run_empty, .flags = KERNEL_CHEAP},
    {"TensorMapSize", run_size, .flags = KERNEL_CHEAP},
    {"TensorMapHasKey", run_has_key},
    {"TensorMapLookup", run_lookup},
    {"TensorMapInsert", run_insert, .types = {{"key_dtype", PLAIN}, {"value_dtype", PLAIN}}},
    {"TensorMapErase", run_erase},
    {"TensorMapStackKeys", run_stack_keys},
};

const struct kernel_family tensor_map_kernels =
    KERNEL_FAMILY("Stacks, tensor arrays and lists", kernels);
