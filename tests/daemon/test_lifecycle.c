/* Starting, reloading and stopping, without traffic. */
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/daemon.h"

static const char *state_of(const struct test_daemon *daemon)
{
    return string_at(daemon_ask(daemon, WORDS("status")), "state");
}

static const char *setting_of(const struct test_daemon *daemon, const char *name)
{
    json_t *settings = value_at(daemon_ask(daemon, WORDS("config")), "settings");

    return json_string_value(json_object_get(settings, name));
}

static const char *listening_on(const char *address)
{
    return formatted("server = { listen = \"%s\"; };", address);
}

START_TEST(each_way_to_stop_is_clean_and_frees_the_port)
{
    struct test_daemon daemon = {0};

    daemon_start(&daemon);
    daemon.settings = listening_on(daemon.address);
    ck_assert_int_eq(daemon_stop(&daemon), 0);

    daemon_start(&daemon);
    daemon_signal(&daemon, SIGINT);
    ck_assert_int_eq(daemon_wait(&daemon), 0);

    daemon_start(&daemon);
    ck_assert_ptr_eq(value_at(daemon_ask(&daemon, WORDS("shutdown")), "finished_in_time"),
                     json_true());
    ck_assert_int_eq(access(daemon.socket, F_OK), -1);
    ck_assert_int_eq(daemon_wait(&daemon), 0);
    ck_assert_int_eq(daemon_ctl(&daemon, WORDS("status")).exit_code, 3);
}
END_TEST

