#include "kernels/math/cast.h"

#include "kernels/math/formula.h"
#include "kernels/math/narrow.h"
#include "kernels/registry.h"

/* C leaves a float that is out of an integer's range undefined. These give what x86 does. */
static inline int32_t to_int32(double x)
{
    return fabs(x) < 0x1p31 ? (int32_t)x : INT32_MIN;
}

static inline int64_t to_int64(double x)
{
    return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN;
}

static inline uint64_t to_uint64(double x)
{
    return x >= 0x1p63 && x < 0x1p64 ? (uint64_t)x : (uint64_t)to_int64(x);
}

/* `formula` is for floats and complex numbers; C converts the rest as TensorFlow does. */
#define CASTS_TO(tag, formula)                                                                     \
    EACH_BOOL(UNARY_TO, tag, to_##tag, x)                                                          \
    EACH_INTEGER(UNARY_TO, tag, to_##tag, x)                                                       \
    EACH_INEXACT(UNARY_TO, tag, to_##tag, formula)                                                 \
    static strip_fn *const to_##tag[DT_COUNT] = {EACH_BOOL(BY_DTYPE, to_##tag)                     \
                                                     EACH_NUMBER(BY_DTYPE, to_##tag)}

CASTS_TO(b8, creal(x) != 0);
CASTS_TO(u8, to_int32(x));
CASTS_TO(u16, to_int32(x));
CASTS_TO(u32, to_int64(x));
CASTS_TO(u64, to_uint64(x));
CASTS_TO(i32, to_int32(x));
CASTS_TO(i64, to_int64(x));
CASTS_TO(f16, x);
CASTS_TO(bf16, x);
CASTS_TO(f32, x);
CASTS_TO(f64, x);
CASTS_TO(c64, x);
CASTS_TO(c128, x);

/* Narrow integers wrap, so the sign of the result makes no difference to its bits. */
#define to_i8 to_u8
#define to_i16 to_u16

static enum dtype without_quantization(enum dtype dtype)
{
    static const enum dtype plain[DT_COUNT] = {[DT_QINT8] = DT_INT8,
                                               [DT_QUINT8] = DT_UINT8,
                                               [DT_QINT16] = DT_INT16,
                                               [DT_QUINT16] = DT_UINT16,
                                               [DT_QINT32] = DT_INT32};

    return plain[dtype] ? plain[dtype] : dtype;
}

static struct status *find_loop(enum dtype from, enum dtype to, struct loop *loop)
{
    static strip_fn *const *const casts[DT_COUNT] = {EACH_BOOL(BY_DTYPE, to)
                                                         EACH_NUMBER(BY_DTYPE, to)};
    strip_fn *const *sources = casts[without_quantization(to)];

    *loop = (struct loop){.run = sources ? sources[without_quantization(from)] : NULL};
    if (!loop->run)
        return unimplemented("Cast %s to %s is not supported", dtype_name(from), dtype_name(to));
    return NULL;
}

struct status *cast_into(const struct kernel_call *call, struct tensor *from, struct tensor *to)
{
    struct loop loop;

    TRY(find_loop(from->dtype, to->dtype, &loop));
    return elementwise_into(call, &loop, to, &from, 1);
}

struct status *cast_temporary(struct kernel_call *call, struct tensor *from, enum dtype dtype,
                              struct tensor **to)
{
    if (from->dtype == dtype) {
        *to = from;
        return NULL;
    }
    TRY(kernel_temporary(call, dtype, &from->shape, to));
    return cast_into(call, from, *to);
}

struct status *cast_output_begin(struct kernel_call *call, size_t index, enum dtype dtype,
                                 const struct shape *shape, struct tensor **working)
{
    return dtype == call->output_types[index] ? kernel_output(call, index, shape, working)
                                              : kernel_temporary(call, dtype, shape, working);
}

struct status *cast_output_end(struct kernel_call *call, size_t index, struct tensor *working)
{
    struct tensor *out;

    if (working == call->outputs[index])
        return NULL;
    TRY(kernel_output(call, index, &working->shape, &out));
    return cast_into(call, working, out);
}

/* Truncating is rounding after the bits that the result has no room for are cleared. */

static const int fraction_bits[DT_COUNT] = {
    [DT_FLOAT8_E5M2] = 2, [DT_FLOAT8_E4M3FN] = 3, [DT_BFLOAT16] = 7, [DT_HALF] = 10,
    [DT_FLOAT] = 23,      [DT_COMPLEX64] = 23,    [DT_DOUBLE] = 52,  [DT_COMPLEX128] = 52};

/* TensorFlow rounds to bfloat16 from anything but float, even when asked to truncate. */
static bool can_truncate(enum dtype from, enum dtype to)
{
    if (to == DT_BFLOAT16)
        return from == DT_FLOAT;
    return fraction_bits[to] && fraction_bits[to] < fraction_bits[from];
}

static double keep_fraction_bits(double x, int kept)
{
    uint64_t bits;

    if (isnan(x))
        return x;
    memcpy(&bits, &x, sizeof bits);
    bits &= UINT64_MAX << (fraction_bits[DT_DOUBLE] - kept);
    memcpy(&x, &bits, sizeof x);
    return x;
}

EACH_FLOATING(UNARY, truncate, keep_fraction_bits(x, parameter))
EACH_COMPLEX(UNARY, truncate,
             __builtin_complex(keep_fraction_bits(creal(x), parameter),
                               keep_fraction_bits(cimag(x), parameter)))
OP(truncate, EACH_INEXACT, );

/* At most: widen a narrow source, truncate, convert, and narrow the result. */
struct cast {
    struct cast_step {
        struct loop loop;
        enum dtype result;
    } steps[4];
    size_t count;
};

static void add_step(struct cast *cast, struct loop loop, enum dtype result)
{
    cast->steps[cast->count++] = (struct cast_step){loop, result};
}

static struct status *prepare_cast(struct kernel_setup *setup)
{
    enum dtype from = setup->input_types[0], to = setup->output_types[0];
    const struct narrow_dtype *source = narrow_dtype_of(from), *target = narrow_dtype_of(to);
    enum dtype wide_from = source ? source->wide : from, wide_to = target ? target->wide : to;
    struct cast *cast = setup->state;
    struct loop loop;

    if (from == to)
        return NULL;
    if (source)
        add_step(cast, (struct loop){.run = source->widen}, wide_from);
    if (kernel_attr_bool(setup, "Truncate") && can_truncate(from, to)) {
        TRY(loop_of(&truncate_op, wide_from, &loop));
        loop.parameter = (float)fraction_bits[to];
        add_step(cast, loop, wide_from);
    }
    if (wide_from != wide_to) {
        TRY(find_loop(wide_from, wide_to, &loop));
        add_step(cast, loop, wide_to);
    }
    if (target)
        add_step(cast, (struct loop){.run = target->narrow}, to);
    return NULL;
}

static struct status *run_cast(struct kernel_call *call)
{
    const struct cast *cast = call->state;
    struct tensor *in = call->inputs[0], *out;

    if (!cast->count)
        kernel_forward(call, 0, in);
    for (size_t i = 0; i < cast->count; i++, in = out) {
        TRY(i + 1 < cast->count ? kernel_temporary(call, cast->steps[i].result, &in->shape, &out)
                                : kernel_output(call, 0, &in->shape, &out));
        TRY(elementwise_into(call, &cast->steps[i].loop, out, &in, 1));
    }
    return NULL;
}

static const struct kernel kernels[] = {
    {"Cast", run_cast, prepare_cast, sizeof(struct cast)},
};

const struct kernel_family cast_kernels = KERNEL_FAMILY("Functions", kernels);
