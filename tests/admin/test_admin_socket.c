/* The socket's file, its protocol, and clients that misbehave. */
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "admin/socket.h"
#include "support/daemon.h"

#define STATUS_REQUEST "{\"version\": 1, \"command\": \"status\"}\n"
#define STRANGER 61234

static int connect_to(const struct test_daemon *daemon)
{
    struct sockaddr_un address;

    assert_ok(admin_address(daemon->socket, &address));
    int fd = admin_connect(&address);
    ck_assert_int_eq(fcntl(fd, F_SETFL, 0), 0);
    return fd;
}

static int begin(const struct test_daemon *daemon, const char *request)
{
    int fd = connect_to(daemon);

    send(fd, request, strlen(request), MSG_NOSIGNAL);
    return fd;
}

static json_t *next_message(int fd)
{
    char line[8192] = "";

    for (size_t size = 0; !size || line[size - 1] != '\n'; size++)
        if (size == sizeof line - 1 || read(fd, &line[size], 1) != 1)
            ck_abort_msg("the reply ended after: %.500s", line);
    return parse_json(line);
}

static json_t *exchange(const struct test_daemon *daemon, const char *request)
{
    int fd = begin(daemon, request);

    shutdown(fd, SHUT_WR);
    json_t *reply = next_message(fd);
    close(fd);
    return reply;
}

