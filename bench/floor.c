/* floor BYTES: the least that a gRPC server can do, for benchmarks to compare the daemon with.
 *
 * It listens on a free port of 127.0.0.1, prints the address, and answers every unary call with
 * BYTES bytes from one buffer, which it never copies. A method whose name is a number, as in
 * /floor/4096, gets that many bytes instead, up to BYTES. It runs on one thread until killed. */
#include <err.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CALLS_POSTED 64
#define HUGE_PAGE ((size_t)2 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ARGUMENT(name, number)                                                                     \
    {                                                                                              \
        .type = GRPC_ARG_INTEGER, .key = (name), .value.integer = (number)                         \
    }

/* Serves one call after another. It is the tag of its one outstanding operation. */
struct slot {
    void (*next)(struct slot *slot, bool ok);
    grpc_call *call;
    grpc_call_details details;
    grpc_metadata_array metadata;
    grpc_byte_buffer *request, *reply;
    int was_cancelled;
};

static grpc_server *server;
static grpc_completion_queue *queue;
static char *payload;
static size_t payload_size;

static void post(struct slot *slot);

static void start(struct slot *slot, const grpc_op *operations, size_t count,
                  void (*next)(struct slot *slot, bool ok))
{
    slot->next = next;
    if (grpc_call_start_batch(slot->call, operations, count, slot, NULL) != GRPC_CALL_OK)
        errx(EXIT_FAILURE, "gRPC refused a batch");
}

static void ended(struct slot *slot, bool ok)
{
    (void)ok;
    grpc_byte_buffer_destroy(slot->request);
    grpc_byte_buffer_destroy(slot->reply);
    grpc_call_details_destroy(&slot->details);
    grpc_metadata_array_destroy(&slot->metadata);
    grpc_call_unref(slot->call);
    post(slot);
}

static size_t reply_size(const grpc_slice *path)
{
    const char *text = (const char *)GRPC_SLICE_START_PTR(*path);
    const char *end = text + GRPC_SLICE_LENGTH(*path), *slash = memrchr(text, '/', end - text);
    size_t size = 0;

    for (const char *digit = slash ? slash + 1 : text; digit < end; digit++) {
        size = size * 10 + (size_t)(*digit - '0');
        if (*digit < '0' || *digit > '9' || size > payload_size)
            return payload_size;
    }
    return size;
}

static void answer(struct slot *slot, bool ok)
{
    if (!ok) {
        ended(slot, ok);
        return;
    }
    grpc_slice bytes = grpc_slice_from_static_buffer(payload, reply_size(&slot->details.method));
    slot->reply = grpc_raw_byte_buffer_create(&bytes, 1);

    const grpc_op operations[] = {
        {GRPC_OP_SEND_INITIAL_METADATA},
        {GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = slot->reply},
        {GRPC_OP_SEND_STATUS_FROM_SERVER, .data.send_status_from_server.status = GRPC_STATUS_OK},
        {GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server.cancelled = &slot->was_cancelled},
    };
    start(slot, operations, COUNT(operations), ended);
}

static void read_request(struct slot *slot, bool ok)
{
    const grpc_op read = {GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &slot->request};

    if (!ok)
        errx(EXIT_FAILURE, "the server has shut down");
    start(slot, &read, 1, answer);
}

static void post(struct slot *slot)
{
    *slot = (struct slot){.next = read_request};
    grpc_call_details_init(&slot->details);
    if (grpc_server_request_call(server, &slot->call, &slot->details, &slot->metadata, queue, queue,
                                 slot) != GRPC_CALL_OK)
        errx(EXIT_FAILURE, "gRPC refused to post a call");
}

/* Written, since untouched pages would all be one page of zeros, which never leaves the cache. */
static void make_payload(const char *size)
{
    char *end;

    payload_size = strtoull(size, &end, 10);
    if (end == size || *end || payload_size > INT32_MAX)
        errx(2, "\"%s\" is not a number of bytes below 2 GiB", size);

    size_t rounded = (payload_size / HUGE_PAGE + 1) * HUGE_PAGE;
    if (!(payload = aligned_alloc(HUGE_PAGE, rounded)))
        errx(EXIT_FAILURE, "out of memory");
    madvise(payload, rounded, MADV_HUGEPAGE);
    memset(payload, 'x', payload_size);
}

static int listen_on_loopback(void)
{
    grpc_arg arguments[] = {
        ARGUMENT(GRPC_ARG_MINIMAL_STACK, 1),
        ARGUMENT(GRPC_ARG_ENABLE_CHANNELZ, 0),
        ARGUMENT(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1),
    };
    grpc_server_credentials *credentials = grpc_insecure_server_credentials_create();

    server = grpc_server_create(&(grpc_channel_args){COUNT(arguments), arguments}, NULL);
    queue = grpc_completion_queue_create_for_next(NULL);
    grpc_server_register_completion_queue(server, queue, NULL);

    int port = grpc_server_add_http2_port(server, "127.0.0.1:0", credentials);
    if (port <= 0)
        errx(EXIT_FAILURE, "cannot listen");
    grpc_server_credentials_release(credentials);
    grpc_server_start(server);
    return port;
}

int main(int argc, char **argv)
{
    static struct slot slots[CALLS_POSTED];

    if (argc != 2)
        errx(2, "usage: floor BYTES");
    make_payload(argv[1]);
    grpc_init();

    int port = listen_on_loopback();
    for (size_t i = 0; i < COUNT(slots); i++)
        post(&slots[i]);
    printf("127.0.0.1:%d\n", port);
    fflush(stdout);
    for (;;) {
        grpc_event event =
            grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
        struct slot *slot = event.tag;

        slot->next(slot, event.success);
    }
}
