/* Many trainers at once, which one Python process cannot be.
 *
 *     load ADDRESS GRAPH KEY TRAINERS STEPS
 *
 * Each trainer has a connection of its own and makes the three calls of a step, as TensorFlow does:
 * RunGraph beside a RecvTensor of KEY, then CleanupGraph. When all have connected, it prints an
 * empty line and they run STEPS steps between them. Then it prints {"steps_per_second", "p99_us"}.
 * The first failure ends it.
 *
 * It speaks HTTP/2 through nghttp2, since gRPC's client costs more than the server that it is to
 * saturate. */
#include <arpa/inet.h>
#include <err.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/message.h"
#include "proto/worker.pb-c.h"

#define PATH(method) "/tensorflow.WorkerService/" method
#define HEADER(name, value)                                                                        \
    {                                                                                              \
        (uint8_t *)(name), (uint8_t *)(value), strlen(name), strlen(value)                         \
    }

/* Before each message gRPC puts a byte for compression, and the length. */
#define PREFIX_SIZE 5

struct request {
    uint8_t bytes[1024];
    size_t size, sent;
};

struct trainer {
    int fd;
    nghttp2_session *session;
    struct request requests[2];
    int calls_left, successes_due;
    void (*when_answered)(struct trainer *trainer);
    int64_t step_id, began;
};

static struct {
    char *address, *graph, *key;
    struct trainer *trainers;
    uint64_t trainer_count, connected, finished;
    uint64_t steps, begun, ended;
    int64_t *latencies;
} load;

static void require(bool holds, const char *doing)
{
    if (!holds)
        errx(EXIT_FAILURE, "failed to %s", doing);
}

/* Calls */

static ssize_t give_body(UNUSED nghttp2_session *session, UNUSED int32_t stream, uint8_t *buffer,
                         size_t room, uint32_t *flags, nghttp2_data_source *source,
                         UNUSED void *trainer)
{
    struct request *request = source->ptr;
    size_t size = MIN(room, request->size - request->sent);

    memcpy(buffer, request->bytes + request->sent, size);
    request->sent += size;
    if (request->sent == request->size)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)size;
}

static void call(struct trainer *trainer, const char *path, const ProtobufCMessage *message)
{
    const nghttp2_nv headers[] = {
        HEADER(":method", "POST"), HEADER(":scheme", "http"),
        HEADER(":path", path),     HEADER(":authority", load.address),
        HEADER("te", "trailers"),  HEADER("content-type", "application/grpc"),
    };
    struct request *request = &trainer->requests[trainer->calls_left++];
    size_t size = protobuf_c_message_get_packed_size(message);

    require(PREFIX_SIZE + size <= sizeof request->bytes, "fit a request");
    request->size = PREFIX_SIZE + size;
    request->sent = 0;
    memcpy(request->bytes + 1, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t));
    protobuf_c_message_pack(message, request->bytes + PREFIX_SIZE);
    trainer->successes_due++;
    require(nghttp2_submit_request(trainer->session, NULL, headers, ARRAY_SIZE(headers),
                                   &(nghttp2_data_provider){{.ptr = request}, give_body}, NULL) > 0,
            "begin a call");
}

static int got_header(UNUSED nghttp2_session *session, UNUSED const nghttp2_frame *frame,
                      const uint8_t *name, UNUSED size_t name_size, const uint8_t *value,
                      size_t value_size, UNUSED uint8_t flags, void *context)
{
    struct trainer *trainer = context;

    if (string_equal((const char *)name, "grpc-status"))
        trainer->successes_due -= string_equal((const char *)value, "0");
    else if (string_equal((const char *)name, "grpc-message") && value_size)
        warnx("%s", (const char *)value);
    return 0;
}

static int call_ended(UNUSED nghttp2_session *session, UNUSED int32_t stream, UNUSED uint32_t error,
                      void *context)
{
    struct trainer *trainer = context;

    if (--trainer->calls_left == 0) {
        require(!trainer->successes_due, "get a call answered with OK");
        trainer->when_answered(trainer);
    }
    return 0;
}

/* Connections */

static void flush(struct trainer *trainer)
{
    struct buffer frames = {0};
    const uint8_t *frame;

    for (ssize_t size; (size = nghttp2_session_mem_send(trainer->session, &frame)) > 0;)
        buffer_append(&frames, frame, (size_t)size);
    require(!frames.failure && (!frames.size || write(trainer->fd, frames.data, frames.size) ==
                                                    (ssize_t)frames.size),
            "write to the server");
    buffer_done(&frames);
}

static void receive(struct trainer *trainer)
{
    uint8_t buffer[4096];
    ssize_t size = read(trainer->fd, buffer, sizeof buffer);

    require(size > 0 && nghttp2_session_mem_recv(trainer->session, buffer, (size_t)size) == size,
            "read from the server");
    flush(trainer);
}

