/* Adds nodes that are written as a formula, such as "Mul(g,Cos(a))". For this folder; the rules of
 * graph/editor.h hold. Formulas are our own text, without spaces, and are made of:
 *
 *     a b c d e      the inputs of the forward node
 *     y              its first output
 *     g              the gradient of that, and G for those of all its outputs
 *     v              the input whose gradient is wanted
 *     2 -1           int32 scalars
 *     As(p,q)        p cast to the dtype of q
 *     Op(p,q)        an op's first output; types and lengths follow from the operands
 *     Op[flag](p)    with a boolean attribute set
 *     @Op(p)         with the other attributes that it shares with the forward node
 */
#pragma once

#include "graph/editor.h"

#define GRADIENT_SITE ((struct site){"gradient", ""})

struct terms {
    const struct endpoint *inputs, *gradients;
    size_t input_count, gradient_count;
    struct endpoint y, g, v;
    struct attrs attrs;
};

struct endpoint formula_add(struct editor *editor, const char *formula, const struct terms *terms);

/* For a formula of nothing but a, b... */
#define FORMULA(editor, formula, ...)                                                              \
    formula_add(editor, formula, &(struct terms){INPUTS(__VA_ARGS__)})

/* One op. Its operands may be of any dtype, and fail the editor if the op does not take them. */
struct endpoint formula_add_op(struct editor *editor, const char *op,
                               const struct endpoint *operands, size_t count, struct attrs attrs);
