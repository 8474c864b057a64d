/* The admin protocol, through a socket in the scratch folder. Commands are parsed but not carried
 * out. Whatever is sent, one line of JSON must come back. */
#include <sys/socket.h>
#include <unistd.h>

#include "admin/socket.h"
#include "fuzz/fuzz.h"

static void echo(void *was_called, struct admin_request *request)
{
    size_t count = json_array_size(request->arguments);

    for (size_t i = 0; i < count; i++)
        REQUIRE(admin_argument(request, i));
    *(bool *)was_called = true;
    admin_reply(request, NULL, json_pack("{ss}", "command", request->command->name));
}

static void exchange(sd_event *loop, const struct listener *listener, struct span request)
{
    char reply[ADMIN_MAX_REQUEST];
    int fd = admin_connect(&listener->address);
    ssize_t size;

    REQUIRE(fd >= 0 && write(fd, request.data, request.size) == (ssize_t)request.size);
    REQUIRE(shutdown(fd, SHUT_WR) == 0);
    while ((size = read(fd, reply, sizeof reply)) < 0)
        REQUIRE(sd_event_run(loop, UINT64_MAX) >= 0);
    close(fd);

    json_t *message = json_loadb(reply, size, 0, NULL);
    REQUIRE(message && reply[size - 1] == '\n');
    REQUIRE(json_object_get(message, "result") || json_object_get(message, "error"));
    json_decref(message);
}

static bool run(struct span input)
{
    struct admin_socket *admin;
    struct listener listener;
    bool was_called = false;
    sd_event *loop;

    input.size = MIN(input.size, ADMIN_MAX_REQUEST);
    REQUIRE(sd_event_new(&loop) >= 0);
    MUST(listener_open(&listener, "./admin.sock"));
    MUST(admin_socket_new(loop, &listener, echo, &was_called, &admin));
    exchange(loop, &listener, input);
    admin_socket_free(admin);
    listener_close(&listener);
    sd_event_unref(loop);
    return was_called;
}

static bool example(size_t index, struct buffer *input)
{
    static const char *const requests[] = {
        "{\"version\": 1, \"command\": \"status\"}\n",
        "{\"version\": 1, \"command\": \"variables\", \"arguments\": [\"--check\"]}\n",
        "{\"version\": 1, \"command\": \"log-level\", \"arguments\": [\"debug\"]}",
    };

    return example_among(requests, ARRAY_SIZE(requests), index, input);
}

const struct fuzz_target admin_target = {"admin", run, example, .quick_runs = 100};
