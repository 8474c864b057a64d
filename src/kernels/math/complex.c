/* Taking complex numbers apart and putting them together. */
#include "kernels/math/formula.h"
#include "kernels/registry.h"

#define PART_OP(name, formula)                                                                     \
    UNARY_TO(DT_COMPLEX64, c64, f32, name, formula)                                                \
    UNARY_TO(DT_COMPLEX128, c128, f64, name, formula) OP(name, EACH_COMPLEX, )

/* clang-format off */
PART_OP(real_part, creal(x));
PART_OP(imaginary_part, cimag(x));
PART_OP(magnitude, fabs(x));
PART_OP(angle, carg(x));
UNARY_OP(conjugate, EACH_COMPLEX, conj(x), );

BINARY_TO(DT_FLOAT, f32, c64, from_parts, __builtin_complex(x, y))
BINARY_TO(DT_DOUBLE, f64, c128, from_parts, __builtin_complex(x, y))
OP(from_parts, EACH_NATIVE_FLOAT, );
/* clang-format on */

/* The signatures let a node name any dtype for the result, but the loops write only one. */
static struct status *prepare_conversion(struct kernel_setup *setup)
{
    static const enum dtype counterparts[DT_COUNT] = {[DT_FLOAT] = DT_COMPLEX64,
                                                      [DT_DOUBLE] = DT_COMPLEX128,
                                                      [DT_COMPLEX64] = DT_FLOAT,
                                                      [DT_COMPLEX128] = DT_DOUBLE};
    enum dtype from = setup->input_types[0], to = setup->output_types[0];

    if (to != counterparts[from])
        return not_found("there is no kernel from %s to %s", dtype_name(from), dtype_name(to));
    return elementwise_prepare(setup);
}

#define CONVERSION(op, name)                                                                       \
    op, elementwise_run, prepare_conversion, sizeof(struct loop), &name##_op,                      \
        .types = {{"T", name##_dtypes}}

static const struct kernel kernels[] = {
    {CONVERSION("Complex", from_parts)},  {CONVERSION("Real", real_part)},
    {CONVERSION("Imag", imaginary_part)}, {CONVERSION("ComplexAbs", magnitude)},
    {CONVERSION("Angle", angle)},         {ELEMENTWISE("Conj", conjugate)},
};

const struct kernel_family complex_kernels = KERNEL_FAMILY("Functions", kernels);
