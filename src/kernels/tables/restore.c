#include "kernels/tables/restore.h"

#include "exec/run.h"

/* The name scope of the inserts in a graph or a function. */
#define RESTORE_SCOPE "_table_restore"

static bool reads_records(const Tensorflow__FunctionDef *function)
{
    if (!strstr(function->signature->name, "read_one_file"))
        return false;
    for (size_t i = 0; i < function->n_node_def; i++)
        if (string_equal(function->node_def[i]->op, "FixedLengthRecordDatasetV2"))
            return true;
    return false;
}

/* A single eager op has no name but its op's. A client registers its functions with every task,
 * though, so the one with which it reads the files is here for as long as the restore lasts. */
bool insert_is_restore(const struct kernel_call *call)
{
    if (!string_equal(call->name, "TFRA>CuckooHashTableInsert"))
        return strstr(call->name, RESTORE_SCOPE);
    return library_has(functions_library(kernel_scope(call)->functions), reads_records);
}
