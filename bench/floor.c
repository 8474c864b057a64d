/* floor ADDRESS: the least that a gRPC server can do, for benchmarks to compare the daemon with.
 *
 * It reads each unary call's request, looks at none of it, and answers from a fixed buffer that it
 * never copies. A call of /floor/METHOD makes its request the answer to every later call of METHOD
 * in any service; until then that is empty. It runs on one thread until it is killed, and
 * shares the daemon's tuning of gRPC, of its writes and of malloc. */
#include <err.h>
#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif
#include <stdlib.h>

#include "base/heap.h"
#include "base/memory.h"
#include "rpc/cork.h"
#include "rpc/runtime.h"

#define CALLS_POSTED 16
#define MOST_METHODS 16
#define ARGUMENT(name, number)                                                                     \
    {                                                                                              \
        .type = GRPC_ARG_INTEGER, .key = (name), .value.integer = (number)                         \
    }

/* It is the tag of its one outstanding operation. */
struct call {
    void (*next)(struct call *call, bool ok);
    grpc_call *grpc;
    grpc_call_details details;
    grpc_metadata_array metadata;
    grpc_byte_buffer *request, *reply;
    int was_cancelled;
};

static grpc_server *server;
static grpc_completion_queue *queue;

/* An answer that has been replaced is not freed, since a reply may still point into it. */
static struct answer {
    struct buffer method;
    grpc_slice bytes;
} answers[MOST_METHODS];
static size_t answer_count;

static struct span span_of_slice(const grpc_slice *slice)
{
    return (struct span){(const char *)GRPC_SLICE_START_PTR(*slice), GRPC_SLICE_LENGTH(*slice)};
}

static struct answer *find_answer(struct span method)
{
    for (size_t i = 0; i < answer_count; i++)
        if (span_equal(buffer_span(&answers[i].method), method))
            return &answers[i];
    return NULL;
}

/* The bytes go where a tensor's would: in one block, on huge pages if it is large. */
static void set_answer(struct span method, grpc_byte_buffer *request)
{
    struct answer *answer = find_answer(method);
    grpc_byte_buffer_reader reader;
    void *block;

    if (!answer && answer_count < MOST_METHODS) {
        answer = &answers[answer_count++];
        buffer_append(&answer->method, method.data, method.size);
    }
    if (!answer || !request || bulk_alloc(grpc_byte_buffer_length(request), &block))
        errx(EXIT_FAILURE, "cannot keep an answer for %.*s", SPAN_ARGS(method));
    grpc_byte_buffer_reader_init(&reader, request);

    grpc_slice whole = grpc_byte_buffer_reader_readall(&reader);
    struct span bytes = span_of_slice(&whole);
    answer->bytes =
        grpc_slice_from_static_buffer(memcpy(block, bytes.data, bytes.size), bytes.size);
    grpc_slice_unref(whole);
    grpc_byte_buffer_reader_destroy(&reader);
}

static grpc_slice answer_to(const struct call *call)
{
    struct span method = span_of_slice(&call->details.method);

    if (span_take_prefix(&method, "/floor/")) {
        set_answer(method, call->request);
        return grpc_empty_slice();
    }
    span_take_prefix(&method, "/");
    span_take_until(&method, '/');

    const struct answer *answer = find_answer(method);
    return answer ? answer->bytes : grpc_empty_slice();
}

static void start(struct call *call, const grpc_op *operations, size_t count,
                  void (*next)(struct call *call, bool ok))
{
    call->next = next;
    if (grpc_call_start_batch(call->grpc, operations, count, call, NULL) != GRPC_CALL_OK)
        errx(EXIT_FAILURE, "gRPC refused a batch");
}

static void ended(struct call *call, UNUSED bool ok)
{
    grpc_byte_buffer_destroy(call->request);
    grpc_byte_buffer_destroy(call->reply);
    grpc_call_details_destroy(&call->details);
    grpc_metadata_array_destroy(&call->metadata);
    grpc_call_unref(call->grpc);
    mem_free(call);
}

static void received(struct call *call, UNUSED bool ok)
{
    grpc_slice bytes = answer_to(call);

    cork_expect(-1);
    call->reply = grpc_raw_byte_buffer_create(&bytes, 1);

    const grpc_op operations[] = {
        {GRPC_OP_SEND_INITIAL_METADATA},
        {GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->reply},
        {GRPC_OP_SEND_STATUS_FROM_SERVER, .data.send_status_from_server.status = GRPC_STATUS_OK},
        {GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server.cancelled = &call->was_cancelled},
    };
    start(call, operations, ARRAY_SIZE(operations), ended);
}

static void post(void);

static void arrived(struct call *call, bool ok)
{
    const grpc_op read = {GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &call->request};

    if (!ok)
        errx(EXIT_FAILURE, "the server has shut down");
    cork_expect(1);
    start(call, &read, 1, received);
    post();
}

static void post(void)
{
    struct call *call = mem_zalloc(1, sizeof *call);

    if (!call)
        errx(EXIT_FAILURE, "out of memory");
    call->next = arrived;
    grpc_call_details_init(&call->details);
    if (grpc_server_request_call(server, &call->grpc, &call->details, &call->metadata, queue, queue,
                                 call) != GRPC_CALL_OK)
        errx(EXIT_FAILURE, "gRPC refused to post a call");
}

static void listen_on(const char *address)
{
    grpc_arg arguments[] = {
        ARGUMENT(GRPC_ARG_MINIMAL_STACK, 1),
        ARGUMENT(GRPC_ARG_ENABLE_CHANNELZ, 0),
        ARGUMENT(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1),
    };
    grpc_server_credentials *credentials = grpc_insecure_server_credentials_create();

    server = grpc_server_create(&(grpc_channel_args){ARRAY_SIZE(arguments), arguments}, NULL);
    queue = grpc_completion_queue_create_for_next(NULL);
    grpc_server_register_completion_queue(server, queue, NULL);
    if (grpc_server_add_http2_port(server, address, credentials) <= 0)
        errx(EXIT_FAILURE, "cannot listen on %s", address);
    grpc_server_credentials_release(credentials);
    grpc_server_start(server);
}

static void go_on(void *call, bool ok)
{
    ((struct call *)call)->next(call, ok);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: floor ADDRESS");
    heap_tune();
    runtime_start();
    listen_on(argv[1]);
    for (size_t i = 0; i < CALLS_POSTED; i++)
        post();
    runtime_serve(queue, go_on);
    return EXIT_FAILURE;
}
