#include "tensor/tensor.h"

#include <assert.h>
#include <inttypes.h>

#include "base/memory.h"
#include "tensor/numeric.h"

/* Up to here the elements follow the header in one allocation. */
#define INLINE_MAX (64 * KIB)
#define HEADER_SIZE (DIVIDE_UP(sizeof(struct tensor), 16) * 16)

static size_t block_size(size_t element_bytes)
{
    return HEADER_SIZE + (element_bytes <= INLINE_MAX ? element_bytes : 0);
}

static void tensor_free(struct tensor *tensor)
{
    size_t bytes = tensor->owner ? 0 : tensor_bytes(tensor);

    if (!tensor->owner && dtype_is_boxed(tensor->dtype))
        elements_zero(tensor->dtype, tensor->data, tensor->count);
    if (bytes > INLINE_MAX)
        bulk_free(tensor->data, bytes);
    object_unref(tensor->owner);
    object_unref(tensor->history);
    bulk_free(tensor, block_size(bytes));
}

/* Handles and variants lead to more tensors, in chains as long as a client likes. So those that die
 * while one is being freed wait their turn, linked through `owner`, rather than on the stack. */
static void tensor_destroy(void *self)
{
    static _Thread_local struct tensor *waiting;
    static _Thread_local bool is_freeing;
    struct tensor *tensor = self;

    if (tensor->owner || !dtype_in(tensor->dtype, DT_BIT(DT_RESOURCE) | DT_BIT(DT_VARIANT))) {
        tensor_free(tensor);
        return;
    }
    tensor->owner = waiting;
    waiting = tensor;
    if (is_freeing)
        return;
    is_freeing = true;
    while ((tensor = waiting)) {
        waiting = tensor->owner;
        tensor->owner = NULL;
        tensor_free(tensor);
    }
    is_freeing = false;
}

static struct tensor *start(void *block, enum dtype dtype, const struct shape *shape, int64_t count)
{
    struct tensor *tensor = block;

    object_init(&tensor->object, tensor_destroy);
    tensor->dtype = dtype;
    tensor->count = count;
    tensor->owner = NULL;
    atomic_init(&tensor->history, NULL);
    tensor->shape.rank = shape->rank;
    memcpy(tensor->shape.dims, shape->dims, (size_t)shape->rank * sizeof shape->dims[0]);
    return tensor;
}

struct status *tensor_new(enum dtype dtype, const struct shape *shape, struct tensor **tensor)
{
    void *block = NULL, *elements = NULL;
    int64_t count;

    assert(dtype > DT_INVALID && dtype < DT_COUNT);
    TRY(shape_count(shape, &count));

    size_t bytes = (size_t)count * dtype_size(dtype);
    struct status *status = bytes > INLINE_MAX ? bulk_alloc(bytes, &elements) : NULL;
    if (status || (status = bulk_alloc(block_size(bytes), &block))) {
        bulk_free(elements, bytes);
        status =
            status_prefix(status, "cannot allocate a %s tensor of shape %s: ", dtype_name(dtype),
                          SHAPE_STRING(shape));
        assert(status);
        return status;
    }

    struct tensor *new = start(block, dtype, shape, count);
    new->data = elements ? elements : (char *)block + HEADER_SIZE;
    if (dtype_is_boxed(dtype))
        memset(new->data, 0, bytes);
    *tensor = new;
    return NULL;
}

struct status *tensor_zeros(enum dtype dtype, const struct shape *shape, struct tensor **tensor)
{
    TRY(tensor_new(dtype, shape, tensor));
    memset((*tensor)->data, 0, tensor_bytes(*tensor));
    return NULL;
}

struct status *tensor_of(enum dtype dtype, const struct shape *shape, const void *elements,
                         struct tensor **tensor)
{
    TRY(tensor_new(dtype, shape, tensor));
    elements_copy(dtype, (*tensor)->data, elements, (*tensor)->count);
    return NULL;
}

struct status *tensor_copy(const struct tensor *source, struct tensor **copy)
{
    return tensor_of(source->dtype, &source->shape, source->data, copy);
}

struct status *tensor_adopt(enum dtype dtype, const struct shape *shape, void *block,
                            struct tensor **tensor)
{
    int64_t count = shape_product(shape, 0, shape->rank);
    size_t bytes = (size_t)count * dtype_size(dtype);
    void *header;
    struct status *status = bytes > INLINE_MAX ? bulk_alloc(HEADER_SIZE, &header)
                                               : tensor_of(dtype, shape, block, tensor);

    if (status || bytes <= INLINE_MAX) {
        bulk_free(block, bytes);
        return status;
    }
    *tensor = start(header, dtype, shape, count);
    (*tensor)->data = block;
    return NULL;
}

struct status *tensor_view(const struct tensor *source, const struct shape *shape, int64_t offset,
                           struct tensor **view)
{
    int64_t count;
    void *block;

    TRY(shape_count(shape, &count));
    if (offset < 0 || count > source->count - offset)
        return invalid_argument("shape %s does not fit a tensor of %" PRId64 " elements",
                                SHAPE_STRING(shape), source->count);
    TRY(bulk_alloc(HEADER_SIZE, &block));

