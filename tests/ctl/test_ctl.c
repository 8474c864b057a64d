/* tensorworkerctl and the metrics, on a daemon without traffic. */
#include <string.h>

#include "kernels/registry.h"
#include "support/daemon.h"

static struct outcome shell(const char *script, const char *argument)
{
    return process_run(WORDS("bash", "-c", script, "bash", argument), NULL);
}

START_TEST(status_and_stats_have_their_promised_keys)
{
    struct test_daemon daemon = {
        .settings = "server = { serving_threads = 2; queue_depth = { GetStatus = 3; }; };",
        .tf_config = "{\"cluster\": {\"ps\": [\"127.0.0.1:1\", \"127.0.0.1:0\"]},"
                     " \"task\": {\"type\": \"ps\", \"index\": 1}}"};

    daemon_start(&daemon);
    ck_assert_str_eq(string_at(daemon_ask(&daemon, WORDS("status")), "task"),
                     "/job:ps/replica:0/task:1");
    assert_contains(daemon_ctl(&daemon, WORDS("status")).out, "state            serving\n");

    json_t *stats = daemon_ask(&daemon, WORDS("stats"));
    for (const char *const *key = WORDS("entries", "bytes", "hits", "misses", "evictions"); *key;
         key++)
        ck_assert_int_eq(integer_at(stats, formatted("response_cache.%s", *key)), 0);
    ck_assert_str_eq(string_at(stats, "methods.0.method"), "GetStatus");

    json_t *peers = daemon_ask(&daemon, WORDS("peers"));
    ck_assert_uint_eq(json_array_size(value_at(peers, "peers")), 1);
    ck_assert_str_eq(string_at(peers, "peers.0.task"), "/job:ps/replica:0/task:0");
    ck_assert_str_eq(daemon_ctl(&daemon, WORDS("waits")).out, "no waits\n");
    ck_assert_str_eq(daemon_ctl(&daemon, WORDS("variables", "--check")).out, "no variables\n");
    ck_assert_double_eq(json_number_value(value_at(daemon_ask(&daemon, WORDS("top", "1")),
                                                   "steps_begun_per_second")),
                        0);
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

START_TEST(ops_lists_the_registry)
{
    struct test_daemon daemon = {0};
    size_t count = 0;

    for (const struct kernel_family *const *family = kernel_families; *family; family++)
        count += (*family)->count;
    daemon_start(&daemon);
    ck_assert_uint_eq(json_array_size(value_at(daemon_ask(&daemon, WORDS("ops")), "ops")), count);
    assert_contains(daemon_ctl(&daemon, WORDS("ops")).out, " VarHandleOp");
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

START_TEST(the_log_level_changes_until_a_reload)
{
    struct test_daemon daemon = {0};

    daemon_start(&daemon);
    daemon_ask(&daemon, WORDS("log-level", "debug"));
    daemon_ask(&daemon, WORDS("reload"));
    ck_assert_str_eq(string_at(daemon_ask(&daemon, WORDS("log-level")), "level"), "info");
    assert_contains(daemon_log(&daemon), "debug: admin command: reload");
    ck_assert_ptr_null(strstr(daemon_log(&daemon), "admin command: log-level"));
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

START_TEST(mistakes_are_found_without_a_daemon)
{
    struct test_daemon absent = {.socket = formatted("%s/none", scratch_folder())};
    const char *const *mistakes[] = {WORDS("--json"),        WORDS("stauts"),
                                     WORDS("status", "now"), WORDS("variables", "--all"),
                                     WORDS("snapshot"),      WORDS("log-level", "loud"),
                                     WORDS("--jsno", "ops"), WORDS("status", "--socket")};

    for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++)
        ck_assert_int_eq(daemon_ctl(&absent, mistakes[i]).exit_code, 2);
    assert_contains(daemon_ctl(&absent, WORDS("varaibles")).err, "did you mean variables?");
    assert_contains(daemon_ctl(&absent, WORDS("--help")).out, "  variables [--check]  ");
    ck_assert_int_eq(daemon_ctl(&absent, WORDS("status")).exit_code, 3);
}
END_TEST

START_TEST(it_does_not_link_grpc)
{
    const char *libraries = process_run(WORDS("ldd", built_program("tensorworkerctl")), NULL).out;

    assert_contains(libraries, "libjansson");
    ck_assert_ptr_null(strstr(libraries, "libgrpc"));
}
END_TEST

static const char *completions(const char *line)
{
    return shell(
               formatted("PATH=$1:$PATH; . completion/tensorworkerctl.bash; COMP_WORDS=(%s);"
                         "COMP_CWORD=$((${#COMP_WORDS[@]} - 1));"
                         "\"_$COMP_WORDS\" $COMP_WORDS \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\";"
                         "echo \"${COMPREPLY[*]}\"",
                         line),
               built_program(""))
        .out;
}

START_TEST(bash_completes_from_the_table)
{
    ck_assert_str_eq(completions("tensorworkerctl sta"), "status stats\n");
    ck_assert_str_eq(completions("tensorworkerctl --socket x variables --c"), "--check\n");
    ck_assert_str_eq(completions("tensorworkerctl log-level w"), "warning\n");
    ck_assert_str_eq(completions("tensorworkerctl --socket s"), "\n");
    ck_assert_str_eq(completions("tensorworkerd --p"), "--print-config\n");
}
END_TEST

static const char *fetch(const char *address, const char *request)
{
    return shell(
               formatted("exec 3<>/dev/tcp/${1/://}; printf '%s HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3",
                         request),
               address)
        .out;
}

START_TEST(metrics_are_served_over_http_only_if_asked)
{
    struct test_daemon daemon = {0};

    daemon_start(&daemon);
    ck_assert(json_is_null(value_at(daemon_ask(&daemon, WORDS("status")), "metrics_address")));
    ck_assert_int_eq(daemon_stop(&daemon), 0);

    daemon.settings = "admin = { metrics_listen = \"127.0.0.1:0\"; };";
    daemon_start(&daemon);
    const char *address = string_at(daemon_ask(&daemon, WORDS("status")), "metrics_address");
    daemon_ask(&daemon, WORDS("drain"));
    assert_contains(fetch(address, "GET /metrics"), "\ntensorworker_state{state=\"drained\"} 1\n");
    assert_contains(fetch(address, "GET /"), " 404 ");
    assert_contains(fetch(address, "POST /metrics"), " 405 ");
    ck_assert_int_eq(daemon_stop(&daemon), 0);
}
END_TEST

TEST_SUITE("ctl", status_and_stats_have_their_promised_keys, ops_lists_the_registry,
           the_log_level_changes_until_a_reload, mistakes_are_found_without_a_daemon,
           it_does_not_link_grpc, bash_completes_from_the_table,
           metrics_are_served_over_http_only_if_asked)
