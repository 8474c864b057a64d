#include "kernels/optimizers/update.h"

typedef float number;

#include "kernels/optimizers/ordered_rules.h"

const struct update_loops ISA_NAME(float_update_loops) = {{ARITHMETIC_RULES, ORDERED_RULES}};
