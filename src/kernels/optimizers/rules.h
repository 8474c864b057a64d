/* The update rules that need only arithmetic, for one type of number. The file that includes this
 * first declares `number`, and afterwards lists ARITHMETIC_RULES in its table of loops. */
#pragma once

#include <tgmath.h>

#include "kernels/optimizers/update.h"

/* One weight, its slots and its gradient. */
struct element {
    number *weight, *slot[UPDATE_MAX_VARIABLES - 1];
    number gradient;
};

/* A loop works on its own copy, so the compiler moves what depends only on this out of it. */
struct constants {
    number of[SETTING_COUNT];
    struct update_options options;
};

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define RULE(name) ALWAYS_INLINE void name(struct element e, const struct constants *k)

/* Inlined with `rule` into one loop, which the compiler vectorises. */
ALWAYS_INLINE void apply_rule(void (*rule)(struct element, const struct constants *), int slots,
                              const struct update *update, const struct stretches *stretches)
{
    typedef number unaligned __attribute__((aligned(1)));
    const unaligned *gradients = update->gradient;
    const int64_t length = stretches->length;
    struct constants constants = {.options = update->options};
    number *arrays[UPDATE_MAX_VARIABLES];

    memcpy(constants.of, &update->settings, sizeof constants.of);
    for (int v = 0; v < UPDATE_MAX_VARIABLES; v++)
        arrays[v] = update->variables[MIN(v, slots)];

    for (int row = 0; row < stretches->count; row++) {
        const int64_t target = stretches->target[row], source = stretches->source[row];

        for (int v = 0; v <= slots; v++)
            stretches_prefetch(stretches, stretches->target, row, arrays[v], sizeof(number));
        stretches_prefetch(stretches, stretches->source, row, gradients, sizeof(number));
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < length; i++) {
            const int64_t at = target + i;

            rule((struct element){&arrays[0][at],
                                  {&arrays[1][at], &arrays[2][at], &arrays[3][at]},
                                  gradients[source + i]},
                 &constants);
        }
    }
}

#define DEFINE_LOOP(rule, slots)                                                                   \
    static void rule##_loop(const void *update, const struct stretches *stretches)                 \
    {                                                                                              \
        apply_rule(rule, slots, update, stretches);                                                \
    }

ALWAYS_INLINE number square(number x)
{
    return x * x;
}

/* A moving average, which keeps the share `decay` of its past. */
ALWAYS_INLINE number track(number *average, number sample, number decay)
{
    return *average += (sample - *average) * (1 - decay);
}

RULE(gradient_descent)
{
    *e.weight -= e.gradient * k->of[LEARNING_RATE];
}
DEFINE_LOOP(gradient_descent, 0)

RULE(momentum)
{
    number rate = k->of[LEARNING_RATE];
    number velocity = *e.slot[0] = *e.slot[0] * k->of[MOMENTUM] + e.gradient;

    *e.weight -= k->options.use_nesterov ? e.gradient * rate + velocity * k->of[MOMENTUM] * rate
                                         : velocity * rate;
}
DEFINE_LOOP(momentum, 1)

RULE(keras_momentum)
{
    number step = e.gradient * k->of[LEARNING_RATE];
    number velocity = *e.slot[0] = *e.slot[0] * k->of[MOMENTUM] - step;

    *e.weight += k->options.use_nesterov ? velocity * k->of[MOMENTUM] - step : velocity;
}
DEFINE_LOOP(keras_momentum, 1)

RULE(adadelta)
{
    number rho = k->of[RHO], *past_steps = e.slot[1];
    number squares = *e.slot[0] = *e.slot[0] * rho + square(e.gradient) * (1 - rho);
    number step = sqrt(*past_steps + k->of[EPSILON]) / sqrt(squares + k->of[EPSILON]) * e.gradient;

    *e.weight -= step * k->of[LEARNING_RATE];
    *past_steps = *past_steps * rho + square(step) * (1 - rho);
}
DEFINE_LOOP(adadelta, 2)

RULE(adagrad)
{
    number squares = *e.slot[0] += k->options.update_slots ? square(e.gradient) : 0;

    *e.weight -= e.gradient * k->of[LEARNING_RATE] / (sqrt(squares) + k->of[EPSILON]);
}
DEFINE_LOOP(adagrad, 1)

/* The learning rate, corrected for averages that started at zero. */
ALWAYS_INLINE number adam_rate(const struct constants *k)
{
    return k->of[LEARNING_RATE] * sqrt(1 - k->of[BETA2_POWER]) / (1 - k->of[BETA1_POWER]);
}

RULE(adam)
{
    number mean = track(e.slot[0], e.gradient, k->of[BETA1]);
    number variance = track(e.slot[1], square(e.gradient), k->of[BETA2]);

    if (k->options.use_nesterov)
        mean = e.gradient * (1 - k->of[BETA1]) + k->of[BETA1] * mean;
    *e.weight -= mean * adam_rate(k) / (sqrt(variance) + k->of[EPSILON]);
}
DEFINE_LOOP(adam, 2)

ALWAYS_INLINE void rms_step(struct element e, const struct constants *k, number variance,
                            number *velocity)
{
    *velocity = *velocity * k->of[MOMENTUM] +
                e.gradient * k->of[LEARNING_RATE] / sqrt(variance + k->of[EPSILON]);
    *e.weight -= *velocity;
}

RULE(rms_prop)
{
    rms_step(e, k, track(e.slot[0], square(e.gradient), k->of[RHO]), e.slot[1]);
}
DEFINE_LOOP(rms_prop, 2)

RULE(centered_rms_prop)
{
    number mean_square = track(e.slot[1], square(e.gradient), k->of[RHO]);
    number mean = track(e.slot[0], e.gradient, k->of[RHO]);

    rms_step(e, k, mean_square - square(mean), e.slot[2]);
}
DEFINE_LOOP(centered_rms_prop, 3)

/* clang-format off */
#define ARITHMETIC_RULES                             \
    [RULE_GRADIENT_DESCENT] = gradient_descent_loop, \
    [RULE_MOMENTUM] = momentum_loop,                 \
    [RULE_KERAS_MOMENTUM] = keras_momentum_loop,     \
    [RULE_ADADELTA] = adadelta_loop,                 \
    [RULE_ADAGRAD] = adagrad_loop,                   \
    [RULE_ADAM] = adam_loop,                         \
    [RULE_RMS_PROP] = rms_prop_loop,                 \
    [RULE_CENTERED_RMS_PROP] = centered_rms_prop_loop
/* clang-format on */