static struct addrinfo *resolve(const char *address)
{
    const char *colon = strrchr(address, ':');
    char *host = colon ? strndup(address, (size_t)(colon - address)) : NULL;
    struct addrinfo *found;

    if (!host ||
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found))
        errx(2, "\"%s\" is not a host and a port", address);
    free(host);
    return found;
}

static void connect_to(struct trainer *trainer, const struct addrinfo *server, int poller)
{
    struct epoll_event readable = {EPOLLIN, {.ptr = trainer}};
    nghttp2_session_callbacks *callbacks;

    if ((trainer->fd = socket(server->ai_family, SOCK_STREAM, 0)) < 0 ||
        connect(trainer->fd, server->ai_addr, server->ai_addrlen) < 0 ||
        setsockopt(trainer->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, trainer->fd, &readable) < 0)
        err(EXIT_FAILURE, "%s", load.address);

    require(!nghttp2_session_callbacks_new(&callbacks), "set up nghttp2");
    nghttp2_session_callbacks_set_on_header_callback(callbacks, got_header);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, call_ended);
    require(!nghttp2_session_client_new(&trainer->session, callbacks, trainer) &&
                !nghttp2_submit_settings(trainer->session, NGHTTP2_FLAG_NONE, NULL, 0),
            "set up nghttp2");
    nghttp2_session_callbacks_del(callbacks);
}

/* Steps */

static void begin_step(struct trainer *trainer);

static void end_step(struct trainer *trainer)
{
    Tensorflow__CleanupGraphRequest request = TENSORFLOW__CLEANUP_GRAPH_REQUEST__INIT;

    load.latencies[load.ended++] = clock_now() - trainer->began;
    request.step_id = trainer->step_id;
    trainer->when_answered = begin_step;
    call(trainer, PATH("CleanupGraph"), &request.base);
}

static void begin_step(struct trainer *trainer)
{
    Tensorflow__RunGraphRequest run = TENSORFLOW__RUN_GRAPH_REQUEST__INIT;
    Tensorflow__RecvTensorRequest fetch = TENSORFLOW__RECV_TENSOR_REQUEST__INIT;

    if (load.begun == load.steps) {
        load.finished++;
        return;
    }
    load.begun++;
    trainer->began = clock_now();
    trainer->step_id = run.step_id = fetch.step_id = (int64_t)random_id();
    run.graph_handle = load.graph;
    run.request_id = (int64_t)random_id();
    fetch.rendezvous_key = load.key;
    fetch.request_id = (int64_t)random_id();
    trainer->when_answered = end_step;
    call(trainer, PATH("RunGraph"), &run.base);
    call(trainer, PATH("RecvTensor"), &fetch.base);
}

static void greeted(UNUSED struct trainer *trainer)
{
    load.connected++;
}

static void greet(struct trainer *trainer)
{
    const Tensorflow__GetStatusRequest request = TENSORFLOW__GET_STATUS_REQUEST__INIT;

    trainer->when_answered = greeted;
    call(trainer, PATH("GetStatus"), &request.base);
}

/* Sets every trainer going, and returns when `done` counts them all. */
static void run_all(int poller, void (*begin)(struct trainer *trainer), const uint64_t *done)
{
    struct epoll_event events[64];

    for (uint64_t i = 0; i < load.trainer_count; i++) {
        begin(&load.trainers[i]);
        flush(&load.trainers[i]);
    }
    while (*done < load.trainer_count)
        for (int i = 0, ready = epoll_wait(poller, events, ARRAY_SIZE(events), -1); i < ready; i++)
            receive(events[i].data.ptr);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static bool read_count(const char *text, uint64_t *count)
{
    return span_to_unsigned(span_of(text), 10, count) && *count;
}

int main(int argc, char **argv)
{
    if (argc != 6 || !read_count(argv[4], &load.trainer_count) || !read_count(argv[5], &load.steps))
        errx(2, "usage: load ADDRESS GRAPH KEY TRAINERS STEPS");
    load.address = argv[1];
    load.graph = argv[2];
    load.key = argv[3];
    load.trainers = calloc(load.trainer_count, sizeof *load.trainers);
    load.latencies = calloc(load.steps, sizeof *load.latencies);

    struct addrinfo *server = resolve(load.address);
    int poller = epoll_create1(0);
    require(load.trainers && load.latencies && poller >= 0, "start");
    for (uint64_t i = 0; i < load.trainer_count; i++)
        connect_to(&load.trainers[i], server, poller);
    freeaddrinfo(server);
    run_all(poller, greet, &load.connected);
    puts("");
    fflush(stdout);

    int64_t began = clock_now();
    run_all(poller, begin_step, &load.finished);
    double seconds = clock_seconds(clock_now() - began);

    qsort(load.latencies, load.steps, sizeof *load.latencies, compare_times);
    printf("{\"steps_per_second\": %.1f, \"p99_us\": %.1f}\n", (double)load.steps / seconds,
           clock_seconds(load.latencies[load.steps * 99 / 100]) * 1e6);
    return EXIT_SUCCESS;
}
