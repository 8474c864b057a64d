#include "eager/handles.h"

#include <inttypes.h>

#include "tensor/deferred.h"

/* Stands for a tensor on another task. */
static const struct object elsewhere;

void handles_init(struct handle_table *table)
{
    catalog_init(&table->tensors, CATALOG_UNBOUNDED);
    catalog_init(&table->packs, CATALOG_UNBOUNDED);
    catalog_init(&table->foreign, CATALOG_UNBOUNDED);
}

void handles_done(struct handle_table *table)
{
    catalog_done(&table->tensors);
    catalog_done(&table->packs);
    catalog_done(&table->foreign);
}

struct status *handles_add(struct handle_table *table, struct handle_id id,
                           const struct tensor *tensor)
{
    return catalog_put(&table->tensors, KEY_OF(id), tensor);
}

struct status *handles_add_foreign(struct handle_table *table, struct handle_id id)
{
    return catalog_put(&table->foreign, KEY_OF(id), &elsewhere);
}

/* ClusterCoordinator knows a restarted parameter server by these words. */
static struct status *missing(struct handle_id id)
{
    return invalid_argument("Unable to find the relevant tensor remote_handle: Op ID: %" PRId64
                            ", Output num: %" PRId64,
                            id.operation, id.output);
}

struct status *handles_find(struct handle_table *table, struct handle_id id, struct tensor **tensor)
{
    return (*tensor = catalog_get(&table->tensors, KEY_OF(id))) ? NULL : missing(id);
}

struct status *handles_release(struct handle_table *table, struct handle_id id)
{
    bool was_there = catalog_remove(&table->tensors, KEY_OF(id)) ||
                     catalog_remove(&table->packs, KEY_OF(id)) ||
                     catalog_remove(&table->foreign, KEY_OF(id));

    return was_there ? NULL : missing(id);
}

size_t handles_count(struct handle_table *table)
{
    return catalog_count(&table->tensors) + catalog_count(&table->packs);
}

static size_t bytes_of(void *tensor, UNUSED void *context)
{
    return tensor_is_deferred(tensor) ? 0 : tensor_bytes(tensor);
}

size_t handles_bytes(struct handle_table *table)
{
    return catalog_visit(&table->tensors, bytes_of, NULL);
}
