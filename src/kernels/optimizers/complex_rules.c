#include "kernels/optimizers/update.h"

typedef double complex number;

#include "kernels/optimizers/rules.h"

const struct update_loops complex_update_loops = {{ARITHMETIC_RULES}};
