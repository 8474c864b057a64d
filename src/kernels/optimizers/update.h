/* One step of an optimizer, as its inner loop sees it. Any thread may run a loop. */
#pragma once

#include "kernels/simd/isa.h"
#include "kernels/sparse/rows.h"
#include "tensor/numeric.h"

enum rule {
    RULE_GRADIENT_DESCENT,
    RULE_MOMENTUM,
    RULE_KERAS_MOMENTUM,
    RULE_ADADELTA,
    RULE_ADAGRAD,
    RULE_ADAM,
    RULE_RMS_PROP,
    RULE_CENTERED_RMS_PROP,
    /* These compare numbers, so they have no complex form. */
    RULE_PROXIMAL_GRADIENT_DESCENT,
    RULE_PROXIMAL_ADAGRAD,
    RULE_ADAGRAD_DA,
    RULE_FTRL,
    RULE_AMSGRAD,
    RULE_ADA_MAX,
    RULE_ADD_SIGN,
    RULE_POWER_SIGN,
    RULE_COUNT
};

/* The scalar inputs. One that an op does not have is zero. */
enum setting {
    LEARNING_RATE,
    LEARNING_RATE_POWER,
    MOMENTUM,
    RHO,
    EPSILON,
    BETA1,
    BETA2,
    BETA1_POWER,
    BETA2_POWER,
    L1,
    L2,
    L2_SHRINKAGE,
    GLOBAL_STEP,
    SIGN_BASE,
    SIGN_DECAY,
    SETTING_COUNT
};

struct update_options {
    bool use_nesterov, update_slots, multiply_linear_by_lr, is_sparse;
};

/* The weights and up to three slots. */
#define UPDATE_MAX_VARIABLES 4

/* The context of a loop, whose targets are in the variables and whose sources in the gradient. */
struct update {
    void *variables[UPDATE_MAX_VARIABLES]; /* the same one may be there twice */
    const void *gradient;                  /* it need not be aligned */
    struct update_options options;
    union {
        float f32[SETTING_COUNT];
        double f64[SETTING_COUNT];
        double complex c128[SETTING_COUNT];
    } settings;
};

struct update_loops {
    stretches_fn *rule[RULE_COUNT];
};

ISA_DECLARE(struct update_loops, float_update_loops);
extern const struct update_loops double_update_loops, complex_update_loops;

/* Updates the rows in `pairs`. The arrays are of `dtype`, the settings of dtype_widened(dtype). */
void update_rows(const struct kernel_call *call, enum rule rule, enum dtype dtype,
                 const struct update *update, const struct row_pairs *pairs);

/* Updates all elements from a gradient that is scattered (tensor/scattered.h). */
void update_from_scattered(const struct kernel_call *call, enum rule rule,
                           const struct update *update, const struct tensor *gradient);
