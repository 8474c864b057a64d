#include "kernels/kinds.h"

#include "kernels/containers/tensor_array.h"
#include "kernels/containers/tensor_list.h"
#include "kernels/queues/accumulator.h"
#include "kernels/queues/queue.h"
#include "kernels/registry.h"
#include "table/table.h"

static const struct resource_type *const resources[] = {
    &resource_variable_type,
    &reference_variable_type,
    &table_type,
    &queue_type,
    &accumulator_type,
    &mutex_type,
    &stack_type,
    &tensor_array_type,
    &sparse_map_type,
    NULL,
};

static const struct variant_type *const variants[] = {&list_type, &optional_type, &tensor_map_type,
                                                      &mutex_token_type, NULL};

const struct image_kinds kernel_image_kinds = {resources, variants};
