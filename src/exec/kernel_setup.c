#include <assert.h>

#include "exec/device.h"
#include "graph/graph.h"
#include "tensor/codec.h"

struct status *kernel_prepare(struct kernel_setup *setup)
{
    setup->state = arena_alloc(setup->arena, 1, setup->kernel->state_size);
    if (!setup->state)
        return arena_failure(setup->arena);
    return setup->kernel->prepare ? setup->kernel->prepare(setup) : NULL;
}

/* Only declared attributes were checked, so a client cannot slip in another of the wrong kind. */
bool kernel_has_attr(const struct kernel_setup *setup, const char *name)
{
    const Tensorflow__OpDef *signature = setup->node->signature;

    for (size_t i = 0; i < signature->n_attr; i++)
        if (string_equal(signature->attr[i]->name, name))
            return true;
    return false;
}

static const Tensorflow__AttrValue *attr(const struct kernel_setup *setup, const char *name)
{
    assert(kernel_has_attr(setup, name));
    return attrs_find(setup->node->attrs, name);
}

bool kernel_attr_bool(const struct kernel_setup *setup, const char *name)
{
    return attr(setup, name)->b;
}

int64_t kernel_attr_int(const struct kernel_setup *setup, const char *name)
{
    return attr(setup, name)->i;
}

float kernel_attr_float(const struct kernel_setup *setup, const char *name)
{
    return attr(setup, name)->f;
}

static struct span string_of(ProtobufCBinaryData bytes)
{
    return bytes.len ? span_of_bytes(bytes) : span_of("");
}

struct span kernel_attr_string(const struct kernel_setup *setup, const char *name)
{
    return string_of(attr(setup, name)->s);
}

enum dtype kernel_attr_type(const struct kernel_setup *setup, const char *name)
{
    return attr(setup, name)->type;
}

size_t kernel_attr_ints(const struct kernel_setup *setup, const char *name, const int64_t **values)
{
    const Tensorflow__AttrValue__ListValue *list = attr_list(attr(setup, name));

    *values = list->i;
    return list->n_i;
}

size_t kernel_attr_floats(const struct kernel_setup *setup, const char *name, const float **values)
{
    const Tensorflow__AttrValue__ListValue *list = attr_list(attr(setup, name));

    *values = list->f;
    return list->n_f;
}

struct status *kernel_attr_types(const struct kernel_setup *setup, const char *name,
                                 const enum dtype **types, size_t *count)
{
    const Tensorflow__AttrValue__ListValue *list = attr_list(attr(setup, name));
    enum dtype *items;

    ARENA_TRY(setup->arena, items, list->n_type);
    for (size_t i = 0; i < list->n_type; i++)
        items[i] = list->type[i];
    *types = items;
    *count = list->n_type;
    return NULL;
}

struct status *kernel_attr_strings(const struct kernel_setup *setup, const char *name,
                                   const struct span **strings, size_t *count)
{
    const Tensorflow__AttrValue__ListValue *list = attr_list(attr(setup, name));
    struct span *items;

    ARENA_TRY(setup->arena, items, list->n_s);
    for (size_t i = 0; i < list->n_s; i++)
        items[i] = string_of(list->s[i]);
    *strings = items;
    *count = list->n_s;
    return NULL;
}

struct status *kernel_attr_shape(const struct kernel_setup *setup, const char *name,
                                 struct shape *shape)
{
    return shape_decode(wire_reader_of(span_of_bytes(attr(setup, name)->shape)), shape);
}

struct status *kernel_attr_shapes(const struct kernel_setup *setup, const char *name,
                                  const struct shape **shapes, size_t *count)
{
    const Tensorflow__AttrValue__ListValue *list = attr_list(attr(setup, name));
    struct shape *items;

    ARENA_TRY(setup->arena, items, list->n_shape);
    for (size_t i = 0; i < list->n_shape; i++)
        TRY(shape_decode(wire_reader_of(span_of_bytes(list->shape[i])), &items[i]));
    *shapes = items;
    *count = list->n_shape;
    return NULL;
}

struct status *kernel_attr_tensor(const struct kernel_setup *setup, const char *name,
                                  struct tensor **tensor)
{
    struct tensor *decoded;

    TRY(tensor_decode(wire_reader_of(span_of_bytes(attr(setup, name)->tensor)), &decoded));
    TRY(arena_adopt(setup->arena, decoded));
    *tensor = decoded;
    return NULL;
}