START_TEST(a_drain_leaves_it_up_until_it_resumes)
{
    struct test_daemon daemon = {0};

    daemon_start(&daemon);
    ck_assert_str_eq(string_at(daemon_ask(&daemon, WORDS("resume")), "state"), "serving");
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(integer_at(daemon_ask(&daemon, WORDS("drain")), "steps_cut"), 0);
    ck_assert_str_eq(state_of(&daemon), "drained");
    daemon_ask(&daemon, WORDS("resume"));
    ck_assert_str_eq(state_of(&daemon), "serving");
    daemon_ask(&daemon, WORDS("drain"));
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

START_TEST(a_port_serves_one_daemon)
{
    struct test_daemon first = {.settings = listening_on("localhost:0")}, second = {0};

    daemon_start(&first);
    ck_assert_str_ne(first.address, "localhost:0");
    second.settings = listening_on(first.address);

    struct outcome outcome = daemon_run(&second, NULL);
    ck_assert_int_eq(outcome.exit_code, 71);
    assert_contains(outcome.err, first.address);
    ck_assert_int_eq(daemon_stop(&first), 0);
}
END_TEST

START_TEST(it_listens_on_ipv6)
{
    struct test_daemon daemon = {.settings = listening_on("[::1]:0")};

    SKIP_UNLESS(!process_run(WORDS("grep", "-qw", "lo", "/proc/net/if_inet6"), NULL).exit_code,
                "there is no IPv6 loopback");
    daemon_start(&daemon);
    const char *connect = formatted(": </dev/tcp/::1/%s", strrchr(daemon.address, ':') + 1);
    ck_assert_int_eq(process_run(WORDS("bash", "-c", connect), NULL).exit_code, 0);
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

START_TEST(checking_binds_nothing_and_errors_exit_78)
{
    struct test_daemon running = {0}, other = {0};

    daemon_start(&running);
    other.settings = listening_on(running.address);
    struct outcome outcome = daemon_run(&other, WORDS("--check"));
    ck_assert_int_eq(outcome.exit_code, 0);
    ck_assert_str_eq(formatted("%s%s", outcome.out, outcome.err), "");
    assert_contains(daemon_run(&other, WORDS("--print-config")).out, running.address);
    ck_assert_int_eq(daemon_stop(&running), 0);

    other.settings = formatted("\n%s", listening_on("localhost:70000"));
    outcome = daemon_run(&other, NULL);
    ck_assert_int_eq(outcome.exit_code, 78);
    assert_contains(outcome.err, formatted("%s:2: server.listen: ", other.config_path));
    ck_assert_int_eq(daemon_run(&other, WORDS("--config", other.folder)).exit_code, 78);
    ck_assert_int_eq(daemon_run(&other, WORDS("--config", "missing")).exit_code, 78);
    ck_assert_int_eq(daemon_run(&other, WORDS("--chek")).exit_code, 2);
}
END_TEST

START_TEST(a_reload_applies_what_is_live_or_nothing)
{
    struct test_daemon daemon = {.settings = "server = { serving_threads = 1; };"};

    daemon_start(&daemon);
    write_path(daemon.config_path, "server = { serving_threads = 2; memory_limit = \"64M\"; };");
    json_t *result = daemon_ask(&daemon, WORDS("reload"));
    ck_assert_str_eq(string_at(result, "changes.1.setting"), "server.serving_threads");
    ck_assert(json_is_true(value_at(result, "changes.1.needs_restart")));
    assert_contains(daemon_log(&daemon), "a restart is needed to change: server.serving_threads\n");

    write_path(daemon.config_path, "server = { memory_limit = \"32M\"; };\nlog = { level = 9; };");
    struct outcome outcome = daemon_ctl(&daemon, WORDS("reload"));
    ck_assert_int_eq(outcome.exit_code, 1);
    assert_contains(outcome.err, "tensorworker.conf:2: log.level");

    ck_assert_int_eq(unlink(daemon.config_path) | mkfifo(daemon.config_path, 0600), 0);
    assert_contains(daemon_ctl(&daemon, WORDS("reload")).err, "only a regular file");

    json_t *status = daemon_ask(&daemon, WORDS("status"));
    ck_assert_int_eq(integer_at(status, "memory_limit_bytes"), 64 * MIB);
    ck_assert_int_eq(integer_at(status, "serving_threads"), 1);
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

START_TEST(a_preview_changes_nothing)
{
    struct test_daemon daemon = {0};
    const char *draft = formatted("%s/draft", scratch_folder());

    daemon_start(&daemon);
    write_path(draft, "drain = { timeout = 120; };");
    ck_assert_str_eq(string_at(daemon_ask(&daemon, WORDS("preview", draft)), "changes.0.to"), "2m");
    ck_assert_str_eq(setting_of(&daemon, "drain.timeout"), "30s");
    assert_contains(daemon_ctl(&daemon, WORDS("preview", "/dev/zero")).err, "only a regular file");
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

START_TEST(the_service_manager_is_kept_informed)
{
    struct test_daemon daemon = {.follows_notices = true,
                                 .environment = WORDS("WATCHDOG_USEC=1000000")};

    daemon_start(&daemon);
    daemon_await_notice(&daemon, "WATCHDOG=1");

    write_path(daemon.config_path, "drain = { timeout = \"1h\"; };");
    daemon_signal(&daemon, SIGHUP);
    daemon_await_notice(&daemon, "RELOADING=1");
    daemon_await_notice(&daemon, "READY=1");
    ck_assert_str_eq(setting_of(&daemon, "drain.timeout"), "1h");

    daemon_signal(&daemon, SIGTERM);
    daemon_await_notice(&daemon, "STOPPING=1");
    daemon_await_notice(
        &daemon, formatted("STATUS=/job:ps/replica:0/task:0 draining on %s", daemon.address));
    const char *extension = strchr(daemon_await_notice(&daemon, "EXTEND_TIMEOUT_USEC="), '=') + 1;
    ck_assert_int_gt(json_integer_value(value_at(parse_json(formatted("[%s]", extension)), "0")),
                     3600 * INT64_C(1000000));
    ck_assert_int_eq(daemon_wait(&daemon), 0);
}
END_TEST

START_TEST(a_snapshot_that_fails_is_not_a_clean_exit)
{
    struct test_daemon daemon = {.settings = "drain = { snapshot = \"in/last\"; };"};

    daemon_start(&daemon);
    const char *parent = formatted("%s/in", daemon.folder);
    rmdir(parent);
    write_path(parent, "a file in the folder's place");
    struct outcome outcome = daemon_ctl(&daemon, WORDS("shutdown"));
    ck_assert_int_eq(outcome.exit_code, 1);
    assert_contains(outcome.err, "drain.snapshot: ");
    ck_assert_int_eq(daemon_wait(&daemon), 74);
}
END_TEST

TEST_SUITE("lifecycle", each_way_to_stop_is_clean_and_frees_the_port,
           a_drain_leaves_it_up_until_it_resumes, a_port_serves_one_daemon, it_listens_on_ipv6,
           checking_binds_nothing_and_errors_exit_78, a_reload_applies_what_is_live_or_nothing,
           a_preview_changes_nothing, the_service_manager_is_kept_informed,
           a_snapshot_that_fails_is_not_a_clean_exit)
