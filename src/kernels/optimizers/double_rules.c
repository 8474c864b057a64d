#include "kernels/optimizers/update.h"

typedef double number;

#include "kernels/optimizers/ordered_rules.h"

const struct update_loops double_update_loops = {{ARITHMETIC_RULES, ORDERED_RULES}};
