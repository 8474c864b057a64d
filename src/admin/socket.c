#include "admin/socket.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/memory.h"

struct admin_socket {
    sd_event_source *source;
    const struct listener *listener;
    admin_handler *handler;
    void *context;
    struct list connections; /* oldest first */
    size_t connection_count;
};

struct connection {
    struct admin_request request;
    struct admin_socket *admin;
    struct list link;
    sd_event_source *source; /* owns the descriptor; NULL once the client has left */
    enum {
        READING,
        RUNNING,
        REPLYING
    } phase;
    json_t *message;
    char *output;
    size_t output_size, sent, received;
    char input[ADMIN_MAX_REQUEST];
};

static struct connection *connection_of(const struct admin_request *request)
{
    return CONTAINER_OF(request, struct connection, request);
}

static void connection_free(struct connection *connection)
{
    for (size_t i = 0; i < connection->request.descriptor_count; i++)
        close(connection->request.descriptors[i]);
    sd_event_source_disable_unref(connection->source);
    list_remove(&connection->link);
    connection->admin->connection_count--;
    json_decref(connection->message);
    mem_free(connection->output);
    mem_free(connection);
}

static void hang_up(struct connection *connection)
{
    connection->source = sd_event_source_disable_unref(connection->source);
    if (connection->phase != RUNNING)
        connection_free(connection);
}

/* May free the connection, unless its command is running. */
static void flush(struct connection *connection)
{
    while (connection->source && connection->sent < connection->output_size) {
        ssize_t count = send(sd_event_source_get_io_fd(connection->source),
                             connection->output + connection->sent,
                             connection->output_size - connection->sent, MSG_NOSIGNAL);

        if (count < 0 && errno == EAGAIN) {
            sd_event_source_set_io_events(connection->source, EPOLLOUT);
            return;
        }
        if (count < 0)
            break;
        connection->sent += count;
    }
    if (connection->phase == REPLYING || connection->sent < connection->output_size) {
        hang_up(connection);
        return;
    }
    connection->sent = connection->output_size = 0;
    sd_event_source_set_io_events(connection->source, 0);
}

/* Consumes `message`. Without the memory for it, the client sees the connection close. */
static void send_message(struct connection *connection, json_t *message)
{
    char *line = json_dumps(message, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    size_t size = line ? strlen(line) + 1 : 0;
    char *output = line ? mem_resize(connection->output, connection->output_size + size, 1) : NULL;

    if (output) {
        line[size - 1] = '\n';
        memcpy(output + connection->output_size, line, size);
        connection->output = output;
        connection->output_size += size;
        flush(connection);
    } else {
        hang_up(connection);
    }
    free(line);
    json_decref(message);
}

void admin_progress(struct admin_request *request, json_t *progress)
{
    struct connection *connection = connection_of(request);

    if (progress && connection->source && !connection->output_size)
        send_message(connection, json_pack("{sO}", "progress", progress));
    json_decref(progress);
}

static json_t *reply_message(const struct status *failure, json_t *result)
{
    if (!failure)
        return json_pack("{si so}", "version", ADMIN_VERSION, "result", result);
    return json_pack("{si so* s{ss ss}}", "version", ADMIN_VERSION, "result", result, "error",
                     "code", status_code_name(failure->code), "message", failure->message);
}

void admin_reply(struct admin_request *request, struct status *failure, json_t *result)
{
    struct connection *connection = connection_of(request);

    connection->phase = REPLYING;
    list_remove(&request->link);

    if (!failure && !result)
        failure = status_no_memory();
    send_message(connection, reply_message(failure, result));
    object_unref(failure);
}

const char *admin_argument(const struct admin_request *request, size_t index)
{
    return json_string_value(json_array_get(request->arguments, index));
}

bool admin_client_has_left(const struct admin_request *request)
{
    return !connection_of(request)->source;
}

static struct status *parse_request(struct connection *connection, size_t size)
{
    struct admin_request *request = &connection->request;
    json_t *arguments = NULL;
    json_int_t version;
    json_error_t error;
    const char *name;

    connection->message = json_loadb(connection->input, size, JSON_REJECT_DUPLICATES, &error);
    if (!connection->message ||
        json_unpack_ex(connection->message, &error, 0, "{sI}", "version", &version) < 0)
        return invalid_argument("malformed request: %s", error.text);
    if (version != ADMIN_VERSION)
        return unimplemented("this daemon speaks version %d of the admin protocol, not %lld",
                             ADMIN_VERSION, version);
    if (json_unpack_ex(connection->message, &error, 0, "{ss s?o}", "command", &name, "arguments",
                       &arguments) < 0)
        return invalid_argument("malformed request: %s", error.text);
    if (arguments && !json_is_array(arguments))
        return invalid_argument("malformed request: the arguments are not an array");
    TRY(admin_command_match(name, arguments, &request->command));

    size_t files = admin_file_count(request->command, arguments);
    if (request->descriptor_count != files)
        return invalid_argument("%s came with %zu descriptors instead of %zu", name,
                                request->descriptor_count, files);
    request->arguments = arguments;
    return NULL;
}

static size_t count_running(const struct admin_socket *admin, const struct admin_command *command)
{
    size_t count = 0;

    LIST_EACH (connection, &admin->connections, struct connection, link)
        count += connection->phase == RUNNING && connection->request.command == command;
    return count;
}

static struct status *start_command(struct connection *connection, size_t size)
{
    struct admin_socket *admin = connection->admin;

    TRY(parse_request(connection, size));
    const struct admin_command *command = connection->request.command;
    if (count_running(admin, command) == ADMIN_MAX_RUNNING)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "%s is already running for %d other clients",
                          command->name, ADMIN_MAX_RUNNING);
    log_debug("admin command: %s", command->name);
    connection->phase = RUNNING;
    sd_event_source_set_io_events(connection->source, 0);
    admin->handler(admin->context, &connection->request);
    return NULL;
}

