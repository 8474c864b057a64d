#include "exec/kernel_resource.h"

#include <ctype.h>

#include "exec/device.h"
#include "exec/run.h"

static struct status *check_container(struct span name)
{
    for (size_t i = 0; i < name.size; i++) {
        unsigned char c = (unsigned char)name.data[i];

        if (!isalnum(c) && c != '.' && (i == 0 || (c != '_' && c != '-' && c != '/')))
            return invalid_argument("container contains invalid characters: %.*s", SPAN_ARGS(name));
    }
    return NULL;
}

static struct span optional_string(const struct kernel_setup *setup, const char *name)
{
    return kernel_has_attr(setup, name) ? kernel_attr_string(setup, name) : span_of("");
}

struct status *kernel_prepare_handle(const struct kernel_setup *setup,
                                     const struct resource_type *type, bool use_node_name,
                                     struct tensor **handle)
{
    struct span container = optional_string(setup, "container");
    struct span name = optional_string(setup, "shared_name");
    struct tensor *new;

    if (span_equal(name, span_of(RESOURCE_ANONYMOUS_NAME))) {
        *handle = NULL;
        return NULL;
    }
    TRY(check_container(container));
    if (memchr(name.data, 0, name.size) || !utf8_is_valid(name))
        return invalid_argument("shared_name holds a NUL or is not UTF-8");
    if (!name.size && use_node_name)
        name = span_of(setup->name);

    const char *container_string = arena_string(setup->arena, container);
    const char *name_string = arena_string(setup->arena, name);
    if (!container_string || !name_string)
        return arena_failure(setup->arena);
    TRY(resources_handle(setup->resources, setup->device->name, container_string,
                         name.size ? name_string : NULL, type, &new));
    TRY(arena_adopt(setup->arena, new));
    *handle = new;
    return name.size ? NULL : kernel_remember(setup, (struct memory){"handle", .handle = new});
}

struct status *kernel_anonymous_handle(struct kernel_call *call, const struct resource_type *type,
                                       struct resource *resource, struct tensor **handle)
{
    struct resource *placed = NULL;
    struct tensor *new;

    TRY(resources_handle(call->resources, kernel_device(call), "", NULL, type, &new));
    struct status *status =
        resource ? resource_open(call->resources, new, type, resource_given, resource, &placed)
                 : NULL;
    object_unref(placed);
    if (status)
        object_unref(new);
    else
        *handle = new;
    return status;
}

struct status *kernel_output_handle(struct kernel_call *call, size_t index,
                                    const struct tensor *handle)
{
    const struct handle *element = tensor_box(handle, 0);
    struct variable *holder;
    struct tensor *strings;

    if (call->output_types[index] == DT_RESOURCE) {
        kernel_forward(call, index, handle);
        return NULL;
    }
    TRY(kernel_temporary(call, DT_STRING, SHAPE_OF(2), &strings));
    TRY(tensor_set_string(strings, 0, span_of(element->container)));
    TRY(tensor_set_string(strings, 1, span_of(element->name)));

    /* Two strings cannot keep an anonymous slot alive, so the run does. */
    TRY(kernel_keep_for_run(call, object_ref(handle)));
    if (!kernel_node(call)->outputs.is_reference[index]) {
        kernel_forward(call, index, strings);
        return NULL;
    }
    TRY(variable_new(DT_STRING, true, element->name, &holder));
    TRY(kernel_keep(call, holder));
    variable_set(holder, object_ref(strings));
    return variable_reference(holder, &call->outputs[index]);
}

struct status *kernel_input_resource(struct kernel_call *call, size_t index,
                                     const struct resource_type *type, void *resource)
{
    struct resource *found;

    TRY(resource_open(call->resources, call->inputs[index], type, NULL, NULL, &found));
    TRY(kernel_keep(call, found));
    memcpy(resource, &found, sizeof found);
    return NULL;
}

struct status *kernel_input_variable(struct kernel_call *call, size_t index, enum dtype dtype,
                                     struct variable **variable)
{
    struct variable *found;

    if (call->inputs[index]->dtype == DT_REFERENCE)
        found = tensor_box(call->inputs[index], 0);
    else
        TRY(kernel_input_resource(call, index, &resource_variable_type, &found));
    TRY(variable_check_dtype(found, dtype));
    *variable = found;
    return NULL;
}
