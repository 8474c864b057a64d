/* The one mechanism by which code is written once for many dtypes.
 *
 * Each numeric dtype has a tag: f32, i64, bf16... `TAG_stored` is the C type of an element in
 * memory, `TAG_value` the type to compute in (float for the 16-bit floats), and `TAG_load` and
 * `TAG_store` convert. An EACH_* list applies a macro to (dtype, tag) and any further arguments:
 *
 *     #define DEFINE_TWICE(dtype, tag, ...)                                \
 *         static void twice_##tag(void *elements, int64_t count)           \
 *         {                                                                \
 *             tag##_stored *x = elements;                                  \
 *             for (int64_t i = 0; i < count; i++)                          \
 *                 x[i] = tag##_store(2 * tag##_load(x[i]));                \
 *         }
 *     EACH_NUMBER(DEFINE_TWICE, )
 *     static twice_fn *const twice[DT_COUNT] = {EACH_NUMBER(BY_DTYPE, twice)};
 *
 * The build makes signed overflow wrap, as it does in TensorFlow. Division by zero, the lowest
 * integer divided by -1, and wide shifts still need care. */
#pragma once

#include <complex.h>

#include "tensor/dtype.h"

/* clang-format off */
#define EACH_INDEX(X, ...)    X(DT_INT32, i32, __VA_ARGS__) X(DT_INT64, i64, __VA_ARGS__)
#define EACH_SIGNED(X, ...)   X(DT_INT8, i8, __VA_ARGS__) X(DT_INT16, i16, __VA_ARGS__) \
                              EACH_INDEX(X, __VA_ARGS__)
#define EACH_UNSIGNED(X, ...) X(DT_UINT8, u8, __VA_ARGS__) X(DT_UINT16, u16, __VA_ARGS__) \
                              X(DT_UINT32, u32, __VA_ARGS__) X(DT_UINT64, u64, __VA_ARGS__)
#define EACH_FLOATING(X, ...) X(DT_HALF, f16, __VA_ARGS__) X(DT_BFLOAT16, bf16, __VA_ARGS__) \
                              X(DT_FLOAT, f32, __VA_ARGS__) X(DT_DOUBLE, f64, __VA_ARGS__)
#define EACH_COMPLEX(X, ...)  X(DT_COMPLEX64, c64, __VA_ARGS__) X(DT_COMPLEX128, c128, __VA_ARGS__)
#define EACH_BOOL(X, ...)     X(DT_BOOL, b8, __VA_ARGS__)
#define EACH_INTEGER(X, ...)  EACH_SIGNED(X, __VA_ARGS__) EACH_UNSIGNED(X, __VA_ARGS__)
#define EACH_REAL(X, ...)     EACH_INTEGER(X, __VA_ARGS__) EACH_FLOATING(X, __VA_ARGS__)
#define EACH_NUMBER(X, ...)   EACH_REAL(X, __VA_ARGS__) EACH_COMPLEX(X, __VA_ARGS__)

/* An entry of a table indexed by dtype. */
#define BY_DTYPE(dtype, tag, name) [dtype] = name##_##tag,

#define DEFINE_NATIVE_TAG(tag, type)                                \
    typedef type tag##_stored;                                      \
    typedef type tag##_value;                                       \
    static inline type tag##_load(type stored) { return stored; }   \
    static inline type tag##_store(type value) { return value; }

DEFINE_NATIVE_TAG(i8, int8_t)
DEFINE_NATIVE_TAG(i16, int16_t)
DEFINE_NATIVE_TAG(i32, int32_t)
DEFINE_NATIVE_TAG(i64, int64_t)
DEFINE_NATIVE_TAG(u8, uint8_t)
DEFINE_NATIVE_TAG(u16, uint16_t)
DEFINE_NATIVE_TAG(u32, uint32_t)
DEFINE_NATIVE_TAG(u64, uint64_t)
DEFINE_NATIVE_TAG(f32, float)
DEFINE_NATIVE_TAG(f64, double)
DEFINE_NATIVE_TAG(c64, float complex)
DEFINE_NATIVE_TAG(c128, double complex)

/* A bool is stored as a byte, since one from outside may hold any value. */
typedef uint8_t b8_stored;
/* clang-format on */
typedef bool b8_value;
typedef uint16_t f16_stored, bf16_stored;
typedef float f16_value, bf16_value;

static inline bool b8_load(uint8_t stored)
{
    return stored;
}

static inline uint8_t b8_store(bool value)
{
    return value;
}

static inline float float_of_bits(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t bits_of_float(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float bf16_load(uint16_t stored)
{
    return float_of_bits((uint32_t)stored << 16);
}

/* Both 16-bit types round to nearest, ties to even. */
static inline uint16_t bf16_store(float value)
{
    uint32_t bits = bits_of_float(value);

    if ((bits & 0x7fffffff) > 0x7f800000)
        return (bits >> 16 & 0x8000) | 0x7fc0;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline float f16_load(uint16_t stored)
{
    uint32_t sign = (uint32_t)(stored & 0x8000) << 16, magnitude = stored & 0x7fff;

    if (magnitude >= 0x7c00)
        return float_of_bits(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x0400)
        return float_of_bits(sign | bits_of_float((float)magnitude * 0x1p-24F));
    return float_of_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

static inline uint16_t f16_store(float value)
{
    uint32_t sign = bits_of_float(value) >> 16 & 0x8000;
    uint32_t magnitude = bits_of_float(value) & 0x7fffffff;

    if (magnitude >= bits_of_float(65536.0F))
        return sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00);
    /* Beside 0.5 a float's last place is a subnormal half's, so the addition does the rounding. */
    if (magnitude < bits_of_float(0x1p-14F))
        return sign | (bits_of_float(float_of_bits(magnitude) + 0.5F) - bits_of_float(0.5F));
    return sign | (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
}