START_TEST(bad_requests_get_an_error)
{
    const char *const cases[][2] = {
        {"status\n", "malformed request"},
        {"\xff\n", "malformed request"},
        {"{\"command\": \"status\"}\n", "version"},
        {"{\"version\": 2}\n", "speaks version 1"},
        {"{\"version\": 1, \"command\": \"statsu\"}\n", "did you mean stats?"},
        {"{\"version\": 1, \"command\": \"status\", \"arguments\": 1}\n", "not an array"},
        {"{\"version\": 1, \"command\": \"top\", \"arguments\": [1]}\n", "must be a string"},
        {"{\"version\": 1, \"command\": \"top\", \"arguments\": [\"0\"]}\n", "above 0"},
        {"{\"version\": 1, \"command\": \"snapshot\"}\n", "usage: snapshot PREFIX"},
        {"{\"version\": 1, \"command\": \"preview\", \"arguments\": [\"f\"]}\n", "0 descriptors"},
        {formatted("%*s", (int)ADMIN_MAX_REQUEST, ""), "at most 65536 bytes"},
    };
    struct test_daemon daemon = {0};

    daemon_start(&daemon);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_contains(string_at(exchange(&daemon, cases[i][0]), "error.message"), cases[i][1]);

    json_t *reply = exchange(&daemon, "{\"version\": 1, \"command\": \"drain\", \"later\": 0}");
    ck_assert_int_eq(integer_at(reply, "version"), 1);
    ck_assert_str_eq(string_at(reply, "result.state"), "drained");
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

START_TEST(stalled_and_slow_clients_block_no_other)
{
    static const char top[] = "{\"version\": 1, \"command\": \"top\"}\n";
    struct test_daemon daemon = {0};
    int watchers[ADMIN_MAX_RUNNING];

    daemon_start(&daemon);
    for (size_t i = 0; i < ARRAY_SIZE(watchers); i++)
        watchers[i] = begin(&daemon, top);
    for (size_t i = 0; i < ARRAY_SIZE(watchers); i++)
        ck_assert_str_eq(string_at(next_message(watchers[i]), "progress.state"), "serving");
    ck_assert_str_eq(string_at(exchange(&daemon, top), "error.code"), "RESOURCE_EXHAUSTED");

    int oldest = begin(&daemon, "{\"version\":");
    for (int i = 0; i < 2 * ADMIN_MAX_CONNECTIONS; i++)
        begin(&daemon, "{\"version\":");
    ck_assert_str_eq(string_at(daemon_ask(&daemon, WORDS("status")), "state"), "serving");
    ck_assert_int_le(read(oldest, &(char){0}, 1), 0);

    close(watchers[0]);
    daemon_ask(&daemon, WORDS("shutdown"));
    ck_assert_int_eq(daemon_wait(&daemon), 0);
}
END_TEST

static void send_copies(int connection, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(ADMIN_MAX_DESCRIPTORS * sizeof fd)] = {0};
    struct cmsghdr *header = (void *)control;

    *header = (struct cmsghdr){sizeof control, SOL_SOCKET, SCM_RIGHTS};
    for (size_t i = 0; i < ADMIN_MAX_DESCRIPTORS; i++)
        memcpy(CMSG_DATA(header) + i * sizeof fd, &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){" ", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ck_assert_int_eq(sendmsg(connection, &message, 0), 1);
}

START_TEST(too_many_descriptors_are_refused_and_closed)
{
    struct test_daemon daemon = {0};
    int ends[2];

    daemon_start(&daemon);
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    int connection = connect_to(&daemon);
    send_copies(connection, ends[1]);
    send_copies(connection, ends[1]);
    close(ends[1]);
    assert_contains(string_at(next_message(connection), "error.message"), "at most 64 descriptors");
    /* The pipe ends only when the daemon has closed every copy. */
    ck_assert_int_eq(read(ends[0], &(char){0}, 1), 0);
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

START_TEST(a_stale_socket_is_replaced_and_nothing_else)
{
    const char *path = formatted("%s/admin.sock", scratch_folder());
    const char *settings = formatted("admin = { socket = \"%s\"; };", path);
    struct test_daemon first = {.settings = settings}, second = first;
    struct stat file;

    write_path(path, "precious");
    ck_assert_int_eq(daemon_run(&first, NULL).exit_code, 71);
    ck_assert_str_eq(read_path(path), "precious");
    unlink(path);

    daemon_start(&first);
    ck_assert_int_eq(stat(path, &file), 0);
    ck_assert_int_eq(file.st_mode & 07777, 0660);
    assert_contains(daemon_run(&second, NULL).err, "another process listens on");
    ck_assert_int_eq(integer_at(daemon_ask(&first, WORDS("status")), "pid"), first.process.pid);

    daemon_signal(&first, SIGKILL);
    daemon_wait(&first);
    ck_assert_int_eq(daemon_ctl(&first, WORDS("status")).exit_code, 3);
    daemon_start(&second);
    ck_assert_int_eq(daemon_stop(&second), 0);
}
END_TEST

/* The kernel notes the effective ids at the time of connecting. */
static json_t *status_as_stranger(const struct test_daemon *daemon, gid_t other_group)
{
    ck_assert(!setgroups(1, &other_group) && !setegid(STRANGER) && !seteuid(STRANGER));
    int fd = begin(daemon, STATUS_REQUEST);
    ck_assert(!seteuid(0) && !setegid(0));
    return next_message(fd);
}

START_TEST(credentials_are_checked_whatever_the_mode)
{
    SKIP_UNLESS(geteuid() == 0, "only root can be another user");
    const char *folder = scratch_folder();
    struct test_daemon daemon = {.settings = formatted("admin = { socket = \"%s/s\"; };", folder)};

    daemon_start(&daemon);
    ck_assert(!chmod(daemon.socket, 0666) && !chmod(folder, 0711) &&
              !chmod(formatted("%s/..", folder), 0711));
    ck_assert_str_eq(string_at(status_as_stranger(&daemon, STRANGER), "error.code"),
                     "PERMISSION_DENIED");
    ck_assert_str_eq(string_at(status_as_stranger(&daemon, getgid()), "result.state"), "serving");
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

START_TEST(one_daemon_is_found_and_several_are_not_guessed)
{
    struct test_daemon first = {.folder = scratch_folder()}, second = first;
    const char *const *shutdown = WORDS(built_program("tensorworkerctl"), "shutdown");
    const char *const *here = WORDS(formatted("XDG_RUNTIME_DIR=%s", first.folder));

    daemon_start(&first);
    daemon_start(&second);
    ck_assert_str_eq(first.socket, formatted("%s/tensorworker/ps-0.sock", first.folder));
    ck_assert_str_eq(second.socket, formatted("%s/tensorworker/ps-0.2.sock", first.folder));

    struct outcome outcome = process_run(shutdown, here);
    ck_assert_int_eq(outcome.exit_code, 2);
    assert_contains(outcome.err, first.socket);
    assert_contains(outcome.err, second.socket);

    daemon_signal(&first, SIGKILL);
    daemon_wait(&first);
    ck_assert_int_eq(process_run(shutdown, here).exit_code, 0);
    ck_assert_int_eq(daemon_wait(&second), 0);
}
END_TEST

START_TEST(a_folder_that_others_can_write_is_not_trusted)
{
    const char *runtime = scratch_folder(), *folder = formatted("%s/tensorworker", runtime);
    struct listener listener;

    setenv("XDG_RUNTIME_DIR", runtime, true);
    ck_assert(!mkdir(folder, 0700) && !chmod(folder, 0777));
    assert_error(listener_open_for_user(&listener, "ps-0"), STATUS_PERMISSION_DENIED, folder);
}
END_TEST

TEST_SUITE("admin socket", bad_requests_get_an_error, stalled_and_slow_clients_block_no_other,
           too_many_descriptors_are_refused_and_closed, a_stale_socket_is_replaced_and_nothing_else,
           credentials_are_checked_whatever_the_mode,
           one_daemon_is_found_and_several_are_not_guessed,
           a_folder_that_others_can_write_is_not_trusted)
