/* Finds the name that was probably meant. Start with {.typed = ...} and offer each candidate. */
#pragma once

#include "base/status.h"

struct nearest {
    const char *typed;
    const char *name; /* the best candidate, borrowed; NULL while none is close */
    size_t distance;
};

/* Offers `name`, judged by its likeness to `spelling`: itself, or a part that may be typed alone.
 */
void nearest_offer(struct nearest *nearest, const char *name, const char *spelling);

/* Consumes `status` and returns it with the suggestion, if there is one. */
MUST_USE struct status *nearest_suggest(const struct nearest *nearest, struct status *status);
