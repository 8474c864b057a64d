#include "resource/update.h"

#include "base/clock.h"
#include "base/memory.h"

/* When there is no memory to spare, an update waits for any save that is under way. A moment that
 * nobody is saving yet is given this long, from when it was taken, before the update dips into the
 * reserve. TensorFlow 2 exports a table first, and only then traces the function that saves it. */
#define PATIENCE_FOR_ROWS MINUTE
#define PATIENCE_FOR_COPY (2 * SECOND)

/* A copy that does not fit at all waits this long for a reader, such as a reply, before it fails.
 */
#define PATIENCE_FOR_READER (5 * SECOND)

/* Moments may keep this part of the limit even when nothing is spare. */
#define KEPT_ANYWAY 64

static bool may_pass(const struct tensor *value, int64_t patience)
{
    return budget_has_loans() || clock_now() - moments_newest(value) < patience;
}

/* A moment that nobody has come to save, and for whose copy there is hardly room, is of no use to
 * its holder. TensorFlow 2 leaves one behind whenever it restores a table. It must not stop
 * training. */
static struct status *evict_moments(struct tensor *value, int64_t patience)
{
    size_t bytes = tensor_bytes(value);

    if (!moments_count(value) || bytes <= MAX(budget_spare(), budget_room() / 4))
        return NULL;
    if (may_pass(value, patience))
        return kernel_wait_for_memory();
    moments_abandon(value);
    return NULL;
}

/* For `bytes` that are needed only because `value` is being read. */
static struct status *wait_for_room(const struct tensor *value, size_t bytes)
{
    if (bytes < DEFERRED_MIN_BYTES)
        return NULL;
    if (moments_count(value) && bytes > budget_spare() && may_pass(value, PATIENCE_FOR_COPY))
        return kernel_wait_for_memory();
    if (bytes > budget_room() &&
        (budget_has_loans() || kernel_time_stalled() < PATIENCE_FOR_READER))
        return kernel_wait_for_memory();
    return NULL;
}

static struct status *replace_with_copy(struct tensor **value)
{
    struct tensor *old = *value;

    TRY(wait_for_room(old, tensor_bytes(old)));
    TRY(kernel_expect_work(tensor_bytes(old)));
    TRY(status_prefix(tensor_copy(old, value), "an earlier read still holds the old value: "));
    object_unref(old);
    return NULL;
}

struct status *update_all(struct tensor **value, bool may_alias, size_t own_readers)
{
    if (moments_count(*value) && tensor_bytes(*value) > budget_room())
        TRY(evict_moments(*value, PATIENCE_FOR_ROWS));
    if (!moments_count(*value) && (may_alias || tensor_has_holders(*value, 1 + own_readers)))
        return NULL;
    return replace_with_copy(value);
}

static struct status *wait_for_room_to_keep(struct tensor *value, size_t cost)
{
    bool is_little = moments_kept_bytes() + cost <= budget_usage().limit / KEPT_ANYWAY &&
                     2 * cost <= budget_room();

    if (is_little || cost <= budget_spare())
        return NULL;
    if (may_pass(value, PATIENCE_FOR_ROWS))
        return kernel_wait_for_memory();
    TRY(evict_moments(value, PATIENCE_FOR_ROWS));
    if (!moments_count(value))
        return NULL;
    return status_prefix(budget_check(cost), "an earlier read still holds the old rows: ");
}

struct status *update_some(struct tensor **value, bool may_alias, int64_t row_count,
                           size_t row_bytes)
{
    size_t cost = moments_count(*value) ? moments_cost(*value, row_count, row_bytes) : 0;

    if (cost)
        TRY(wait_for_room_to_keep(*value, cost));
    return may_alias || moments_claim(*value) ? NULL : replace_with_copy(value);
}

struct status *update_prepare_source(struct tensor **source)
{
    if (!tensor_was_checked(*source))
        return kernel_resolve(source);
    return kernel_needs_pace(PACE_SLOW);
}

struct status *update_make_way(struct tensor *old, const struct tensor *source)
{
    return old && tensor_is_deferred(source) ? evict_moments(old, PATIENCE_FOR_COPY) : NULL;
}

struct status *update_choose_target(struct tensor *old, bool reusable, struct tensor *source,
                                    const struct shape *shape, struct tensor **target)
{
    if (!tensor_is_deferred(source) && !source->owner && tensor_is_exclusive(source) &&
        shape_equal(&source->shape, shape)) {
        *target = object_ref(source);
        return NULL;
    }
    if (old && reusable && tensor_is_exclusive(old)) {
        /* The old strings go first, and the new ones must not then fail to fit. */
        size_t needed = tensor_resolved_footprint(source), freed = tensor_footprint(old);

        if (old->dtype == DT_STRING && needed > freed)
            TRY(budget_check(needed - freed));
        *target = object_ref(old);
        return NULL;
    }
    if (old && reusable)
        TRY(wait_for_room(old, tensor_bytes(source)));
    return tensor_new(source->dtype, shape, target);
}

struct status *update_overwrite(struct tensor *target, struct tensor *source)
{
    if (target == source)
        return NULL;
    if (dtype_is_boxed(target->dtype))
        elements_zero(target->dtype, target->data, target->count);
    return tensor_fill_from(target, source);
}
