/* Element types, with TensorFlow's numbers. */
#pragma once

#include "base/buffer.h"

enum dtype {
    DT_INVALID,
    DT_FLOAT,
    DT_DOUBLE,
    DT_INT32,
    DT_UINT8,
    DT_INT16,
    DT_INT8,
    DT_STRING,
    DT_COMPLEX64,
    DT_INT64,
    DT_BOOL,
    DT_QINT8,
    DT_QUINT8,
    DT_QINT32,
    DT_BFLOAT16,
    DT_QINT16,
    DT_QUINT16,
    DT_UINT16,
    DT_COMPLEX128,
    DT_HALF,
    DT_RESOURCE,
    DT_VARIANT,
    DT_UINT32,
    DT_UINT64,
    DT_FLOAT8_E5M2,
    DT_FLOAT8_E4M3FN,
    DT_FLOAT8_E4M3FNUZ,
    DT_FLOAT8_E4M3B11FNUZ,
    DT_FLOAT8_E5M2FNUZ,
    DT_INT4,
    DT_UINT4,
    DT_REFERENCE, /* ours, never on the wire: what an edge of a reference type carries */
    DT_COUNT
};

/* Sets of dtypes are bit masks. */
#define DT_BIT(dtype) (UINT64_C(1) << (dtype))
#define DTYPES_INDEX (DT_BIT(DT_INT32) | DT_BIT(DT_INT64))
#define DTYPES_SIGNED (DTYPES_INDEX | DT_BIT(DT_INT8) | DT_BIT(DT_INT16))
#define DTYPES_UNSIGNED                                                                            \
    (DT_BIT(DT_UINT8) | DT_BIT(DT_UINT16) | DT_BIT(DT_UINT32) | DT_BIT(DT_UINT64))
#define DTYPES_INTEGER (DTYPES_SIGNED | DTYPES_UNSIGNED)
#define DTYPES_FLOATING                                                                            \
    (DT_BIT(DT_HALF) | DT_BIT(DT_BFLOAT16) | DT_BIT(DT_FLOAT) | DT_BIT(DT_DOUBLE))
#define DTYPES_COMPLEX (DT_BIT(DT_COMPLEX64) | DT_BIT(DT_COMPLEX128))
#define DTYPES_REAL (DTYPES_INTEGER | DTYPES_FLOATING)
#define DTYPES_NUMBER (DTYPES_REAL | DTYPES_COMPLEX)

/* An element of these is a pointer to an immutable counted object (tensor/boxed.h), or NULL. */
#define DTYPES_BOXED                                                                               \
    (DT_BIT(DT_STRING) | DT_BIT(DT_RESOURCE) | DT_BIT(DT_VARIANT) | DT_BIT(DT_REFERENCE))

/* Whether a number from outside names a dtype. The functions below need one that does. */
static inline bool dtype_is_valid(int64_t number)
{
    return number > DT_INVALID && number < DT_REFERENCE;
}

static inline bool dtype_in(enum dtype dtype, uint64_t set)
{
    return set & DT_BIT(dtype);
}

static inline bool dtype_is_boxed(enum dtype dtype)
{
    return dtype_in(dtype, DTYPES_BOXED);
}

size_t dtype_size(enum dtype dtype);

/* As TensorFlow's messages spell it: "float", "int32". */
const char *dtype_name(enum dtype dtype);

/* DT_INVALID if there is none of that name. */
enum dtype dtype_from_name(struct span name);
