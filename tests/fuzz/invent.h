/* Inventing the attributes and inputs of an op from its signature. Most follow a theme, one dtype
 * and one shape, so that they fit together and the kernel gets past its checks. The rest are odd.
 */
#pragma once

#include "exec/kernel.h"
#include "fuzz/fuzz.h"
#include "support/blueprint.h"

struct theme {
    struct choices choices;
    enum dtype dtype;
    struct shape shape;
    size_t width; /* of lists of tensors */
};

struct theme theme_of(struct choices choices);

/* A shape for the argument `name`. `complaint` is the kernel's last error, or "". */
struct shape invent_shape(struct theme *theme, const char *name, const char *complaint);

/* NULL if it is too large. Handles and variants are empty, or name nothing. */
struct tensor *invent_tensor(struct theme *theme, enum dtype dtype, const struct shape *shape);

const char *invent_string(struct theme *theme, const char *attr);
int64_t invent_integer(struct theme *theme);
double invent_real(struct theme *theme);

/* Sets each attribute that has no default, and some that have. May add functions to the blueprint.
 */
void invent_attrs(struct theme *theme, const struct kernel *kernel,
                  const Tensorflow__OpDef *signature, struct blueprint *blueprint,
                  Tensorflow__NodeDef *node);

/* Whether `word` is one of `words`, which begin, end and are separated with a space. */
bool is_among(const char *word, const char *words);
