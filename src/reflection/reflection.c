#include "reflection/reflection.h"

#include "proto/reflection.pb-c.h"
#include "task/task.h"

#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name

enum {
    RESPONSE_FILES = 4,
    RESPONSE_SERVICES = 6,
    RESPONSE_ERROR = 7
};
enum {
    FILE_PACKAGE = 2,
    FILE_MESSAGE = 4,
    FILE_ENUM = 5,
    FILE_SERVICE = 6
};
enum {
    NAME = 1,
    ITEM = 1
}; /* of every descriptor, and of every list */

/* A FileDescriptorSet, from the build. */
static const unsigned char descriptors[] = {
#include "proto/descriptors.inc"
};

static struct span first_field(struct span message, uint32_t number)
{
    struct wire_reader reader = wire_reader_of(message);
    struct wire_field field;

    while (wire_read_field(&reader, &field))
        if (wire_field_is(&field, number, WIRE_BYTES))
            return wire_span(field.bytes);
    return span_of("");
}

static bool has_name(struct span file, struct span name)
{
    return span_equal(first_field(file, NAME), name);
}

/* Anything nested in a declaration, such as a method, is in the same file. */
static bool declares(struct span file, struct span symbol)
{
    struct wire_reader reader = wire_reader_of(file);
    struct wire_field field;

    for (struct span package = first_field(file, FILE_PACKAGE); package.size;)
        if (!span_equal(span_take_until(&package, '.'), span_take_until(&symbol, '.')))
            return false;

    struct span outermost = span_take_until(&symbol, '.');
    while (wire_read_field(&reader, &field))
        if (field.number >= FILE_MESSAGE && field.number <= FILE_SERVICE &&
            has_name(wire_span(field.bytes), outermost))
            return true;
    return false;
}

static void write_error(struct wire_writer *reply, enum status_code code, const char *message)
{
    Grpc__Reflection__V1__ErrorResponse error = GRPC__REFLECTION__V1__ERROR_RESPONSE__INIT;

    error.error_code = code;
    error.error_message = (char *)message;
    message_encode_field(reply, RESPONSE_ERROR, &error);
}

/* Clients ask for the files that it imports by name. */
static void write_file(struct wire_writer *reply,
                       bool (*matches)(struct span file, struct span name), const char *name)
{
    struct wire_reader set =
        wire_reader_of((struct span){(const char *)descriptors, sizeof descriptors});
    struct wire_writer files = {0};
    struct wire_field file;

    while (wire_read_field(&set, &file)) {
        if (matches(wire_span(file.bytes), span_of(name))) {
            wire_write_bytes_field(&files, ITEM, wire_span(file.bytes));
            wire_write_nested(reply, RESPONSE_FILES, &files);
            return;
        }
    }
    write_error(reply, STATUS_NOT_FOUND, "no such file or symbol");
}

static void write_services(struct wire_writer *reply, const struct task *task)
{
    struct wire_writer list = {0}, item = {0};

    EACH_FEATURE (feature, task, services[0]) {
        EACH_SERVICE (service, feature->row) {
            if ((*service)->is_extension)
                continue;
            wire_write_bytes_field(&item, NAME, span_of((*service)->name));
            wire_write_nested(&list, ITEM, &item);
        }
    }
    wire_write_nested(reply, RESPONSE_SERVICES, &list);
}

static struct status *answer(void *self, struct rpc_call *call)
{
    Grpc__Reflection__V1__ServerReflectionRequest *request = rpc_message(call);
    Grpc__Reflection__V1__ServerReflectionResponse echo =
        GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__INIT;
    struct wire_writer reply = {0};

    echo.valid_host = request->host;
    echo.original_request = request;
    message_encode(&reply, &echo);
    if (request->message_request_case == ASKS(LIST_SERVICES))
        write_services(&reply, *(const struct task **)self);
    else if (request->message_request_case == ASKS(FILE_BY_FILENAME))
        write_file(&reply, has_name, request->file_by_filename);
    else if (request->message_request_case == ASKS(FILE_CONTAINING_SYMBOL))
        write_file(&reply, declares, request->file_containing_symbol);
    else
        write_error(&reply, STATUS_NOT_FOUND, "no message here has extensions");
    rpc_write(call, &reply);
    return NULL;
}

static const struct rpc_method methods[] = {
    {"ServerReflectionInfo", answer, &grpc__reflection__v1__server_reflection_request__descriptor,
     RPC_STREAM},
};

static const struct rpc_service stable = {"grpc.reflection.v1.ServerReflection", methods,
                                          ARRAY_SIZE(methods)};
static const struct rpc_service alpha = {"grpc.reflection.v1alpha.ServerReflection", methods,
                                         ARRAY_SIZE(methods)};

static struct status *init(void *self, struct task *task, UNUSED const struct task_options *options)
{
    *(const struct task **)self = task;
    return NULL;
}

const struct feature reflection_feature = {{&stable, &alpha}, sizeof(const struct task *), init};
