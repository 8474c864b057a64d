#include "kernels/array/keys.h"

#include <math.h>

#include "tensor/numeric.h"

#define SIGN_BIT (UINT64_C(1) << 63)

static inline uint64_t unsigned_key(uint64_t value)
{
    return value;
}

static inline uint64_t signed_key(int64_t value)
{
    return (uint64_t)value ^ SIGN_BIT;
}

static inline uint64_t floating_key(double value)
{
    uint64_t bits;

    if (isnan(value))
        return KEY_OF_NAN;
    memcpy(&bits, &value, sizeof bits);
    return bits & SIGN_BIT ? SIGN_BIT - (bits ^ SIGN_BIT) : SIGN_BIT + bits;
}

#define DEFINE_KEYS(dtype, tag, key_of)                                                            \
    static void keys_##tag(uint64_t *keys, const void *elements, int64_t count)                    \
    {                                                                                              \
        for (int64_t i = 0; i < count; i++)                                                        \
            keys[i] = key_of(tag##_load(((const tag##_stored *)elements)[i]));                     \
    }
EACH_BOOL(DEFINE_KEYS, unsigned_key)
EACH_UNSIGNED(DEFINE_KEYS, unsigned_key)
EACH_SIGNED(DEFINE_KEYS, signed_key)
EACH_FLOATING(DEFINE_KEYS, floating_key)

typedef void keys_fn(uint64_t *keys, const void *elements, int64_t count);
static keys_fn *const keys_of[DT_COUNT] = {EACH_REAL(BY_DTYPE, keys) EACH_BOOL(BY_DTYPE, keys)};

struct status *element_keys(struct kernel_call *call, const struct tensor *tensor, uint64_t **keys)
{
    TRY(kernel_scratch(call, tensor->count, sizeof **keys, keys));
    keys_of[tensor->dtype](*keys, tensor->data, tensor->count);
    return NULL;
}
