/* The command `variables`. It waits for their latches, so it has a thread of its own. */
#include <inttypes.h>
#include <math.h>

#include "admin/call.h"
#include "resource/variable.h"
#include "task/holdings.h"
#include "tensor/numeric.h"

/* How many numbers are checked under the latch at a time. Holding a reference to the value instead
 * would make the next update copy all of it. */
#define CHECK_CHUNK (INT64_C(1) << 18)

struct non_finite {
    json_int_t nan, inf;
};

typedef void count_fn(const void *numbers, int64_t begin, int64_t end, struct non_finite *found);

#define DEFINE_COUNT(dtype, tag, ...)                                                              \
    static void count_##tag(const void *numbers, int64_t begin, int64_t end,                       \
                            struct non_finite *found)                                              \
    {                                                                                              \
        for (int64_t i = begin; i < end; i++) {                                                    \
            tag##_value number = tag##_load(((const tag##_stored *)numbers)[i]);                   \
                                                                                                   \
            found->nan += isnan(number) != 0;                                                      \
            found->inf += isinf(number) != 0;                                                      \
        }                                                                                          \
    }
EACH_FLOATING(DEFINE_COUNT, )

/* A complex element is two numbers. */
static count_fn *const counters[DT_COUNT] = {
    [DT_COMPLEX64] = count_f32, [DT_COMPLEX128] = count_f64, EACH_FLOATING(BY_DTYPE, count)};

static struct status *check(struct admin_call *call, struct resource *resource, enum dtype dtype,
                            struct non_finite *found)
{
    int parts = dtype_in(dtype, DTYPES_COMPLEX) ? 2 : 1;
    bool has_more = counters[dtype];

    for (int64_t begin = 0; has_more; begin += CHECK_CHUNK) {
        struct resource_description now;

        TRY(object_ref(cancellation_reason(call->stopping)));
        latch_wait_for(&resource->latch, LATCH_EXCLUSIVE); /* a table's writers share it */
        resource->type->describe(resource, &now);
        int64_t count = now.count * parts;
        if (begin < count)
            counters[dtype](now.elements, begin, MIN(count, begin + CHECK_CHUNK), found);
        latch_release(&resource->latch);
        has_more = begin + CHECK_CHUNK < count;
    }
    return NULL;
}

static json_t *shape_json(const struct shape *shape)
{
    json_t *dims = json_array();

    for (int i = 0; i < shape->rank; i++)
        json_array_append_new(dims, json_integer(shape->dims[i]));
    return dims;
}

static struct status *describe(struct admin_call *call, const struct holding *holding, json_t *list,
                               size_t *damaged)
{
    struct resource *resource = holding->listed.resource;
    struct resource_description description;
    struct non_finite found = {0};

    latch_wait_for(&resource->latch, LATCH_SHARED);
    resource->type->describe(resource, &description);
    latch_release(&resource->latch);

    /* clang-format off */
    json_t *row = json_pack("{so ss so sI ss so so so}",
        "name",      admin_text(call, holding->listed.label),
        "dtype",     dtype_name(description.dtype),
        "shape",     description.has_shape ? shape_json(&description.shape) : json_null(),
        "bytes",     (json_int_t)holding->bytes,
        "kind",      resource->type->kind,
        "container", admin_text(call, holding->listed.container),
        "session",   holding->session ? admin_text(call, holding->session->handle) : json_null(),
        "context",   holding->context ? json_sprintf("%" PRIu64, holding->context) : json_null());
    /* clang-format on */
    TRY(admin_append(list, row));
    if (!admin_argument(call->request, 0))
        return NULL;

    TRY(check(call, resource, description.dtype, &found));
    *damaged += found.nan || found.inf;
    if (json_object_update_new(row, json_pack("{sI sI}", "nan", found.nan, "inf", found.inf)) < 0)
        return status_no_memory();
    return NULL;
}

struct status *admin_variables(struct admin_call *call)
{
    struct holding *holdings;
    size_t count, damaged = 0;

    TRY(holdings_list(call->task, call->arena, &holdings, &count));
    json_t *list = admin_result_list(call, "variables");
    for (size_t i = 0; i < count; i++)
        if (holdings[i].listed.resource->type->describe)
            TRY(describe(call, &holdings[i], list, &damaged));
    if (damaged)
        return status_new(STATUS_DATA_LOSS, "NaN or Inf in %zu of %zu variables", damaged,
                          json_array_size(list));
    return NULL;
}
