#include "transport/loan.h"

#include <inttypes.h>
#include <stdio.h>

#include "exec/missing.h"
#include "graph/editor.h"
#include "proto/worker.pb-c.h"
#include "tensor/codec.h"
#include "transport/step_messages.h"

/* The oldest version of graphs in which TensorFlow has none of its early quirks. */
#define GRAPH_PRODUCER 27

enum {
    REQUEST_SEND = 3,
    REQUEST_RECV_KEY = 4,
    RESPONSE_RECV = 1
};

struct port_name {
    char string[32];
};

static struct port_name port_name(bool is_output, size_t index)
{
    struct port_name name;

    snprintf(name.string, sizeof name.string, "%s%zu", is_output ? "out" : "in", index);
    return name;
}

struct status *loan_read_status(struct loan *loan, struct wire_reader reply)
{
    Tensorflow__GetStatusResponse *response;

    TRY(message_decode(loan->arena, &tensorflow__get_status_response__descriptor, reply,
                       &response));
    for (size_t i = 0; i < response->n_device_attributes; i++) {
        if (string_equal(response->device_attributes[i]->device_type, "CPU")) {
            loan->device = response->device_attributes[i]->name;
            loan->incarnation = response->device_attributes[i]->incarnation;
            return NULL;
        }
    }
    return not_found("it has no CPU device");
}

void loan_write_session(const struct loan *loan, struct wire_writer *request)
{
    Tensorflow__CreateWorkerSessionRequest fields = TENSORFLOW__CREATE_WORKER_SESSION_REQUEST__INIT;

    fields.session_handle = (char *)loan->session;
    message_encode(request, &fields);
}

/* A _Send of `value`, or a _Recv if that is NULL. */
static struct endpoint add_port(struct editor *editor, const struct loan *loan, size_t index,
                                enum dtype dtype, const struct endpoint *value)
{
    const char *name = arena_string(editor->arena, span_of(port_name(value, index).string));
    Tensorflow__AttrValue device = attr_of_string(span_of(loan->device));

    if (!name && !editor->failure)
        editor->failure = arena_failure(editor->arena);
    return EDITOR_ADD(
        editor, ((struct site){"borrowed", loan->device}), value ? "_Send" : "_Recv", name, value,
        value != NULL,
        .attrs = {{value ? "T" : "tensor_type", attr_of_type(dtype)},
                  {"tensor_name", attr_of_string(span_of(name ? name : ""))},
                  {"send_device", device},
                  {"send_device_incarnation", attr_of_int((int64_t)loan->incarnation)},
                  {"recv_device", device},
                  {"client_terminated", attr_of_bool(true)}});
}

/* Notes such as `_class` refer to the graph that the node came from, but `_kernel` chooses code. */
static struct status *keep_declared_attrs(struct arena *arena, struct node *node)
{
    struct attrs given = node->attrs;

    node->attrs = (struct attrs){0};
    for (size_t i = 0; i < given.count; i++) {
        const char *name = given.entries[i]->key;

        if (given.entries[i]->value && (name[0] != '_' || string_equal(name, "_kernel")))
            TRY(attrs_set(arena, &node->attrs, name, *given.entries[i]->value));
    }
    return attrs_add(arena, &node->attrs, BORROWED_MARK, attr_of_bool(true));
}

static struct status *surround(struct editor *editor, const struct loan *loan, struct node node)
{
    ARENA_TRY(editor->arena, node.sources, node.inputs.count);
    for (size_t i = 0; i < node.inputs.count; i++)
        node.sources[i] = add_port(editor, loan, i, node.inputs.types[i], NULL);
    node.name = node.op;
    node.device = loan->device;
    node.control_count = 0;
    TRY(keep_declared_attrs(editor->arena, &node));

    uint32_t index = editor_import(editor, "borrowed", &node, 0);
    for (uint32_t i = 0; i < node.outputs.count; i++)
        add_port(editor, loan, i, node.outputs.types[i], &(struct endpoint){index, i});
    return NULL;
}