    struct tensor *new = start(block, source->dtype, shape, count);
    new->data = tensor_element(source, offset);
    new->owner = object_ref(source->owner ? source->owner : source);
    *view = new;
    return NULL;
}

static struct status *resize_by_copy(struct tensor **tensor, const struct shape *shape)
{
    struct tensor *old = *tensor;

    TRY(tensor_new(old->dtype, shape, tensor));
    elements_copy(old->dtype, (*tensor)->data, old->data, MIN(old->count, (*tensor)->count));
    object_unref(old);
    return NULL;
}

struct status *tensor_grow(struct tensor **tensor, int64_t rows)
{
    struct tensor *old = *tensor;
    size_t bytes = tensor_bytes(old);
    struct shape shape = old->shape;
    int64_t count;

    shape.dims[0] = rows;
    if (old->owner || bytes <= INLINE_MAX)
        return resize_by_copy(tensor, &shape);
    TRY(shape_count(&shape, &count));
    TRY(bulk_grow(&old->data, bytes, (size_t)count * dtype_size(old->dtype)));
    old->count = count;
    old->shape.dims[0] = rows;
    if (dtype_is_boxed(old->dtype))
        memset((char *)old->data + bytes, 0, tensor_bytes(old) - bytes);
    return NULL;
}

struct status *tensor_shrink(struct tensor **tensor, int64_t rows)
{
    struct tensor *old = *tensor;
    struct shape shape = old->shape;

    shape.dims[0] = rows;

    int64_t count = shape_product(&shape, 0, shape.rank);
    size_t bytes = (size_t)count * dtype_size(old->dtype);
    if (old->owner || bytes <= INLINE_MAX)
        return resize_by_copy(tensor, &shape);
    TRY(bulk_shrink(&old->data, tensor_bytes(old), bytes));
    old->count = count;
    old->shape.dims[0] = rows;
    return NULL;
}

bool tensor_has_holders(const struct tensor *tensor, size_t count)
{
    return atomic_load_explicit(&tensor->object.references, memory_order_acquire) == count &&
           (!tensor->owner || object_is_unique(tensor->owner));
}

size_t tensor_footprint(const struct tensor *tensor)
{
    size_t bytes = tensor_bytes(tensor);

    for (int64_t i = 0; tensor->dtype == DT_STRING && tensor->data && i < tensor->count; i++)
        bytes += tensor_string(tensor, i).size;
    return bytes;
}

#define RETURN_ELEMENT(dtype, tag, type)                                                           \
    case dtype:                                                                                    \
        return (type)tag##_load(((const tag##_stored *)tensor->data)[index]);

int64_t tensor_integer(const struct tensor *tensor, int64_t index)
{
    switch (tensor->dtype) {
        EACH_INTEGER(RETURN_ELEMENT, int64_t)
        EACH_BOOL(RETURN_ELEMENT, int64_t)
    default:
        assert(!"not an integer tensor");
        return 0;
    }
}

double tensor_real(const struct tensor *tensor, int64_t index)
{
    switch (tensor->dtype) {
        EACH_REAL(RETURN_ELEMENT, double)
    default:
        assert(!"not a real tensor");
        return 0;
    }
}

struct status *tensor_set_string(struct tensor *tensor, int64_t index, struct span bytes)
{
    struct string *string = NULL, **element = tensor_element(tensor, index);

    if (bytes.size)
        TRY(string_new(bytes, &string));
    object_unref(*element);
    *element = string;
    return NULL;
}

void elements_copy(enum dtype dtype, void *to, const void *from, int64_t count)
{
    if (!dtype_is_boxed(dtype)) {
        if (count && to != from)
            memcpy(to, from, (size_t)count * dtype_size(dtype));
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        void *replaced = ((void **)to)[i];

        ((void **)to)[i] = object_ref(((void *const *)from)[i]);
        object_unref(replaced);
    }
}

void elements_fill(enum dtype dtype, void *to, const void *element, int64_t count)
{
    /* Doubling, up to a block that stays in the cache. */
    const int64_t block = 1024;

    if (count)
        elements_copy(dtype, to, element, 1);
    for (int64_t done = 1, more; done < count; done += more) {
        more = MIN(MIN(done, block), count - done);
        elements_copy(dtype, (char *)to + (size_t)done * dtype_size(dtype), to, more);
    }
}

void elements_zero(enum dtype dtype, void *to, int64_t count)
{
    for (int64_t i = 0; dtype_is_boxed(dtype) && i < count; i++)
        object_unref(((void **)to)[i]);
    memset(to, 0, (size_t)count * dtype_size(dtype));
}

size_t tensors_bytes(struct tensor *const *tensors, size_t count)
{
    size_t bytes = 0;

    for (size_t i = 0; i < count; i++)
        bytes += tensors[i] ? tensor_bytes(tensors[i]) : 0;
    return bytes;
}

void tensors_release(struct tensor **tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        object_unref(tensors[i]);
        tensors[i] = NULL;
    }
}
