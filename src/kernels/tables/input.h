/* For the kernels of tables. */
#pragma once

#include "exec/kernel_resource.h"
#include "table/table.h"

/* The table of input 0, which must be one that is filled once. The call keeps it. */
static inline MUST_USE struct status *kernel_input_static_table(struct kernel_call *call,
                                                                struct table **table)
{
    TRY(kernel_input_resource(call, 0, &table_type, table));
    if ((*table)->kind != &static_table_kind)
        return invalid_argument("the table is mutable, and so is not initializable");
    return NULL;
}
