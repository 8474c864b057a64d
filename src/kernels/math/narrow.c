#include "kernels/math/narrow.h"

#include "kernels/math/formula.h"

#define SIGN_BIT 0x80

struct float8_format {
    int fraction_bits, bias;
    uint8_t overflow, nan; /* the code after the largest number, and the usual NaN */
};

static const struct float8_format e5m2 = {2, 15, .overflow = 0x7c, .nan = 0x7e};
static const struct float8_format e4m3fn = {3, 7, .overflow = 0x7f, .nan = 0x7f};

static double decode_magnitude(const struct float8_format *format, int code)
{
    if (code >= format->overflow)
        return code == format->overflow && code != format->nan ? INFINITY : NAN;

    int binade = MAX(code >> format->fraction_bits, 1);
    int units = code - ((binade - 1) << format->fraction_bits);
    return ldexp((double)units, binade - format->bias - format->fraction_bits);
}

/* Rounds to nearest, ties to even. Rounding up out of a binade carries into the exponent. */
static int encode_magnitude(const struct float8_format *format, double magnitude)
{
    if (!isfinite(magnitude))
        return isnan(magnitude) ? format->nan : format->overflow;

    int binade = magnitude == 0 ? 1 : MAX(ilogb(magnitude) + format->bias, 1);
    int units = (int)nearbyint(ldexp(magnitude, format->bias + format->fraction_bits - binade));
    return MIN(((binade - 1) << format->fraction_bits) + units, (int)format->overflow);
}

static double decode(const struct float8_format *format, uint8_t code)
{
    return copysign(decode_magnitude(format, code & ~SIGN_BIT), code & SIGN_BIT ? -1.0 : 1.0);
}

static uint8_t encode(const struct float8_format *format, double x)
{
    return encode_magnitude(format, fabs(x)) | (signbit(x) ? SIGN_BIT : 0);
}

LOOP(widen_e5m2, f64, X_OF(u8), decode(&e5m2, x))
LOOP(narrow_e5m2, u8, X_OF(f64), encode(&e5m2, x))
LOOP(widen_e4m3fn, f64, X_OF(u8), decode(&e4m3fn, x))
LOOP(narrow_e4m3fn, u8, X_OF(f64), encode(&e4m3fn, x))

/* A 4-bit integer is the low half of a byte. */
LOOP(low_half, u8, X_OF(u8), x & 0xf)
LOOP(extend_sign, i8, X_OF(u8), ((x & 0xf) ^ 8) - 8)

const struct narrow_dtype *narrow_dtype_of(enum dtype dtype)
{
    static const struct narrow_dtype all[DT_COUNT] = {
        [DT_FLOAT8_E5M2] = {DT_DOUBLE, widen_e5m2, narrow_e5m2},
        [DT_FLOAT8_E4M3FN] = {DT_DOUBLE, widen_e4m3fn, narrow_e4m3fn},
        [DT_INT4] = {DT_INT8, extend_sign, low_half},
        [DT_UINT4] = {DT_UINT8, low_half, low_half},
    };

    return all[dtype].wide ? &all[dtype] : NULL;
}
