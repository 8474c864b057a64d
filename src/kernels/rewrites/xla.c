/* The ops of XLA's auto-clustering. Nothing is compiled: the cluster's function runs as it is.
 *
 * _XlaCompile gives a key that _XlaRun takes, and says whether it has compiled. Where the graph has
 * a fallback, it says no. Otherwise the key holds the function and its constant arguments. */
#include "base/memory.h"
#include "kernels/flow/calls.h"
#include "kernels/registry.h"
#include "kernels/strings/output.h"
#include "tensor/codec.h"

enum {
    KEY_FUNCTION = 1,
    KEY_CONSTANT = 2
};

static struct status *run_compile(struct kernel_call *call)
{
    struct attrs attrs = kernel_node(call)->attrs;
    bool must_compile = attrs_flag(attrs, "must_compile");
    struct wire_writer writer = {0};
    struct buffer key = {0};

    TRY(kernel_output_bool(call, 1, must_compile));
    if (must_compile) {
        message_encode_field(&writer, KEY_FUNCTION, attrs_find(attrs, "function")->func);
        for (size_t i = 0; i < attr_list(attrs_find(attrs, "Tconstants"))->n_type; i++)
            tensor_encode(&writer, KEY_CONSTANT, call->inputs[i]);
    }

    struct status *status = wire_writer_status(&writer);
    if (!status)
        wire_writer_flatten(&writer, &key);
    wire_writer_done(&writer);
    return status ? status : output_text(call, &key);
}

/* A counted object, so that what the function has not taken is released with the call. */
struct arguments {
    struct object object;
    size_t count;
    struct tensor *tensors[];
};

static void arguments_destroy(void *self)
{
    struct arguments *arguments = self;

    tensors_release(arguments->tensors, arguments->count);
    mem_free(self);
}

static struct status *run_cluster(struct kernel_call *call)
{
    const struct tensor *key = call->inputs[call->input_count - 1];
    Tensorflow__NameAttrList *function = NULL;
    size_t most = call->input_count;
    struct wire_field field;
    struct callee *callee;
    struct arena *arena;

    if (key->count != 1)
        return invalid_argument("the key must be one string");
    for (struct wire_reader rest = wire_reader_of(tensor_string(key, 0));
         most < NODE_MAX_PORTS && wire_read_field(&rest, &field);)
        most++;

    struct arguments *arguments = mem_zalloc(1, sizeof *arguments + most * sizeof(struct tensor *));
    if (!arguments)
        return status_no_memory();
    object_init(&arguments->object, arguments_destroy);
    TRY(kernel_keep(call, arguments));
    TRY(kernel_arena(call, &arena));
    for (struct wire_reader rest = wire_reader_of(tensor_string(key, 0));
         arguments->count + call->input_count < most && wire_read_field(&rest, &field);) {
        if (wire_field_is(&field, KEY_FUNCTION, WIRE_BYTES))
            TRY(message_decode(arena, &tensorflow__name_attr_list__descriptor, field.bytes,
                               &function));
        if (wire_field_is(&field, KEY_CONSTANT, WIRE_BYTES))
            TRY(tensor_decode(field.bytes, &arguments->tensors[arguments->count++]));
    }
    if (!function)
        return invalid_argument("the key is not one that _XlaCompile has made");
    for (size_t i = 0; i + 1 < call->input_count; i++)
        arguments->tensors[arguments->count++] = object_ref(call->inputs[i]);
    ARENA_TRY(arena, callee, 1);
    *callee = (struct callee){function->name, ATTRS_OF(function)};
    return call_callee(call, callee, arguments->tensors, arguments->count);
}

static const struct kernel kernels[] = {
    {"_XlaCompile", run_compile},
    {"_XlaRun", run_cluster, .flags = KERNEL_WAITS},
};

const struct kernel_family xla_kernels = KERNEL_FAMILY("Renamed by the client", kernels);
