#include "kernels/registry.h"

const struct kernel_family *const kernel_families[] = {
#define FAMILY(name) &name##_kernels,
#include "kernels/families.def"
#undef FAMILY
    NULL,
};

static const struct kernel *find_row(const char *op)
{
    for (const struct kernel_family *const *family = kernel_families; *family; family++)
        for (size_t i = 0; i < (*family)->count; i++)
            if (op[0] == (*family)->kernels[i].op[0] && string_equal(op, (*family)->kernels[i].op))
                return &(*family)->kernels[i];
    if (string_equal(op, borrowed_kernel.op))
        return &borrowed_kernel;
    return string_equal(op, chain_kernel.op) ? &chain_kernel : NULL;
}

const struct kernel *kernel_find(const char *op)
{
    const struct kernel *row = find_row(op);

    return row && !row->run ? find_row(row->detail) : row;
}
