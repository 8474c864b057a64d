/* Sums and zeros of tensors that may hold bundles, piece by piece. An empty variant is zero. */
#include <inttypes.h>

#include "kernels/containers/tensor_list.h"
#include "kernels/sparse/combine.h"

/* Bundles that are still encoded have not been measured, so the recursion counts for itself. */
static struct status *open_at_depth(struct kernel_call *call, const struct variant *variant,
                                    int depth, const struct bundle **bundle)
{
    if (depth >= BUNDLE_MAX_DEPTH)
        return invalid_argument("lists and optionals nest more than %d deep", BUNDLE_MAX_DEPTH);
    TRY(object_ref(cancellation_reason(call->cancellation)));
    return bundle_open(call, variant, NULL, bundle);
}

/* Consumes `piece`, which an operation has left there whether or not it failed with `status`. */
static struct status *store(struct status *status, struct bundle *bundle, int64_t index,
                            struct tensor *piece)
{
    if (!status)
        status = bundle_set(bundle, index, piece);
    object_unref(piece);
    return status;
}

static struct status *add_tensor(struct kernel_call *call, struct tensor **sum,
                                 const struct tensor *term, int depth);

static struct status *add_bundles(struct kernel_call *call, const struct bundle *a,
                                  const struct bundle *b, int depth, struct bundle **sum)
{
    struct bundle_header header = a->header;

    if (a->variant.type != b->variant.type || header.dtype != b->header.dtype ||
        header.has_value != b->header.has_value)
        return invalid_argument("cannot add lists or optionals that hold different things");
    if (a->pieces.count != b->pieces.count)
        return invalid_argument("cannot add lists of %" PRId64 " and %" PRId64 " elements",
                                a->pieces.count, b->pieces.count);
    TRY(shape_merge(&header.element_shape, &b->header.element_shape));
    header.max_count = -1;
    TRY(bundle_new(a->variant.type, &header, a->pieces.count, sum));
    for (int64_t i = 0; i < a->pieces.count; i++) {
        struct tensor *piece = object_ref(a->pieces.items[i]);
        struct status *status = add_tensor(call, &piece, b->pieces.items[i], depth + 1);

        TRY(store(status, *sum, i, piece));
    }
    return NULL;
}

static struct status *add_variant(struct kernel_call *call, struct variant **sum,
                                  const struct variant *term, int depth)
{
    const struct bundle *a, *b;
    struct bundle *total = NULL;

    if (!*sum)
        *sum = object_ref(term);
    else if (term) {
        TRY(open_at_depth(call, *sum, depth, &a));
        TRY(open_at_depth(call, term, depth, &b));

        struct status *status = add_bundles(call, a, b, depth, &total);
        object_unref(*sum);
        *sum = (struct variant *)total;
        return status;
    }
    return NULL;
}

static struct status *add_tensor(struct kernel_call *call, struct tensor **sum,
                                 const struct tensor *term, int depth)
{
    struct tensor *own;

    if (!*sum || !term) {
        *sum = *sum ? *sum : object_ref(term);
        return NULL;
    }
    if ((*sum)->dtype != term->dtype || !shape_equal(&(*sum)->shape, &term->shape) ||
        !dtype_in(term->dtype, DTYPES_NUMBER | DT_BIT(DT_VARIANT)))
        return invalid_argument("cannot add %s of shape %s to %s of shape %s",
                                dtype_name(term->dtype), SHAPE_STRING(&term->shape),
                                dtype_name((*sum)->dtype), SHAPE_STRING(&(*sum)->shape));
    TRY(tensor_take(*sum, &own));
    object_unref(*sum);
    *sum = own;
    if (term->dtype != DT_VARIANT)
        combine_all(call, COMBINE_ADD, own, term);
    for (int64_t i = 0; term->dtype == DT_VARIANT && i < term->count; i++)
        TRY(add_variant(call, tensor_element(own, i), tensor_box(term, i), depth));
    return NULL;
}

struct status *tensor_accumulate(struct kernel_call *call, struct tensor **sum,
                                 const struct tensor *term)
{
    return add_tensor(call, sum, term, 0);
}

static struct status *zero_tensor(struct kernel_call *call, const struct tensor *tensor, int depth,
                                  struct tensor **zeros);

static struct status *zero_variant(struct kernel_call *call, const struct variant *variant,
                                   int depth, struct bundle **zeros)
{
    const struct bundle *bundle;

    TRY(open_at_depth(call, variant, depth, &bundle));

    struct bundle_header header = bundle->header;
    header.max_count = -1;
    TRY(bundle_new(bundle->variant.type, &header, bundle->pieces.count, zeros));
    for (int64_t i = 0; i < bundle->pieces.count; i++) {
        struct tensor *piece = NULL;
        struct status *status = zero_tensor(call, bundle->pieces.items[i], depth + 1, &piece);

        TRY(store(status, *zeros, i, piece));
    }
    return NULL;
}

static struct status *zero_tensor(struct kernel_call *call, const struct tensor *tensor, int depth,
                                  struct tensor **zeros)
{
    if (!tensor)
        return NULL;
    TRY(tensor_zeros(tensor->dtype, &tensor->shape, zeros));
    for (int64_t i = 0; tensor->dtype == DT_VARIANT && i < tensor->count; i++)
        if (tensor_box(tensor, i))
            TRY(zero_variant(call, tensor_box(tensor, i), depth, tensor_element(*zeros, i)));
    return NULL;
}

struct status *tensor_zeros_like(struct kernel_call *call, const struct tensor *tensor,
                                 struct tensor **zeros)
{
    return zero_tensor(call, tensor, 0, zeros);
}
