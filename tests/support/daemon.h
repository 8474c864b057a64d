/* The real tensorworkerd and tensorworkerctl, for tests. A failure here fails the test.
 *
 *     struct test_daemon daemon = {.settings = "drain = { timeout = \"2s\"; };"};
 *     daemon_start(&daemon);
 *     ... call daemon.address ...
 *     ck_assert_str_eq(string_at(daemon_ask(&daemon, WORDS("status")), "state"), "serving");
 *     ck_assert_int_eq(daemon_stop(&daemon), 0);
 */
#pragma once

#include <jansson.h>

#include "support/process.h"

struct test_daemon {
    /* Set by the test; all are optional. */
    const char *settings;  /* the configuration file */
    const char *tf_config; /* by default /job:ps/task:0, alone, on a free port of 127.0.0.1 */
    const char *const *environment; /* as for process_start */
    const char *folder;   /* its working, temporary and runtime folder; by default a new one */
    bool follows_notices; /* the test goes on to read them with daemon_await_notice */

    const char *config_path, *socket, *address;
    struct process process;
    int notices;
};

/* A new folder that is removed when the test ends well. */
const char *scratch_folder(void);
void write_path(const char *path, const char *text);

/* Returns when the daemon is ready. It may be started again once it has exited. */
void daemon_start(struct test_daemon *daemon);

/* For a daemon that is expected not to start: runs it to its end, with further `options`. */
struct outcome daemon_run(struct test_daemon *daemon, const char *const *options);

/* Returns the next message to the service manager that contains `words`. */
const char *daemon_await_notice(struct test_daemon *daemon, const char *words);

void daemon_signal(const struct test_daemon *daemon, int signal);

/* These return the exit code; daemon_stop sends SIGTERM first. A crash or a sanitizer's report
 * fails the test and shows the log. */
int daemon_wait(struct test_daemon *daemon);
int daemon_stop(struct test_daemon *daemon);

/* What it has logged, even after it has exited. */
const char *daemon_log(const struct test_daemon *daemon);

/* tensorworkerctl on this daemon's socket: in the background, or to its end. */
struct process daemon_start_ctl(const struct test_daemon *daemon, const char *const *words);
struct outcome daemon_ctl(const struct test_daemon *daemon, const char *const *words);

/* Runs a command with --json. It must succeed. The result stays valid until the test ends. */
json_t *daemon_ask(const struct test_daemon *daemon, const char *const *words);
json_t *parse_json(const char *text);

/* `path` is keys and array indices with dots between, and what it names must exist. */
json_t *value_at(json_t *root, const char *path);
const char *string_at(json_t *root, const char *path);
int64_t integer_at(json_t *root, const char *path);
