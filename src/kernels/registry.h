/* Every kernel in this build. The tables are constant, so any thread may read them. */
#pragma once

#include "exec/kernel.h"
#include "resource/image_records.h"

#define FAMILY(name) extern const struct kernel_family name##_kernels;
#include "kernels/families.def"
#undef FAMILY

/* Ends with NULL. Several families may have one title. */
extern const struct kernel_family *const kernel_families[];

/* NULL if this build cannot run the op. For a renamed op it is its twin's kernel. */
const struct kernel *kernel_find(const char *op);

/* In no family, since only the compiler asks for them. */
extern const struct kernel chain_kernel, borrowed_kernel;

/* Every kind of resource and of variant that kernels make. */
extern const struct image_kinds kernel_image_kinds;
