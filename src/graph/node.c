#include <inttypes.h>

#include "graph/graph.h"
#include "graph/signature.h"

/* Looking one up is linear, and real ops have a few dozen at most. */
#define NODE_MAX_ATTRS 1000

static enum node_role role_of(const char *op)
{
    static const struct {
        const char *op;
        enum node_role role;
    } roles[] = {
        {"Switch", NODE_SWITCH},
        {"RefSwitch", NODE_SWITCH},
        {"_SwitchN", NODE_SWITCH},
        {"Merge", NODE_MERGE},
        {"RefMerge", NODE_MERGE},
        {"_XlaMerge", NODE_MERGE},
        {"Enter", NODE_ENTER},
        {"RefEnter", NODE_ENTER},
        {"Exit", NODE_EXIT},
        {"RefExit", NODE_EXIT},
        {"NextIteration", NODE_NEXT_ITERATION},
        {"RefNextIteration", NODE_NEXT_ITERATION},
        {"ControlTrigger", NODE_CONTROL_TRIGGER},
        {"_Send", NODE_SEND},
        {"_HostSend", NODE_SEND},
        {"_Recv", NODE_RECV},
        {"_HostRecv", NODE_RECV},
        {"_FuseRecv", NODE_RECV},
        {"_HostFuseRecv", NODE_RECV},
        {"_Arg", NODE_ARGUMENT},
        {"_Retval", NODE_RESULT},
    };

    for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
        if (string_equal(op, roles[i].op))
            return roles[i].role;
    return NODE_PLAIN;
}

struct status *status_at_node(struct status *status, const char *name)
{
    return status_suffix(status, "\n\t [[{{node %s}}]]", name);
}

size_t argument_width(const Tensorflow__OpDef__ArgDef *argument, struct attrs attrs)
{
    if (argument->type_list_attr[0])
        return attr_list(attrs_find(attrs, argument->type_list_attr))->n_type;
    return argument->number_attr[0] ? (size_t)attrs_find(attrs, argument->number_attr)->i : 1;
}

/* A function's signature comes from the client, so what an argument names may not be declared. */
static struct status *check_named(struct attrs attrs, const char *name, const char *kind)
{
    const Tensorflow__OpDef__AttrDef declared = {
        .name = (char *)name, .type = (char *)kind, .has_minimum = true};
    const Tensorflow__AttrValue *value = attrs_find(attrs, name);

    if (!name[0])
        return NULL;
    return value ? attr_check(value, &declared)
                 : invalid_argument("attribute '%s' is missing", name);
}

static struct status *check_argument(const Tensorflow__OpDef__ArgDef *argument, struct attrs attrs)
{
    TRY(check_named(attrs, argument->type_attr, "type"));
    TRY(check_named(attrs, argument->number_attr, "int"));
    TRY(check_named(attrs, argument->type_list_attr, "list(type)"));
    if (!argument->type_attr[0] && !argument->type_list_attr[0] && !dtype_is_valid(argument->type))
        return invalid_argument("argument '%s' has the invalid dtype %" PRId32, argument->name,
                                argument->type);
    return NULL;
}

static int32_t argument_type(const Tensorflow__OpDef__ArgDef *argument, struct attrs attrs,
                             size_t index)
{
    if (argument->type_list_attr[0])
        return attr_list(attrs_find(attrs, argument->type_list_attr))->type[index];
    return argument->type_attr[0] ? attrs_find(attrs, argument->type_attr)->type : argument->type;
}

static struct status *make_ports(struct arena *arena, Tensorflow__OpDef__ArgDef *const *arguments,
                                 size_t count, struct attrs attrs, struct ports *ports)
{
    size_t total = 0;

    for (size_t i = 0; i < count; i++) {
        TRY(check_argument(arguments[i], attrs));
        if (argument_width(arguments[i], attrs) > NODE_MAX_PORTS - total)
            return invalid_argument("more than %d inputs or outputs", NODE_MAX_PORTS);
        total += argument_width(arguments[i], attrs);
    }
    ports->count = 0;
    ARENA_TRY(arena, ports->types, total);
    ARENA_TRY(arena, ports->is_reference, total);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0, width = argument_width(arguments[i], attrs); j < width; j++) {
            ports->types[ports->count] = argument_type(arguments[i], attrs, j);
            ports->is_reference[ports->count++] = arguments[i]->is_ref;
        }
    }
    return NULL;
}

struct status *signature_apply(struct arena *arena, const Tensorflow__OpDef *signature,
                               struct attrs *attrs, struct ports *inputs, struct ports *outputs)
{
    if (attrs->count > NODE_MAX_ATTRS || signature->n_attr > NODE_MAX_ATTRS)
        return invalid_argument("more than %d attributes", NODE_MAX_ATTRS);
    for (size_t i = 0; i < signature->n_attr; i++) {
        const Tensorflow__OpDef__AttrDef *declared = signature->attr[i];

        if (!attrs_find(*attrs, declared->name) && declared->default_value)
            TRY(attrs_add(arena, attrs, declared->name, *declared->default_value));

        const Tensorflow__AttrValue *value = attrs_find(*attrs, declared->name);
        if (!value)
            return invalid_argument("%s lacks its attribute '%s'", signature->name, declared->name);
        TRY(attr_check(value, declared));
    }
    TRY(make_ports(arena, signature->input_arg, signature->n_input_arg, *attrs, inputs));
    return make_ports(arena, signature->output_arg, signature->n_output_arg, *attrs, outputs);
}

/* DeepRec declares a fused receive's outputs by Tout, but its partitioner sets tensor_types. */
static struct status *settle_fused_types(struct arena *arena, struct attrs *attrs)
{
    const Tensorflow__AttrValue *declared = attrs_find(*attrs, "Tout");
    const Tensorflow__AttrValue *types = attrs_find(*attrs, "tensor_types");

    if (!types || (declared && attr_list(declared)->n_type))
        return NULL;
    return attrs_add(arena, attrs, "Tout", *types);
}

static struct status *fill(struct arena *arena, struct library *library, struct attrs caller,
                           struct node *node)
{
    const Tensorflow__FunctionDef *function = NULL;

    TRY(signature_find(node->op, &node->signature));
    if (!node->signature && library)
        TRY(library_find(library, node->op, arena, &function));
    if (function)
        node->signature = function->signature;
    if (!node->signature)
        return not_found("'%s' is neither an op nor a registered function", node->op);
    node->calls_function = function;
    TRY(attrs_substitute(arena, &node->attrs, caller));
    if (node->role == NODE_RECV)
        TRY(settle_fused_types(arena, &node->attrs));
    return signature_apply(arena, node->signature, &node->attrs, &node->inputs, &node->outputs);
}

struct status *node_from_def(struct arena *arena, const Tensorflow__NodeDef *def,
                             struct library *library, struct attrs caller, struct node *node)
{
    *node = (struct node){.name = def->name,
                          .op = def->op,
                          .device = def->device,
                          .role = role_of(def->op),
                          .attrs = ATTRS_OF(def)};
    return status_at_node(fill(arena, library, caller, node), def->name);
}
