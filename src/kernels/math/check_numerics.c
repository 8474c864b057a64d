/* Passing a tensor on only if all of it is finite. */
#include <math.h>

#include "kernels/registry.h"
#include "tensor/numeric.h"

enum {
    HAS_NEGATIVE_INFINITY = 1 << 0,
    HAS_POSITIVE_INFINITY = 1 << 1,
    HAS_NAN = 1 << 2,
    FINDINGS = 1 << 3
};

#define DEFINE_INSPECT(dtype, tag, ...)                                                            \
    static unsigned inspect_##tag(const struct tensor *tensor)                                     \
    {                                                                                              \
        unsigned found = 0;                                                                        \
                                                                                                   \
        for (int64_t i = 0; i < tensor->count; i++) {                                              \
            tag##_value x = tag##_load(((const tag##_stored *)tensor->data)[i]);                   \
                                                                                                   \
            if (!isfinite(x))                                                                      \
                found |= isnan(x) ? HAS_NAN                                                        \
                         : x < 0  ? HAS_NEGATIVE_INFINITY                                          \
                                  : HAS_POSITIVE_INFINITY;                                          \
        }                                                                                          \
        return found;                                                                              \
    }

EACH_FLOATING(DEFINE_INSPECT, )

/* Programs match on these words, so they are TensorFlow's. */
static const char *const unsigned_findings[FINDINGS] = {
    NULL, "Inf", "Inf", "Inf", "NaN", "Inf and NaN", "Inf and NaN", "Inf and NaN"};
static const char *const signed_findings[FINDINGS] = {
    NULL,  "-Inf",         "+Inf",         "-Inf and +Inf",
    "NaN", "-Inf and NaN", "+Inf and NaN", "-Inf, +Inf, and NaN"};

static struct status *prepare_check(struct kernel_setup *setup)
{
    *(struct span *)setup->state = kernel_attr_string(setup, "message");
    return NULL;
}

static struct status *run_check(struct kernel_call *call)
{
    static unsigned (*const inspect[DT_COUNT])(const struct tensor *) = {
        EACH_FLOATING(BY_DTYPE, inspect)};
    const char *const *findings = call->kernel->detail;
    const struct span *message = call->state;
    unsigned found = inspect[call->inputs[0]->dtype](call->inputs[0]);

    if (found)
        return invalid_argument("%.*s : Tensor had %s values", SPAN_ARGS(*message),
                                findings[found]);
    kernel_forward(call, 0, call->inputs[0]);
    return NULL;
}

static const struct kernel kernels[] = {
    {"CheckNumerics", run_check, prepare_check, sizeof(struct span), unsigned_findings,
     .types = {{"T", DTYPES_FLOATING}}},
    {"CheckNumericsV2", run_check, prepare_check, sizeof(struct span), signed_findings,
     .types = {{"T", DTYPES_FLOATING}}},
};

const struct kernel_family check_numerics_kernels = KERNEL_FAMILY("Comparison and logic", kernels);