static struct status *write_graph(struct arena *arena, const struct loan *loan,
                                  const struct node *node, struct wire_writer *request)
{
    Tensorflow__RegisterGraphRequest fields = TENSORFLOW__REGISTER_GRAPH_REQUEST__INIT;
    Tensorflow__VersionDef versions = TENSORFLOW__VERSION_DEF__INIT;
    struct graph graph = {0};
    struct editor editor;

    editor_open(&editor, arena, &graph);
    TRY(editor_close(&editor, surround(&editor, loan, *node), &graph));
    TRY(graph_to_def(arena, &graph, &fields.graph_def));
    versions.producer = GRAPH_PRODUCER;
    fields.graph_def->versions = &versions;
    fields.session_handle = (char *)loan->session;
    fields.create_worker_session_called = true;
    message_encode(request, &fields);
    return NULL;
}

void loan_write_graph(const struct loan *loan, const struct node *node, struct wire_writer *request)
{
    struct arena *scratch = NULL;
    struct status *status = arena_new(&scratch);

    wire_writer_fail(request, status ? status : write_graph(scratch, loan, node, request));
    object_unref(scratch);
}

struct status *loan_read_graph(struct loan *loan, struct wire_reader reply)
{
    Tensorflow__RegisterGraphResponse *response;

    TRY(message_decode(loan->arena, &tensorflow__register_graph_response__descriptor, reply,
                       &response));
    loan->graph = response->graph_handle;
    return NULL;
}

static void write_port(struct wire_writer *request, const struct loan *loan, size_t index,
                       const struct tensor *input)
{
    struct buffer key = {0};

    buffer_printf(&key, "%s;%016" PRIx64 ";%s;%s;0:0", loan->device, loan->incarnation,
                  loan->device, port_name(!input, index).string);
    wire_writer_fail(request, buffer_status(&key));
    if (input)
        named_tensor_encode(request, REQUEST_SEND, buffer_string(&key), input);
    else
        wire_write_bytes_field(request, REQUEST_RECV_KEY, buffer_span(&key));
    buffer_done(&key);
}

void loan_write_run(const struct loan *loan, int64_t step_id, const struct node *node,
                    struct tensor *const *inputs, struct wire_writer *request)
{
    Tensorflow__RunGraphRequest fields = TENSORFLOW__RUN_GRAPH_REQUEST__INIT;

    fields.session_handle = (char *)loan->session;
    fields.graph_handle = (char *)loan->graph;
    fields.step_id = step_id;
    fields.create_worker_session_called = fields.store_errors_in_response_body = true;
    message_encode(request, &fields);
    for (size_t i = 0; i < node->outputs.count; i++)
        write_port(request, loan, i, NULL);
    for (size_t i = 0; i < node->inputs.count; i++)
        write_port(request, loan, i, inputs[i]);
}

/* They come in any order. */
static struct status *take_output(const struct named_tensor *named, struct tensor **outputs,
                                  size_t count)
{
    struct span rest = named->name, name = rest;
    uint64_t index;

    for (int i = 0; i < 4; i++)
        name = span_take_until(&rest, ';');
    if (!span_take_prefix(&name, "out") || !span_to_unsigned(name, 10, &index) || index >= count ||
        outputs[index])
        return status_new(STATUS_INTERNAL, "it sent a tensor that was not asked for");
    return tensor_decode(named->encoded, &outputs[index]);
}

static struct status *read_run(struct arena *arena, struct wire_reader reply,
                               struct tensor **outputs, size_t count)
{
    Tensorflow__RunGraphResponse *response;
    struct named_tensor *named;
    size_t named_count;

    TRY(named_tensors_split(arena, &tensorflow__run_graph_response__descriptor, reply,
                            RESPONSE_RECV, &response, &named, &named_count));
    if (response->status_code)
        return status_from_peer((uint64_t)response->status_code,
                                wire_reader_of(span_of(response->status_error_message)));
    for (size_t i = 0; i < named_count; i++)
        TRY(take_output(&named[i], outputs, count));
    return NULL;
}

struct status *loan_read_run(struct wire_reader reply, struct tensor **outputs, size_t count)
{
    struct arena *scratch;

    TRY(arena_new(&scratch));
    struct status *status = read_run(scratch, reply, outputs, count);
    object_unref(scratch);
    return status;
}
