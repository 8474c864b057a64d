/* Sums and zeros of tensors that may hold lists, piece by piece. An empty variant is zero. */
#include <inttypes.h>

#include "kernels/containers/tensor_list.h"
#include "kernels/sparse/combine.h"

/* Bundles that are still encoded have not been measured, so the recursion counts for itself. */
static struct status *open_at_depth(struct kernel_call *call, const struct variant *variant,
                                    int depth, const struct tensor_list **list)
{
    if (depth >= TENSOR_LIST_MAX_DEPTH)
        return invalid_argument("lists and optionals nest more than %d deep",
                                TENSOR_LIST_MAX_DEPTH);
    TRY(object_ref(cancellation_reason(call->cancellation)));
    return tensor_list_open(call, variant, NULL, list);
}

/* Consumes `piece`, which an operation has left there whether or not it failed with `status`. */
static struct status *store(struct status *status, struct tensor_list *list, int64_t index,
                            struct tensor *piece)
{
    if (!status)
        status = tensor_list_set(list, index, piece);
    object_unref(piece);
    return status;
}

static struct status *add_tensor(struct kernel_call *call, struct tensor **sum,
                                 const struct tensor *term, int depth);

static struct status *add_bundles(struct kernel_call *call, const struct tensor_list *a,
                                  const struct tensor_list *b, int depth, struct tensor_list **sum)
{
    struct tensor_list_header header = a->header;

    if (a->variant.type != b->variant.type || header.dtype != b->header.dtype ||
        header.has_value != b->header.has_value)
        return invalid_argument("cannot add lists or optionals that hold different things");
    if (a->pieces.count != b->pieces.count)
        return invalid_argument("cannot add two lists of tensors with different lengths, %" PRId64
                                " and %" PRId64,
                                a->pieces.count, b->pieces.count);
    TRY(status_prefix(shape_merge(&header.element_shape, &b->header.element_shape),
                      "cannot add lists with incompatible element shapes: "));
    header.max_count = -1;
    TRY(tensor_list_new(a->variant.type, &header, a->pieces.count, sum));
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
    const struct tensor_list *a, *b;
    struct tensor_list *total = NULL;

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
                                   int depth, struct tensor_list **zeros)
{
    const struct tensor_list *list;

    TRY(open_at_depth(call, variant, depth, &list));

    struct tensor_list_header header = list->header;
    header.max_count = -1;
    TRY(tensor_list_new(list->variant.type, &header, list->pieces.count, zeros));
    for (int64_t i = 0; i < list->pieces.count; i++) {
        struct tensor *piece = NULL;
        struct status *status = zero_tensor(call, list->pieces.items[i], depth + 1, &piece);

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
