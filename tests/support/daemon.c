#include "support/daemon.h"

#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/hash.h"

#define MAX_WORDS 32
#define LOG_TAIL 1500

static char scratch_root[] = "/tmp/tensorworker-test.XXXXXX";

static int remove_entry(const char *path, UNUSED const struct stat *file, UNUSED int type,
                        UNUSED struct FTW *position)
{
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void)
{
    static int count;

    if (!count++) {
        ck_assert_ptr_nonnull(mkdtemp(scratch_root));
        atexit(remove_scratch);
    }
    const char *folder = formatted("%s/%d", scratch_root, count);
    ck_assert_int_eq(mkdir(folder, 0700), 0);
    return folder;
}

void write_path(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    ck_assert_msg(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

static void join_words(const char **joined, const char *const *first, const char *const *second)
{
    size_t count = 0;

    for (; *first; first++)
        joined[count++] = *first;
    for (; second && *second; second++) {
        ck_assert_uint_lt(count, MAX_WORDS - 1);
        joined[count++] = *second;
    }
    joined[count] = NULL;
}

static void spawn(struct test_daemon *daemon, const char *notify, const char *const *options)
{
    static const char *const alone = "{\"cluster\": {\"ps\": [\"127.0.0.1:0\"]}}";
    const char *words[MAX_WORDS], *environment[MAX_WORDS];

    if (!daemon->folder)
        daemon->folder = scratch_folder();
    daemon->config_path = formatted("%s/tensorworker.conf", daemon->folder);
    write_path(daemon->config_path, daemon->settings ? daemon->settings : "");

    join_words(words,
               WORDS("env", "--chdir", daemon->folder, built_program("tensorworkerd"), "--config",
                     daemon->config_path),
               options);
    join_words(environment,
               WORDS(formatted("TF_CONFIG=%s", daemon->tf_config ? daemon->tf_config : alone),
                     formatted("XDG_RUNTIME_DIR=%s", daemon->folder),
                     formatted("TMPDIR=%s", daemon->folder), notify),
               daemon->environment);
    daemon->process = process_start(words, environment);
}

struct outcome daemon_run(struct test_daemon *daemon, const char *const *options)
{
    spawn(daemon, "NOTIFY_SOCKET", options);
    return process_finish(&daemon->process);
}

static const char *log_tail(const struct test_daemon *daemon)
{
    const char *log = daemon_log(daemon);

    return log + (strlen(log) > LOG_TAIL ? strlen(log) - LOG_TAIL : 0);
}

const char *daemon_await_notice(struct test_daemon *daemon, const char *words)
{
    int exited = (int)syscall(SYS_pidfd_open, daemon->process.pid, 0);
    struct pollfd events[] = {{daemon->notices, POLLIN}, {exited, POLLIN}};
    char notice[4096] = "";

    while (!strstr(notice, words)) {
        ck_assert_int_gt(poll(events, ARRAY_SIZE(events), -1), 0);
        ck_assert_msg(events[0].revents, "the daemon exited before %s: %s", words,
                      log_tail(daemon));

        ssize_t size = recv(daemon->notices, notice, sizeof notice - 1, 0);
        notice[MAX(size, 0)] = '\0';
    }
    close(exited);
    return formatted("%s", notice);
}

/* Returns the variable that points the daemon to it. */
static const char *open_notices(struct test_daemon *daemon)
{
    const char *name = formatted("tensorworker-test.%d.%ju", getpid(), (uintmax_t)random_id());
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    memcpy(address.sun_path + 1, name, strlen(name));
    daemon->notices = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(daemon->notices, (struct sockaddr *)&address,
                          offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name)),
                     0);
    return formatted("NOTIFY_SOCKET=@%s", name);
}

static const char *logged_socket(const struct test_daemon *daemon)
{
    static const char *const before = "the admin socket is ";
    const char *found = strstr(daemon_log(daemon), before);

    ck_assert_msg(found, "set `socket` if the log does not name it: %s", log_tail(daemon));
    found += strlen(before);
    return formatted("%.*s", (int)strcspn(found, "\n"), found);
}

void daemon_start(struct test_daemon *daemon)
{
    spawn(daemon, open_notices(daemon), NULL);
    daemon_await_notice(daemon, "READY=1");
    /* The daemon would block on a queue of notices that nobody reads. */
    if (!daemon->follows_notices)
        close(daemon->notices);
    if (!daemon->socket)
        daemon->socket = logged_socket(daemon);
    daemon->address = string_at(daemon_ask(daemon, WORDS("status")), "address");
}

void daemon_signal(const struct test_daemon *daemon, int signal)
{
    ck_assert_int_gt(daemon->process.pid, 0);
    ck_assert_int_eq(kill(daemon->process.pid, signal), 0);
}

int daemon_wait(struct test_daemon *daemon)
{
    int exit_code = process_wait(&daemon->process);
    const char *log = daemon_log(daemon);

    if (daemon->follows_notices)
        close(daemon->notices);
    if (strstr(log, "Sanitizer") || strstr(log, "runtime error:") ||
        (exit_code > 128 && exit_code != 128 + SIGKILL)) {
        fputs(log, stderr);
        ck_abort_msg("the daemon crashed, with exit code %d", exit_code);
    }
    return exit_code;
}

int daemon_stop(struct test_daemon *daemon)
{
    daemon_signal(daemon, SIGTERM);
    return daemon_wait(daemon);
}

const char *daemon_log(const struct test_daemon *daemon)
{
    return read_descriptor(daemon->process.err);
}

struct process daemon_start_ctl(const struct test_daemon *daemon, const char *const *words)
{
    const char *all[MAX_WORDS];

    join_words(all, WORDS(built_program("tensorworkerctl"), "--socket", daemon->socket), words);
    return process_start(all, NULL);
}

struct outcome daemon_ctl(const struct test_daemon *daemon, const char *const *words)
{
    struct process ctl = daemon_start_ctl(daemon, words);

    return process_finish(&ctl);
}

json_t *parse_json(const char *text)
{
    static json_t *kept;
    json_t *value = json_loads(text, 0, NULL);

    ck_assert_msg(value, "not JSON: %.1500s", text);
    if (!kept)
        kept = json_array();
    json_array_append_new(kept, value);
    return value;
}

json_t *daemon_ask(const struct test_daemon *daemon, const char *const *words)
{
    const char *all[MAX_WORDS];

    join_words(all, WORDS("--json"), words);
    struct outcome outcome = daemon_ctl(daemon, all);
    ck_assert_msg(outcome.exit_code == 0, "%s exited with %d: %.1500s", words[0], outcome.exit_code,
                  outcome.err);
    return parse_json(outcome.out);
}

json_t *value_at(json_t *root, const char *path)
{
    for (struct span rest = span_of(path); rest.size;) {
        struct span key = span_take_until(&rest, '.');
        uint64_t index;

        root = json_is_array(root) && span_to_unsigned(key, 10, &index)
                   ? json_array_get(root, index)
                   : json_object_getn(root, key.data, key.size);
        ck_assert_msg(root, "there is no %s", path);
    }
    return root;
}

const char *string_at(json_t *root, const char *path)
{
    ck_assert_msg(json_is_string(value_at(root, path)), "%s is not a string", path);
    return json_string_value(value_at(root, path));
}

int64_t integer_at(json_t *root, const char *path)
{
    ck_assert_msg(json_is_integer(value_at(root, path)), "%s is not an integer", path);
    return json_integer_value(value_at(root, path));
}
