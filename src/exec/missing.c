#include "exec/missing.h"

#include "graph/signature.h"

/* TensorFlow calls some ops stateless that end the process, touch files or refer to its memory. */
static const char *const bound_to_their_process[] = {
    "Abort", "Dataset", "Debug", "File", "ImmutableConst", "PyFunc", "Collective", "Nccl",
};

static bool are_plain(Tensorflow__OpDef__ArgDef *const *arguments, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (arguments[i]->is_ref || arguments[i]->type == DT_RESOURCE)
            return false;
    return true;
}

static bool is_plain(const Tensorflow__OpDef__AttrDef *declared, struct attrs attrs)
{
    const Tensorflow__AttrValue *value = attrs_find(attrs, declared->name);

    if (strstr(declared->type, "func"))
        return false;
    if (!value)
        return true;
    if (value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_S &&
        string_equal(declared->name, "descriptor_source")) {
        struct span source = span_of_bytes(value->s); /* anything else is a file's name */

        return span_take_prefix(&source, "local://") || span_take_prefix(&source, "bytes://");
    }
    for (size_t i = 0; i < attr_list(value)->n_type; i++)
        if (attr_list(value)->type[i] == DT_RESOURCE)
            return false;
    return value->value_case != TENSORFLOW__ATTR_VALUE__VALUE_TYPE || value->type != DT_RESOURCE;
}

bool op_can_be_borrowed(const char *op, struct attrs attrs)
{
    const Tensorflow__OpDef *signature = NULL;

    object_unref(signature_find(op, &signature));
    if (!signature || signature->is_stateful || !signature->n_output_arg ||
        attrs_find(attrs, BORROWED_MARK))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(bound_to_their_process); i++)
        if (strstr(op, bound_to_their_process[i]))
            return false;
    for (size_t i = 0; i < signature->n_attr; i++)
        if (!is_plain(signature->attr[i], attrs))
            return false;
    return are_plain(signature->input_arg, signature->n_input_arg) &&
           are_plain(signature->output_arg, signature->n_output_arg);
}

struct search {
    const struct device *device;
    struct library *library;
    struct arena *arena;
    struct map names; /* of functions, and of the ops that have been looked up */
    struct buffer missing;
    bool lacks_lender;
};

static struct status *remember(struct search *search, const char *name)
{
    struct map_entry *entry;

    ARENA_TRY(search->arena, entry, 1);
    return map_insert(&search->names, entry, name, strlen(name));
}

static struct status *search_nodes(struct search *search, Tensorflow__NodeDef *const *nodes,
                                   size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *op = nodes[i]->op;

        if (map_find(&search->names, op, strlen(op)))
            continue;
        TRY(remember(search, op));
        if (search->device->find_kernel(op))
            continue;

        bool can_borrow = op_can_be_borrowed(op, ATTRS_OF(nodes[i]));
        search->lacks_lender |= can_borrow && !search->device->has_lenders;
        if (!can_borrow || !search->device->has_lenders)
            buffer_printf(&search->missing, "%s%.100s (node '%.100s')",
                          search->missing.size ? ", " : "", op, nodes[i]->name);
    }
    return NULL;
}

static struct status *search_all(struct search *search, Tensorflow__NodeDef *const *nodes,
                                 size_t count)
{
    Tensorflow__FunctionDefLibrary *used;

    TRY(library_select(search->library, nodes, count, search->arena, &used));
    for (size_t i = 0; i < used->n_function; i++)
        TRY(remember(search, used->function[i]->signature->name));
    TRY(search_nodes(search, nodes, count));
    for (size_t i = 0; i < used->n_function; i++)
        TRY(search_nodes(search, used->function[i]->node_def, used->function[i]->n_node_def));

    TRY(buffer_status(&search->missing));
    if (!search->missing.size)
        return NULL;
    return not_found("tensorworkerd on %s cannot run %s. `tensorworkerctl ops` lists what it can; "
                     "place the rest on a TensorFlow task%s",
                     search->device->name, search->missing.data,
                     search->lacks_lender ? ", or let ops.borrow_from name one to borrow from"
                                          : "");
}

struct status *check_for_missing_ops(const struct device *device, struct library *library,
                                     Tensorflow__NodeDef *const *nodes, size_t count)
{
    struct search search = {.device = device, .library = library};

    TRY(arena_new(&search.arena));
    struct status *status = search_all(&search, nodes, count);
    map_clear(&search.names);
    buffer_done(&search.missing);
    object_unref(search.arena);
    return status;
}
