/* The update rules that compare numbers. As rules.h, for a real `number`; see ORDERED_RULES. */
#pragma once

#include "kernels/optimizers/rules.h"

/* Zero and NaN stay as they are. */
ALWAYS_INLINE number sign(number x)
{
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

/* Keeps `a` if either is NaN. */
ALWAYS_INLINE number larger(number a, number b)
{
    return b > a ? b : a;
}

/* Moves `x` towards zero by `amount`, but not past it. */
ALWAYS_INLINE number shrink(number x, number amount)
{
    return sign(x) * larger(fabs(x) - amount, 0);
}

ALWAYS_INLINE void proximal_step(struct element e, const struct constants *k, number rate)
{
    number moved = *e.weight - e.gradient * rate;

    *e.weight = shrink(moved, rate * larger(0, k->of[L1])) / (1 + k->of[L2] * rate);
}

RULE(proximal_gradient_descent)
{
    proximal_step(e, k, k->of[LEARNING_RATE]);
}
DEFINE_LOOP(proximal_gradient_descent, 0)

RULE(proximal_adagrad)
{
    number squares = *e.slot[0] += square(e.gradient);

    proximal_step(e, k, k->of[LEARNING_RATE] / sqrt(squares));
}
DEFINE_LOOP(proximal_adagrad, 1)

RULE(adagrad_da)
{
    number rate = k->of[LEARNING_RATE], steps = k->of[GLOBAL_STEP];
    number l1 = larger(0, k->of[L1]);
    number sum = *e.slot[0] += e.gradient;
    number squares = *e.slot[1] += square(e.gradient);

    *e.weight = -rate * shrink(sum, steps * l1) / (k->of[L2] * (steps * rate) + sqrt(squares));
}
DEFINE_LOOP(adagrad_da, 2)

/* `before` and `after` are the sum of squares, without and with this gradient, to the power of
 * minus LEARNING_RATE_POWER. The linear slot is kept either as it is or times the rate. */
ALWAYS_INLINE void ftrl_step(struct element e, const struct constants *k, number before,
                             number after)
{
    number scale = k->options.multiply_linear_by_lr ? k->of[LEARNING_RATE] : 1;
    number divisor = k->options.multiply_linear_by_lr ? 1 : k->of[LEARNING_RATE];
    number gradient = e.gradient + 2 * k->of[L2_SHRINKAGE] * *e.weight;
    number linear = *e.slot[1] += gradient * scale - (after - before) / divisor * *e.weight;
    number l1 = k->of[L1] * scale, quadratic = after / divisor + 2 * k->of[L2] * scale;

    /* As in TensorFlow, only the sparse form lets a NaN through to the weight. */
    bool is_kept = (fabs(linear) > l1) | (k->options.is_sparse & (isnan(linear) != 0));

    *e.weight = is_kept ? (l1 * sign(linear) - linear) / quadratic : 0;
    *e.slot[0] += square(e.gradient);
}

RULE(ftrl_with_root)
{
    ftrl_step(e, k, sqrt(*e.slot[0]), sqrt(*e.slot[0] + square(e.gradient)));
}

RULE(ftrl_with_power)
{
    number power = -k->of[LEARNING_RATE_POWER];

    ftrl_step(e, k, pow(*e.slot[0], power), pow(*e.slot[0] + square(e.gradient), power));
}

/* The usual power is a square root, and only that can be vectorised. */
static void ftrl_loop(const void *context, const struct stretches *stretches)
{
    const struct update *update = context;

    if (((const number *)&update->settings)[LEARNING_RATE_POWER] == -0.5)
        apply_rule(ftrl_with_root, 2, update, stretches);
    else
        apply_rule(ftrl_with_power, 2, update, stretches);
}

RULE(amsgrad)
{
    number mean = track(e.slot[0], e.gradient, k->of[BETA1]);
    number variance = track(e.slot[1], square(e.gradient), k->of[BETA2]);
    number peak = *e.slot[2] = larger(*e.slot[2], variance);

    *e.weight -= mean * adam_rate(k) / (sqrt(peak) + k->of[EPSILON]);
}
DEFINE_LOOP(amsgrad, 3)

RULE(ada_max)
{
    number mean = track(e.slot[0], e.gradient, k->of[BETA1]);
    number peak = *e.slot[1] = larger(k->of[BETA2] * *e.slot[1], fabs(e.gradient));

    *e.weight -= k->of[LEARNING_RATE] / (1 - k->of[BETA1_POWER]) * (mean / (peak + k->of[EPSILON]));
}
DEFINE_LOOP(ada_max, 2)

/* Moves the average, and says whether the gradient then points its way (1) or against it (-1). */
ALWAYS_INLINE number agreement(struct element e, const struct constants *k)
{
    *e.slot[0] = *e.slot[0] * k->of[BETA1] + e.gradient * (1 - k->of[BETA1]);
    return sign(e.gradient) * sign(*e.slot[0]);
}

RULE(add_sign)
{
    number boost = k->of[SIGN_BASE] + k->of[SIGN_DECAY] * agreement(e, k);

    *e.weight -= k->of[LEARNING_RATE] * boost * e.gradient;
}
DEFINE_LOOP(add_sign, 1)

/* The boost is exp(exponent * agreed), in a form whose exps do not depend on the element. */
RULE(power_sign)
{
    number exponent = k->of[SIGN_BASE] * k->of[SIGN_DECAY], agreed = agreement(e, k);
    number boost = larger(0, agreed) * exp(exponent) + larger(0, -agreed) * exp(-exponent) +
                   (1 - fabs(agreed));

    *e.weight -= k->of[LEARNING_RATE] * boost * e.gradient;
}
DEFINE_LOOP(power_sign, 1)

/* clang-format off */
#define ORDERED_RULES                                                  \
    [RULE_PROXIMAL_GRADIENT_DESCENT] = proximal_gradient_descent_loop, \
    [RULE_PROXIMAL_ADAGRAD] = proximal_adagrad_loop,                   \
    [RULE_ADAGRAD_DA] = adagrad_da_loop,                               \
    [RULE_FTRL] = ftrl_loop,                                           \
    [RULE_AMSGRAD] = amsgrad_loop,                                     \
    [RULE_ADA_MAX] = ada_max_loop,                                     \
    [RULE_ADD_SIGN] = add_sign_loop,                                   \
    [RULE_POWER_SIGN] = power_sign_loop
/* clang-format on */
