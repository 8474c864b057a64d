/* The Apply* ops: one driver for dense and sparse gradients and for both kinds of variable.
 * An error leaves every variable as it was. */
#include "kernels/optimizers/update.h"
#include "kernels/registry.h"
#include "kernels/sparse/precision.h"
#include "kernels/variables/access.h"
#include "tensor/scattered.h"

/* Among an op's inputs, stands for the gradient and, in the sparse form, the indices after it. */
#define GRADIENT SETTING_COUNT

/* Whether the settings' signs are checked. As in TensorFlow, that can depend on the form. */
enum sign_checks {
    UNCHECKED,
    CHECKED,
    CHECKED_IF_SPARSE
};

struct optimizer {
    enum rule rule;
    size_t variable_count;
    uint8_t inputs[8]; /* those after the variables: each an enum setting, or GRADIENT */
    enum sign_checks signs;
};

/* Where a node's inputs are. */
struct layout {
    size_t gradient, indices, settings[SETTING_COUNT]; /* 0 for one that it does not have */
    struct update_options options;
};

static const char *const setting_names[SETTING_COUNT] = {
    [LEARNING_RATE] = "the learning rate",
    [LEARNING_RATE_POWER] = "lr_power",
    [MOMENTUM] = "momentum",
    [RHO] = "rho",
    [EPSILON] = "epsilon",
    [BETA1] = "beta1",
    [BETA2] = "beta2",
    [BETA1_POWER] = "beta1_power",
    [BETA2_POWER] = "beta2_power",
    [L1] = "l1",
    [L2] = "l2",
    [L2_SHRINKAGE] = "l2_shrinkage",
    [GLOBAL_STEP] = "global_step",
    [SIGN_BASE] = "alpha or logbase",
    [SIGN_DECAY] = "sign_decay",
};

static bool option(const struct kernel_setup *setup, const char *name)
{
    return kernel_has_attr(setup, name) && kernel_attr_bool(setup, name);
}

static struct status *prepare(struct kernel_setup *setup)
{
    const struct optimizer *optimizer = setup->kernel->detail;
    const uint8_t *role = optimizer->inputs;
    struct layout *layout = setup->state;

    for (size_t i = optimizer->variable_count; i < setup->input_count; i++, role++) {
        if (*role != GRADIENT) {
            layout->settings[*role] = i;
            continue;
        }
        layout->gradient = i;
        if (strstr(setup->kernel->op, "Sparse"))
            layout->indices = ++i;
    }
    layout->options = (struct update_options){
        .use_nesterov = option(setup, "use_nesterov"),
        .update_slots = option(setup, "update_slots"),
        .multiply_linear_by_lr = option(setup, "multiply_linear_by_lr"),
        .is_sparse = layout->indices,
    };
    return NULL;
}

static struct status *check_sign(const struct update_options *options, enum setting setting,
                                 double value)
{
    bool fits = setting == LEARNING_RATE_POWER ? value <= 0 : value >= 0;
    const char *range = setting == LEARNING_RATE_POWER ? "at most zero" : "at least zero";

    if (setting == LEARNING_RATE && !options->multiply_linear_by_lr) {
        fits = value > 0;
        range = "positive";
    }
    return fits
               ? NULL
               : invalid_argument("%s must be %s, but is %g", setting_names[setting], range, value);
}

static struct status *read_settings(const struct kernel_call *call, enum dtype dtype,
                                    struct update *update)
{
    const struct optimizer *optimizer = call->kernel->detail;
    const struct layout *layout = call->state;
    enum dtype wide = dtype_widened(dtype);

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        size_t index = layout->settings[setting];
        const struct tensor *input = call->inputs[index];

        if (!index)
            continue;
        TRY(kernel_check_rank(call, index, 0, setting_names[setting]));
        if (optimizer->signs == CHECKED ||
            (optimizer->signs == CHECKED_IF_SPARSE && layout->indices))
            TRY(check_sign(&layout->options, setting, tensor_real(input, 0)));
        if (wide == DT_FLOAT)
            update->settings.f32[setting] = (float)tensor_real(input, 0);
        else if (wide == DT_DOUBLE)
            update->settings.f64[setting] = tensor_real(input, 0);
        else
            elements_widen(dtype, &update->settings.c128[setting], input->data, 1);
    }
    return NULL;
}

