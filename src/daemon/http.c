#include "daemon/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/heritage.h"
#include "base/memory.h"
#include "daemon/config/host_port.h"

#define MAX_CONNECTIONS 64U
#define IDLE_SECONDS 10U

struct http {
    struct MHD_Daemon *server;
    int listening;
    sd_event_source *source;
    http_page_fn *metrics;
    void *context;
    char address[sizeof(struct host_port) + sizeof ":65535"];
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned code, const char *body)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), (void *)body, MHD_RESPMEM_MUST_COPY);

    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *self, struct MHD_Connection *connection, const char *path,
                                  const char *method, UNUSED const char *version,
                                  UNUSED const char *upload, UNUSED size_t *upload_size,
                                  UNUSED void **state)
{
    struct http *http = self;

    if (!string_equal(method, "GET") && !string_equal(method, "HEAD"))
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
    if (!string_equal(path, "/metrics"))
        return respond(connection, MHD_HTTP_NOT_FOUND, "The metrics are at /metrics.\n");

    struct buffer page = {0};
    http->metrics(http->context, &page);
    enum MHD_Result result =
        page.failure ? MHD_NO : respond(connection, MHD_HTTP_OK, buffer_string(&page));
    buffer_done(&page);
    return result;
}

/* libmicrohttpd reports work that it has left undone as a timeout of zero. */
void http_tick(struct http *http)
{
    MHD_UNSIGNED_LONG_LONG timeout;

    for (int rounds = 0; http && rounds < 16; rounds++) {
        MHD_run(http->server);
        if (MHD_get_timeout(http->server, &timeout) == MHD_NO || timeout > 0)
            break;
    }
}

static int on_ready(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                    void *http)
{
    http_tick(http);
    return 0;
}

static struct status *listen_at(const struct addrinfo *address, int *listening)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
        *listening = fd;
        return NULL;
    }

    struct status *status = status_from_errno(errno, "cannot listen");
    if (fd >= 0)
        close(fd);
    return status;
}

static struct status *listen_on(const struct host_port *endpoint, int *listening)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const char *bare = endpoint->host + (endpoint->host[0] == '[');
    char host[sizeof endpoint->host], port[16];
    struct addrinfo *found;

    snprintf(host, sizeof host, "%.*s", (int)strcspn(bare, "]"), bare);
    snprintf(port, sizeof port, "%u", endpoint->port);
    int error = getaddrinfo(host, port, &hints, &found);
    if (error)
        return not_found("%s", gai_strerror(error));

    struct status *status = listen_at(found, listening);
    freeaddrinfo(found);
    return status;
}

static struct status *start(struct http *http, sd_event *loop, const char *address)
{
    struct host_port endpoint;
    char key[sizeof "metrics " + sizeof http->address];

    TRY(host_port_parse(address, &endpoint));
    snprintf(key, sizeof key, "metrics %s", address);
    if ((http->listening = heritage_take(key)) < 0)
        TRY(listen_on(&endpoint, &http->listening));
    TRY(heritage_offer(key, http->listening));
    http->server =
        MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, http, MHD_OPTION_LISTEN_SOCKET,
                         http->listening, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    if (!http->server)
        return status_new(STATUS_UNKNOWN, "libmicrohttpd did not start");
    snprintf(http->address, sizeof http->address, "%s:%u", endpoint.host,
             MHD_get_daemon_info(http->server, MHD_DAEMON_INFO_BIND_PORT)->port);

    int events = MHD_get_daemon_info(http->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    int result = sd_event_add_io(loop, &http->source, events, EPOLLIN, on_ready, http);
    return result < 0 ? status_from_errno(-result, "cannot watch the port") : NULL;
}

struct status *http_new(sd_event *loop, const char *address, http_page_fn *metrics, void *context,
                        struct http **http)
{
    struct http *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct http){.listening = -1, .metrics = metrics, .context = context};

    struct status *status = start(new, loop, address);
    if (status)
        http_free(new);
    else
        *http = new;
    return status_prefix(status, "admin.metrics_listen %s: ", address);
}

void http_free(struct http *http)
{
    if (!http)
        return;
    sd_event_source_disable_unref(http->source);
    if (http->server) {
        MHD_quiesce_daemon(http->server); /* it leaves the socket, which may be shared, to us */
        MHD_stop_daemon(http->server);
    }
    if (http->listening >= 0) {
        heritage_withdraw(http->listening);
        close(http->listening);
    }
    mem_free(http);
}

const char *http_address(const struct http *http)
{
    return http->address;
}
