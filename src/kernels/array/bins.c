#include "kernels/array/bins.h"

#include "tensor/numeric.h"

#define DEFINE_ADD(dtype, tag, ...)                                                                \
    static void add_##tag(void *to, const int64_t *positions, int64_t count, const void *from)     \
    {                                                                                              \
        const tag##_stored *weights = from;                                                        \
        tag##_stored *bins = to;                                                                   \
        for (int64_t i = 0; i < count; i++) {                                                      \
            tag##_value weight = weights ? tag##_load(weights[i]) : 1;                             \
            if (positions[i] >= 0)                                                                 \
                bins[positions[i]] = tag##_store(tag##_load(bins[positions[i]]) + weight);         \
        }                                                                                          \
    }
EACH_NUMBER(DEFINE_ADD, )

typedef void add_fn(void *bins, const int64_t *positions, int64_t count, const void *weights);
static add_fn *const add[DT_COUNT] = {EACH_NUMBER(BY_DTYPE, add)};

void bins_add(struct tensor *bins, const int64_t *positions, int64_t count,
              const struct tensor *weights)
{
    add[bins->dtype](bins->data, positions, count, weights ? weights->data : NULL);
}