/* Checks the gradient against variables of `shape`, and says which of their rows it is for. */
static struct status *pair_rows(struct kernel_call *call, const struct shape *shape,
                                struct row_pairs *pairs)
{
    const struct layout *layout = call->state;
    const struct tensor *gradient = call->inputs[layout->gradient];
    struct shape expected = *shape;
    int64_t *rows;

    *pairs = (struct row_pairs){.count = 1, .width = gradient->count};
    if (layout->indices) {
        if (shape->rank < 1)
            return invalid_argument("the variable must have at least one dimension");
        TRY(kernel_check_rank(call, layout->indices, 1, "indices"));
        TRY(kernel_input_indices(call, layout->indices, "indices", shape->dims[0], &rows));
        expected.dims[0] = call->inputs[layout->indices]->count;
        *pairs = (struct row_pairs){expected.dims[0], shape_product(shape, 1, shape->rank), rows};
    }
    if (!shape_equal(&gradient->shape, &expected))
        return invalid_argument("the gradient has shape %s, but must have %s",
                                SHAPE_STRING(&gradient->shape), SHAPE_STRING(&expected));
    return NULL;
}

static struct status *apply_locked(struct kernel_call *call, struct variable *const *variables)
{
    const struct optimizer *optimizer = call->kernel->detail;
    const struct layout *layout = call->state;
    const struct tensor *gradient = call->inputs[layout->gradient];
    struct update update = {.gradient = gradient->data, .options = layout->options};
    struct row_pairs pairs;

    for (size_t i = 0; i < optimizer->variable_count; i++)
        TRY(variable_check_initialized(variables[i]));

    const struct shape *shape = &variables[0]->value->shape;
    for (size_t i = 0; i < optimizer->variable_count; i++) {
        const struct tensor *value = variables[i]->value;

        if (!shape_equal(&value->shape, shape))
            return invalid_argument("variable %s has shape %s, but its slot %s has %s",
                                    variables[0]->name, SHAPE_STRING(shape), variables[i]->name,
                                    SHAPE_STRING(&value->shape));
    }
    TRY(read_settings(call, gradient->dtype, &update));
    TRY(pair_rows(call, shape, &pairs));
    for (size_t i = 0; i < optimizer->variable_count; i++)
        TRY(layout->indices
                ? variable_open_rows(variables[i], pairs.targets, pairs.count, pairs.width)
                : variable_open_all(variables[i], 0));
    for (size_t i = 0; i < optimizer->variable_count; i++)
        update.variables[i] = variables[i]->value->data;
    if (tensor_is_scattered(gradient))
        update_from_scattered(call, optimizer->rule, &update, gradient);
    else
        update_rows(call, optimizer->rule, gradient->dtype, &update, &pairs);
    return NULL;
}

static struct status *run(struct kernel_call *call)
{
    const struct optimizer *optimizer = call->kernel->detail;
    const struct layout *layout = call->state;
    struct variable *variables[UPDATE_MAX_VARIABLES];
    size_t count = optimizer->variable_count;

    /* TensorFlow's optimizers call a missing resource an internal error. */
    for (size_t i = 0; i < count; i++)
        TRY(require_variable(call, i, call->inputs[layout->gradient]->dtype, STATUS_INTERNAL,
                             &variables[i]));
    forward_reference(call);

    TRY(variables_acquire(variables, count));
    struct status *status = apply_locked(call, variables);
    variables_release(variables, count);
    return status;
}

