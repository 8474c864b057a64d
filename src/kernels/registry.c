#include "kernels/registry.h"

const struct kernel_family *const kernel_families[] = {
#define FAMILY(name) &name##_kernels,
#include "kernels/families.def"
#undef FAMILY
    NULL,
};

const struct kernel *kernel_find(const char *op)
{
    for (const struct kernel_family *const *family = kernel_families; *family; family++)
        for (size_t i = 0; i < (*family)->count; i++)
            if (op[0] == (*family)->kernels[i].op[0] && string_equal(op, (*family)->kernels[i].op))
                return &(*family)->kernels[i];
    return string_equal(op, chain_kernel.op) ? &chain_kernel : NULL;
}