/* Returns whether there was room for them all. */
static bool keep_descriptors(struct admin_request *request, struct msghdr *message)
{
    bool kept = !(message->msg_flags & MSG_CTRUNC);
    struct cmsghdr *header = CMSG_FIRSTHDR(message);

    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return kept;
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
        int fd;

        memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
        kept &= request->descriptor_count < ADMIN_MAX_DESCRIPTORS;
        if (kept)
            request->descriptors[request->descriptor_count++] = fd;
        else
            close(fd);
    }
    return kept;
}

/* Unless it fails, the connection may be gone when this returns. */
static struct status *receive(struct connection *connection, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(ADMIN_MAX_DESCRIPTORS * sizeof(int))];
    char *fresh = connection->input + connection->received;
    struct iovec room = {fresh, sizeof connection->input - connection->received};
    struct msghdr message = {.msg_iov = &room,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t count = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);

    if (count < 0)
        return errno == EAGAIN ? NULL : status_from_errno(errno, "cannot read the request");
    if (!keep_descriptors(&connection->request, &message))
        return invalid_argument("a request carries at most %d descriptors", ADMIN_MAX_DESCRIPTORS);
    connection->received += count;

    const char *end = count ? memchr(fresh, '\n', count) : fresh;
    if (end)
        return start_command(connection, end - connection->input);
    if (connection->received == sizeof connection->input)
        return invalid_argument("a request takes at most %zu bytes", sizeof connection->input);
    return NULL;
}

static int on_connection_ready(UNUSED sd_event_source *source, int fd, uint32_t events, void *self)
{
    struct connection *connection = self;

    if (connection->phase == READING) {
        struct status *failure = receive(connection, fd);

        if (failure)
            admin_reply(&connection->request, failure, NULL);
    } else if (events & (EPOLLHUP | EPOLLERR)) {
        hang_up(connection);
    } else {
        flush(connection);
    }
    return 0;
}

/* A client that stalls keeps its place only until another needs it. */
static void make_room(struct admin_socket *admin)
{
    LIST_EACH (connection, &admin->connections, struct connection, link) {
        if (admin->connection_count < ADMIN_MAX_CONNECTIONS)
            break;
        if (connection->phase != RUNNING)
            connection_free(connection);
    }
}

static struct connection *connection_new(struct admin_socket *admin, int fd)
{
    struct connection *connection = mem_zalloc(1, sizeof *connection);

    if (!connection ||
        sd_event_add_io(sd_event_source_get_event(admin->source), &connection->source, fd, EPOLLIN,
                        on_connection_ready, connection) < 0) {
        mem_free(connection);
        return NULL;
    }
    sd_event_source_set_io_fd_own(connection->source, true);
    connection->admin = admin;
    list_init(&connection->request.link);
    list_append(&admin->connections, &connection->link);
    admin->connection_count++;
    return connection;
}

static int on_listener_ready(UNUSED sd_event_source *source, int listening, UNUSED uint32_t events,
                             void *self)
{
    struct admin_socket *admin = self;

    make_room(admin);
    int fd = accept4(listening, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        if (errno != EAGAIN)
            log_warning("cannot accept an admin connection: %s", strerror(errno));
        return 0;
    }

    struct connection *connection = connection_new(admin, fd);
    if (!connection) {
        close(fd);
        return 0;
    }

    struct status *refusal = listener_check_peer(admin->listener, fd);
    if (refusal) {
        log_warning("refused an admin connection: %s", refusal->message);
        admin_reply(&connection->request, refusal, NULL);
    }
    return 0;
}

struct status *admin_socket_new(sd_event *loop, const struct listener *listener,
                                admin_handler *handler, void *context, struct admin_socket **admin)
{
    struct admin_socket *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct admin_socket){.listener = listener, .handler = handler, .context = context};
    list_init(&new->connections);

    int result = sd_event_add_io(loop, &new->source, listener->fd, EPOLLIN, on_listener_ready, new);
    /* Out of descriptors, accept fails and the listener stays readable: that must not spin. */
    if (result >= 0)
        result = sd_event_source_set_ratelimit(new->source, 100 * MILLISECOND / MICROSECOND, 500);
    if (result < 0) {
        admin_socket_free(new);
        return status_from_errno(-result, "cannot watch the admin socket");
    }
    *admin = new;
    return NULL;
}

void admin_socket_stop_accepting(struct admin_socket *admin)
{
    sd_event_source_set_enabled(admin->source, SD_EVENT_OFF);
}

void admin_socket_free(struct admin_socket *admin)
{
    if (!admin)
        return;
    LIST_EACH (connection, &admin->connections, struct connection, link) {
        assert(connection->phase != RUNNING);
        connection_free(connection);
    }
    sd_event_source_disable_unref(admin->source);
    mem_free(admin);
}