/* clang-format off */
static const struct optimizer
    gradient_descent = {RULE_GRADIENT_DESCENT, 1, {LEARNING_RATE, GRADIENT}},
    proximal_gradient_descent = {RULE_PROXIMAL_GRADIENT_DESCENT, 1,
        {LEARNING_RATE, L1, L2, GRADIENT}},
    momentum = {RULE_MOMENTUM, 2, {LEARNING_RATE, GRADIENT, MOMENTUM}},
    keras_momentum = {RULE_KERAS_MOMENTUM, 2, {LEARNING_RATE, GRADIENT, MOMENTUM}},
    adadelta = {RULE_ADADELTA, 3, {LEARNING_RATE, RHO, EPSILON, GRADIENT}},
    adagrad = {RULE_ADAGRAD, 2, {LEARNING_RATE, GRADIENT}},
    adagrad_v2 = {RULE_ADAGRAD, 2, {LEARNING_RATE, EPSILON, GRADIENT}},
    adagrad_da = {RULE_ADAGRAD_DA, 3, {GRADIENT, LEARNING_RATE, L1, L2, GLOBAL_STEP}},
    proximal_adagrad = {RULE_PROXIMAL_ADAGRAD, 2,
        {LEARNING_RATE, L1, L2, GRADIENT}, CHECKED},
    ftrl = {RULE_FTRL, 3,
        {GRADIENT, LEARNING_RATE, L1, L2, LEARNING_RATE_POWER}, CHECKED_IF_SPARSE},
    ftrl_v2 = {RULE_FTRL, 3,
        {GRADIENT, LEARNING_RATE, L1, L2, L2_SHRINKAGE, LEARNING_RATE_POWER}, CHECKED_IF_SPARSE},
    adam = {RULE_ADAM, 3,
        {BETA1_POWER, BETA2_POWER, LEARNING_RATE, BETA1, BETA2, EPSILON, GRADIENT}},
    amsgrad = {RULE_AMSGRAD, 4,
        {BETA1_POWER, BETA2_POWER, LEARNING_RATE, BETA1, BETA2, EPSILON, GRADIENT}},
    ada_max = {RULE_ADA_MAX, 3, {BETA1_POWER, LEARNING_RATE, BETA1, BETA2, EPSILON, GRADIENT}},
    rms_prop = {RULE_RMS_PROP, 3, {LEARNING_RATE, RHO, MOMENTUM, EPSILON, GRADIENT}},
    centered_rms_prop = {RULE_CENTERED_RMS_PROP, 4,
        {LEARNING_RATE, RHO, MOMENTUM, EPSILON, GRADIENT}},
    add_sign = {RULE_ADD_SIGN, 2, {LEARNING_RATE, SIGN_BASE, SIGN_DECAY, BETA1, GRADIENT}},
    power_sign = {RULE_POWER_SIGN, 2, {LEARNING_RATE, SIGN_BASE, SIGN_DECAY, BETA1, GRADIENT}};

#define APPLY(op, flags, optimizer, dtypes) \
    {op, run, prepare, sizeof(struct layout), &optimizer, flags, {{"T", dtypes}}}
/* clang-format on */
#define DENSE(name, ...)                                                                           \
    APPLY("Apply" name, KERNEL_STREAMS, __VA_ARGS__),                                              \
        APPLY("ResourceApply" name, KERNEL_STREAMS, __VA_ARGS__)
#define DENSE_AND_SPARSE(name, ...)                                                                \
    DENSE(name, __VA_ARGS__), APPLY("SparseApply" name, 0, __VA_ARGS__),                           \
        APPLY("ResourceSparseApply" name, 0, __VA_ARGS__)

#define INEXACT (DTYPES_FLOATING | DTYPES_COMPLEX)

static const struct kernel kernels[] = {
    DENSE("GradientDescent", gradient_descent, INEXACT),
    DENSE_AND_SPARSE("ProximalGradientDescent", proximal_gradient_descent, DTYPES_FLOATING),
    DENSE_AND_SPARSE("Momentum", momentum, INEXACT),
    APPLY("ResourceApplyKerasMomentum", KERNEL_STREAMS, keras_momentum, INEXACT),
    APPLY("ResourceSparseApplyKerasMomentum", 0, keras_momentum, INEXACT),
    DENSE_AND_SPARSE("Adadelta", adadelta, INEXACT),
    DENSE_AND_SPARSE("Adagrad", adagrad, INEXACT),
    DENSE_AND_SPARSE("AdagradV2", adagrad_v2, INEXACT),
    DENSE_AND_SPARSE("AdagradDA", adagrad_da, DTYPES_FLOATING),
    DENSE_AND_SPARSE("ProximalAdagrad", proximal_adagrad, DTYPES_FLOATING),
    DENSE_AND_SPARSE("Ftrl", ftrl, DTYPES_FLOATING),
    DENSE_AND_SPARSE("FtrlV2", ftrl_v2, DTYPES_FLOATING),
    DENSE("Adam", adam, INEXACT),
    APPLY("ResourceApplyAdamWithAmsgrad", KERNEL_STREAMS, amsgrad, DTYPES_FLOATING),
    DENSE("AdaMax", ada_max, DTYPES_FLOATING),
    DENSE_AND_SPARSE("RMSProp", rms_prop, INEXACT),
    DENSE_AND_SPARSE("CenteredRMSProp", centered_rms_prop, INEXACT),
    DENSE("AddSign", add_sign, DTYPES_FLOATING),
    DENSE("PowerSign", power_sign, DTYPES_FLOATING),
};

const struct kernel_family optimizer_kernels = KERNEL_FAMILY("Optimizers", kernels);
