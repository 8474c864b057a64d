#include "tensor/dtype.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[DT_COUNT] = {
    [DT_INVALID] = {"INVALID", 0},
    [DT_FLOAT] = {"float", 4},
    [DT_DOUBLE] = {"double", 8},
    [DT_INT32] = {"int32", 4},
    [DT_UINT8] = {"uint8", 1},
    [DT_INT16] = {"int16", 2},
    [DT_INT8] = {"int8", 1},
    [DT_STRING] = {"string", sizeof(void *)},
    [DT_COMPLEX64] = {"complex64", 8},
    [DT_INT64] = {"int64", 8},
    [DT_BOOL] = {"bool", 1},
    [DT_QINT8] = {"qint8", 1},
    [DT_QUINT8] = {"quint8", 1},
    [DT_QINT32] = {"qint32", 4},
    [DT_BFLOAT16] = {"bfloat16", 2},
    [DT_QINT16] = {"qint16", 2},
    [DT_QUINT16] = {"quint16", 2},
    [DT_UINT16] = {"uint16", 2},
    [DT_COMPLEX128] = {"complex128", 16},
    [DT_HALF] = {"half", 2},
    [DT_RESOURCE] = {"resource", sizeof(void *)},
    [DT_VARIANT] = {"variant", sizeof(void *)},
    [DT_UINT32] = {"uint32", 4},
    [DT_UINT64] = {"uint64", 8},
    [DT_FLOAT8_E5M2] = {"float8_e5m2", 1},
    [DT_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
    [DT_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 1},
    [DT_FLOAT8_E4M3B11FNUZ] = {"float8_e4m3b11fnuz", 1},
    [DT_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 1},
    [DT_INT4] = {"int4", 1},
    [DT_UINT4] = {"uint4", 1},
    [DT_REFERENCE] = {"reference", sizeof(void *)},
};

size_t dtype_size(enum dtype dtype)
{
    return dtypes[dtype].size;
}

const char *dtype_name(enum dtype dtype)
{
    return dtypes[dtype].name;
}

enum dtype dtype_from_name(struct span name)
{
    for (enum dtype dtype = DT_FLOAT; dtype_is_valid(dtype); dtype++)
        if (span_equal(name, span_of(dtypes[dtype].name)))
            return dtype;
    return DT_INVALID;
}
