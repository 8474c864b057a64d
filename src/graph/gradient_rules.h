/* The derivative of each op. For this folder; the rules of graph/editor.h hold. */
#pragma once

#include "graph/formula.h"

#define NO_GRADIENT ((struct endpoint){NO_NODE, 0})

/* One node's step from the gradients of its outputs to those of its inputs. */
struct backward {
    struct editor *editor;
    const struct node *node; /* does not move when the editor adds others */
    uint32_t index;
    struct endpoint *of_outputs; /* where it is NO_GRADIENT, the step puts zeros */
    struct endpoint *of_inputs;  /* starts as NO_GRADIENT, which it may stay */
};

/* NOT_FOUND if the op has no rule. */
MUST_USE struct status *gradient_apply_rule(const struct backward *step);

/* Fails unless the op has a rule that gives gradients. */
MUST_USE struct status *gradient_check_op(const char *op);

/* A handle does not say what it holds. As in TensorFlow, it is taken for a float variable. */
static inline enum dtype gradient_type(enum dtype dtype)
{
    return dtype == DT_RESOURCE ? DT_FLOAT : dtype;
}

struct endpoint gradient_zeros(struct editor *editor, struct endpoint of);
