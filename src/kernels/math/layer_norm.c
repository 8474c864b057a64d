/* _MklLayerNorm, which Grappler makes of a layer normalisation on a client that uses oneDNN. */
#include <math.h>

#include "kernels/math/cast.h"
#include "kernels/registry.h"

struct normalization {
    int64_t width;
    const float *in, *scale, *offset;
    float *out, epsilon;
};

static void normalize_rows(void *context, int64_t begin, int64_t end)
{
    const struct normalization n = *(const struct normalization *)context;

    for (int64_t row = begin; row < end; row++) {
        const float *x = n.in + row * n.width;
        double mean = 0, squares = 0;

        for (int64_t i = 0; i < n.width; i++)
            mean += x[i];
        mean /= (double)n.width;
        for (int64_t i = 0; i < n.width; i++)
            squares += (x[i] - mean) * (x[i] - mean);

        double shrink = 1 / sqrt(squares / (double)n.width + n.epsilon);

        for (int64_t i = 0; i < n.width; i++)
            n.out[row * n.width + i] = (float)((x[i] - mean) * shrink) * n.scale[i] + n.offset[i];
    }
}

static struct status *prepare_layer_norm(struct kernel_setup *setup)
{
    *(float *)setup->state = kernel_attr_float(setup, "epsilon");
    return NULL;
}

static struct status *run_layer_norm(struct kernel_call *call)
{
    const struct shape *shape = &call->inputs[0]->shape;
    struct tensor *floats[3], *out;

    if (shape->rank < 2)
        return invalid_argument("x must have at least 2 dimensions");

    int64_t width = shape->dims[shape->rank - 1];

    for (size_t i = 0; i < ARRAY_SIZE(floats); i++) {
        if (i > 0 && !shape_equal(&call->inputs[i]->shape, SHAPE_OF(width)))
            return invalid_argument("scale and offset must each be one row of %s",
                                    SHAPE_STRING(shape));
        TRY(cast_temporary(call, call->inputs[i], DT_FLOAT, &floats[i]));
    }
    TRY(cast_output_begin(call, 0, DT_FLOAT, shape, &out));
    if (out->count)
        kernel_split(call, out->count / width, 4 * width * (int64_t)sizeof(float), normalize_rows,
                     &(struct normalization){width, floats[0]->data, floats[1]->data,
                                             floats[2]->data, out->data, *(float *)call->state});
    return cast_output_end(call, 0, out);
}

static const struct kernel kernels[] = {
    {"_MklLayerNorm", run_layer_norm, prepare_layer_norm, sizeof(float),
     .types = {{"T", DTYPES_FLOATING}}},
};

const struct kernel_family layer_norm_kernels = KERNEL_FAMILY("Fused by the client", kernels);
