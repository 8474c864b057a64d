#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "daemon/config/settings.h"
#include "support/daemon.h"

/* In these tests ' stands for ". */
static const char *requoted(const char *text)
{
    char *copy = (char *)formatted("%s", text);

    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    return copy;
}

static void enter_scratch(void)
{
    static bool entered;

    ck_assert(entered || chdir(scratch_folder()) == 0);
    entered = true;
}

static struct status *load_exactly(const char *text, const char *tf_config, struct config **config)
{
    enter_scratch();
    write_path("t.conf", text);
    int fd = open("t.conf", O_RDONLY);
    struct status *status = config_load(&(struct config_input){"./t.conf", fd, tf_config}, config);
    close(fd);
    return status;
}

static struct config *load(const char *text, const char *tf_config)
{
    struct config *config = NULL;

    assert_ok(load_exactly(requoted(text), tf_config ? requoted(tf_config) : NULL, &config));
    return config;
}

/* Consumes `config`. */
static const char *printed(struct config *config)
{
    struct buffer text = {0};

    config_print(config, &text);
    const char *kept = formatted("%s", buffer_string(&text));
    buffer_done(&text);
    object_unref(config);
    return kept;
}

#define assert_gives(text, tf_config, words)                                                       \
    assert_contains(printed(load(text, tf_config)), requoted(words))

#define assert_refused(text, words)                                                                \
    assert_error(load_exactly(requoted(text), NULL, &(struct config *){0}),                        \
                 STATUS_INVALID_ARGUMENT, requoted(words))

#define assert_tf_config_refused(text, words)                                                      \
    assert_error(load_exactly("", text, &(struct config *){0}), STATUS_INVALID_ARGUMENT, words)

static const char every_kind[] =
    "cluster = { job = 'worker'; task = 7; jobs = { worker = { task7 = 'c:7'; task10 = 'd:1'; };\n"
    "                                               ps = [ 'a:1', '[::1]:2' ]; }; };\n"
    "server = { allow = [ '10.0.0.0/8', '::1' ]; memory_limit = '1.5 GiB'; serving_threads = 3;\n"
    "           queue_depth = { RunGraph = 7; }; };  # a comment\n"
    "tables = ( { match = 'items*'; admit_after = 3; expire_after = '72h'; max_size = 20G; },\n"
    "           { width = 16; max_size = 0; }, );\n"
    "response_cache = { enabled = true; };\n"
    "storage = { roots = [ '/a \\'b\\' # \\\\ \\n caf\xc3\xa9' ]; };\n"
    "drain = { timeout = '1m 30s'; }; log = { level = 'DEBUG'; };\n";

START_TEST(settings_reach_their_fields)
{
    struct config *config = load(every_kind, NULL);
    const struct task_options *task = &config->task;

    ck_assert_str_eq(task->job, "worker");
    ck_assert_int_eq(task->index, 7);
    ck_assert_uint_eq(task->cluster_size, 4);
    ck_assert_int_eq(task->cluster[3].index, 10);
    ck_assert_str_eq(task->cluster[3].address, "d:1");
    ck_assert_str_eq(task->listen, "[::]:7");
    ck_assert_uint_eq(task->live.allow_count, 2);
    ck_assert_uint_eq(task->live.memory_limit, 1536 * MIB);
    ck_assert_uint_eq(task->serving_threads, 3);
    ck_assert(task->live.response_cache_enabled);
    ck_assert_str_eq(task->live.storage.roots[0], "/a \"b\" # \\ \n caf\xc3\xa9");
    ck_assert_uint_eq(task->live.table_rule_count, 2);
    ck_assert_str_eq(task->live.table_rules[0].match, "items*");
    ck_assert_uint_eq(task->live.table_rules[0].admit_after, 3);
    ck_assert_int_eq(task->live.table_rules[0].expire_after, MINUTE * 60 * 72);
    ck_assert_uint_eq(task->live.table_rules[0].max_size, 20 * GIB);
    ck_assert_str_eq(task->live.table_rules[1].match, "*");
    ck_assert_uint_eq(task->live.table_rules[1].width, 16);
    ck_assert_int_eq(config->drain_timeout, 90 * SECOND);
    ck_assert_int_eq(config->log_level, LOG_LEVEL_DEBUG);
    ck_assert_ptr_null(config->drain_snapshot);

    const char *text = printed(config);
    assert_contains(text, " RunGraph = 7;");
    assert_contains(text, " RecvTensor = 8;");
}
END_TEST

START_TEST(what_is_printed_reads_back_the_same)
{
    const char *defaults = printed(load("", NULL)), *full = printed(load(every_kind, NULL));

    ck_assert_str_eq(printed(load(defaults, NULL)), defaults);
    ck_assert_str_eq(printed(load(full, NULL)), full);
    assert_contains(defaults, "listen = \"127.0.0.1:2222\";");
    assert_contains(full, "memory_limit = \"1536M\";");
}
END_TEST

START_TEST(files_read_the_same_however_they_were_saved)
{
    static const char *const variants[] = {
        "\ufeff# c\ndrain = { timeout = '7s'; };\n",
        "# c\r\ndrain = {\r\n timeout = '7s';\r\n};\r\n",
        "# c\rdrain = {\r timeout = '7s';\r};\r",
        "drain = { timeout = '7s'; }; # no newline",
        "drain\u00a0= { timeout = '7s'; };",
        "/* caf\xe9 */ drain : { timeout : 7s } // no newline",
    };

    for (size_t i = 0; i < ARRAY_SIZE(variants); i++)
        assert_gives(variants[i], NULL, "timeout = '7s';");
    assert_gives("storage = { roots = [ '/a', '/b', ]; };", NULL, "roots = [ '/a', '/b' ];");
    assert_gives("tables = { width = 8; };", NULL, "tables = ( {\n    width = 8;\n} );");
    assert_gives("tables = [ { width = 8; } ];", NULL, "tables = ( {\n    width = 8;\n} );");
    assert_gives("storage = { roots = '/a'; };", NULL, "roots = [ '/a' ];");
}
END_TEST

START_TEST(no_number_is_misread)
{
    assert_gives("server = { memory_limit = 5368709120; };", NULL, "memory_limit = '5G';");
    assert_gives("server = { memory_limit = 5368709120L; };", NULL, "memory_limit = '5G';");
    assert_refused("server = { serving_threads = 4294967297; };", "above the most, 1024");
    assert_refused("cluster = { task = 0660; };",
                   "cluster.task: expected a whole number, not '0660'");
    assert_refused("server = { memory_limit = 48; };", "48B is below the least, 1M");
    assert_refused("server = { serving_threads = 1 6; };", "missing before 6");
    assert_refused("server = { allow = [ '10.0.0.1' '0' ]; };", "missing before 0");
}
END_TEST

START_TEST(errors_give_file_line_and_cause)
{
    assert_refused(
        "\r\n/*\n*/ server = {\n memroy_limit = '1G'; };",
        "./t.conf:4: unknown setting server.memroy_limit; did you mean server.memory_limit?");
    assert_refused("sever = {};", "t.conf:1: unknown group sever; did you mean server?");
    assert_refused("table = ( {} );", "did you mean tables?");
    assert_refused(
        "\ntables = ( {}, { maxsize = 1G; } );",
        "t.conf:2: tables: rule 2: maxsize: a rule has no such setting; did you mean max_size?");
    assert_refused("tables = ( { max_size = 20; } );", "max_size: 20B is below the least, 4K");
    assert_refused("tables = ( 'items*' );", "rule 1: expected a group such as");
    assert_refused("listen = 'a:1';", "did you mean server.listen?");
    assert_refused("server = { timeout = 1; };", "did you mean drain.timeout?");
    assert_refused("server = { queue_depth = { recvtensor = 1; }; };", "did you mean RecvTensor?");
    assert_refused("server = { queue_depth = { RunGraph = 0; }; };",
                   "RunGraph: 0 is below the least");
    assert_refused("\nserver.listen = 'a:1';", "t.conf:2: write server.listen as server = {");
    assert_refused("log = { level = debug; };", "text goes in double quotes");
    assert_refused("log = { level = 'loud'; };", "log.level: expected one of: 'error'");
    assert_refused("log = {\n level = 'info; };\n", "t.conf:2: the string has no closing quote");
    assert_refused("log = {};\n/* drain = {};", "t.conf:2: the comment has no end");
    assert_refused("log = {};\nlog = {};", "t.conf:2: duplicate setting name");
    assert_refused("log = {\n", "syntax error");
    assert_refused("log = {}; };", "} closes nothing");
    assert_refused("drain = { timeout = 1,5s; };", "the value 5s does not follow a name");
    assert_refused("a = (((((((((((((((((", "nested more than");
    assert_refused("storage = { roots = [ '/caf\xe9' ]; };",
                   "storage.roots: the text is not UTF-8");
    assert_refused("storage = { roots = [ '~/x' ]; };", "expected a plain path");
    assert_refused("server = { allow = [ '10.0.0.0/33' ]; };", "t.conf:1: server.allow: ");
    assert_refused("cluster = { task = 1;\n jobs = { ps = [ 'a:1' ]; }; };",
                   "t.conf:2: cluster.jobs: there is no task 1");
    assert_refused("tls = { certificate = 't.conf'; };", "tls.certificate: it needs tls.key");
}
END_TEST

START_TEST(included_files_stand_in_place)
{
    enter_scratch();
    ck_assert_int_eq(mkdir("d", 0700), 0);
    write_path("d/one", "@include \"two\"");
    write_path("d/two", UTF8_BYTE_ORDER_MARK "\ntimeout = 5368709120us; # end");
    write_path("d/bad", "\n\ntimeout = 5x;\n");
    write_path("d/unquoted", "\ntimeout = x;\n");

    assert_gives("drain = {\n@include 'd/one'\n};", NULL, "timeout = '5368709120us';");
    assert_refused("drain = {\n@include 'd/bad'\n};", "./d/bad:3: drain.timeout");
    assert_refused("drain = {\n@include 'd/unquoted'\n};", "./d/unquoted:2: x is not a value");
    assert_refused("drain = {\n@include 'd/one'\n};\nx = {};", "./t.conf:4: unknown");
    assert_refused("\n@include 'd'\n", "./t.conf:2: cannot include ./d: it is not a file");
    assert_refused("@include 't.conf'\n", "does one include itself?");
}
END_TEST

START_TEST(addresses_are_checked)
{
    assert_gives("server = { listen = '[::1]:2222'; };", NULL, "listen = '[::1]:2222';");
    assert_gives("server = { listen = 'localhost:0'; };", NULL, "listen = 'localhost:0';");
    assert_refused("server = { listen = 'localhost:70000'; };", "from 0 to 65535");
    assert_refused("server = { listen = 'localhost'; };", "has no port");
    assert_refused("server = { listen = '[::1]'; };", "has no port");
    assert_refused("server = { listen = '::1:2222'; };", "in brackets");
    assert_refused("server = { listen = ':2222'; };", "the host of");
    assert_refused("cluster = { jobs = { ps = [ 'grpc://a:1' ]; }; };",
                   "job ps: 'grpc://a:1' is a URL");
}
END_TEST

START_TEST(roots_and_mounts_must_fit_together)
{
    assert_gives("storage = { roots = [ 's3://a/b', 'hdfs://c/d' ];"
                 "mounts = { url = 'hdfs://'; path = '/mnt'; }; };",
                 NULL, "roots = [ 's3://a/b', 'hdfs://c/d' ];");
    assert_refused("storage = { roots = [ 'hdfs://c/d' ]; };", "inside one of storage.mounts");
    assert_refused("storage = { roots = [ 's3://' ]; };", "the name of a bucket");
    assert_refused("storage = { roots = [ 'gs://a*' ]; };", "the name of a bucket");
    assert_refused("storage = { roots = [ 's3://a/b/..' ]; };", ". or ..");
    assert_refused("storage = { mounts = ( { url = 'hdfs://c'; } ); };", "mount 1: expected a url");
    assert_refused("storage = { mounts = ( { url = '/a'; path = '/b'; } ); };", "start of a URL");
    assert_refused("storage = { s3_endpoint = 'store:9000'; };", "starts with https://");
    assert_refused("storage = { s3_region = 'a.b/'; };", "not the name of a region");
    assert_refused("storage = { gs_profile = 'a'; gs_token_file = '/b'; };", "either");
    assert_refused("drain = { snapshot = 's3://a/b'; };", "plain path");
}
END_TEST

START_TEST(only_a_loopback_task_listens_on_loopback)
{
    assert_gives("", "{'cluster': {'ps': ['localhost:5']}}", "listen = 'localhost:5';");
    assert_gives("", "{'cluster': {'ps': ['127.0.1.1:5']}}", "listen = '127.0.1.1:5';");
    assert_gives("", "{'cluster': {'ps': ['[::1]:5']}}", "listen = '[::1]:5';");
    assert_gives("", "{'cluster': {'ps': ['ps-0.example:5']}}", "listen = '[::]:5';");
}
END_TEST

START_TEST(tf_config_is_taken_as_launchers_write_it)
{
    assert_gives(
        "", "{'cluster': {'ps': {'3': 'a:3', '1': 'a:1'}}, 'task': {'type': 'ps', 'index': 3}}",
        "task1 = 'a:1';\n            task3 = 'a:3';");
    assert_gives(
        "", "{'cluster': {'ps': {'1': 'a:1', '0': 'a:2'}}, 'task': {'type': 'ps', 'index': '0'}}",
        "ps = [ 'a:2', 'a:1' ];");
    assert_gives(
        "",
        "{'cluster': {'master': ['m:9'], 'ps': [], 'worker': null}, 'environment': 'cloud',"
        " 'task': {'type': 'master', 'index': 0, 'trial': '1'}}",
        "job = 'master';");
    assert_gives(
        "", "{'sparseCluster': {'worker': {}, 'ps': ['p2:8']}, 'task': {'type': 'ps', 'index': 2}}",
        "task2 = 'p2:8';");
    assert_gives("",
                 "{'cluster': {'ps': [':1', ' a:2 ', '::1:3', 'a:70000'], 'side-car': ['a:4']},"
                 " 'task': {'type': 'ps', 'index': 0}, 'x': [NaN, -Infinity, 1e999, '\\u0000',"
                 " 18446744073709551615, '\\ud800', 'NaN \\' NaN'], 'x': 1}",
                 "ps = [ '0.0.0.0:1', 'a:2', '[::1]:3', '0.0.0.0:0' ];\n    };");
    assert_gives("", "", "job = 'ps';");
    assert_gives("", " {}\n", "job = 'ps';");
    assert_gives("cluster = {};", "{'cluster': {'chief': ['a:1']}}", "job = 'chief';");
    assert_gives("cluster = { job = 'mine'; };", "not even JSON", "job = 'mine';");
}
END_TEST

START_TEST(a_bad_tf_config_names_the_field)
{
    static const char *const cases[][2] = {
        {"{'cluster': {'ps': ['a:1']}, 'task': {'type': 'evaluator', 'index': 0}}", "task.type: "},
        {"{'cluster': {'ps': ['a:1']}, 'task': {'type': 'ps', 'index': 1}}", "task.index: job ps"},
        {"{'cluster': {'ps': ['a:1']}, 'task': {'type': 'ps', 'index': 0.5}}", "task.index: "},
        {"{'cluster': {'ps': ['a:1', 'a:2']}, 'task': {'type': 'ps'}}", "task.index: "},
        {"{'cluster': {'ps': ['a:1'], 'worker': ['a:2']}}", "task.type: "},
        {"{'cluster': {'ps': ['a']}}", "cluster: job ps: "},
        {"{'cluster': {'ps': 'a:1'}}", "cluster: job ps: "},
        {"{'cluster': {'ps': {'1': 'a:1', '01': 'a:2'}}}",
         "cluster: job ps: task 1 is given twice"},
        {"{'cluster': {'a/b': ['a:1']}}", "cluster: \"a/b\" cannot name a job"},
        {"{'task': {'type': 'ps', 'index': 0}}", "cluster: "},
        {"[]", "expected an object"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_tf_config_refused(requoted(cases[i][0]), formatted("TF_CONFIG: %s", cases[i][1]));
    assert_tf_config_refused("{'cluster': {'ps': ['a:1']}}", "double quotes, not single");
}
END_TEST

START_TEST(default_folders_depend_on_who_started_us)
{
    enter_scratch();
    setenv("TMPDIR", "/var/tmp", true);
    setenv("STATE_DIRECTORY", "/state:/other", true);
    setenv("RUNTIME_DIRECTORY", "/runtime", true);
    setenv("SYSTEMD_EXEC_PID", "1", true);
    assert_gives("", NULL, formatted("roots = [ '%s', '/var/tmp' ];", getcwd((char[256]){0}, 256)));
    assert_gives("", NULL, "socket = '';");

    struct config *config;
    ck_assert_int_eq(chdir("/"), 0);
    assert_ok(config_load(&(struct config_input){0}, &config));
    assert_contains(printed(config), "roots = [ \"/var/tmp\" ];");

    setenv("SYSTEMD_EXEC_PID", formatted("%d", getpid()), true);
    assert_ok(config_load(&(struct config_input){0}, &config));
    ck_assert_str_eq(config->admin_socket, "/runtime/admin.sock");
    assert_contains(printed(config), "roots = [ \"/state\" ];");
}
END_TEST

START_TEST(merging_changes_only_what_is_live)
{
    struct config *running = load("server = { listen = 'a:1'; }; drain = { timeout = 60; };", NULL);
    struct config *wanted = load(
        "server = { listen = 'a:2'; memory_limit = '9M'; }; drain = { timeout = '1m'; };", NULL);
    json_t *changes = parse_json("[]");
    struct config *merged;

    assert_ok(config_merge(running, wanted, changes, &merged));
    object_unref(running);
    object_unref(wanted);
    ck_assert_str_eq(merged->task.listen, "a:1");
    ck_assert_uint_eq(merged->task.live.memory_limit, 9 * MIB);
    ck_assert_uint_eq(json_array_size(changes), 2);
    ck_assert(json_equal(value_at(changes, "0"),
                         parse_json(requoted("{'setting': 'server.listen', 'from': 'a:1', "
                                             "'to': 'a:2', 'needs_restart': true}"))));
    ck_assert(json_is_false(value_at(changes, "1.needs_restart")));
    object_unref(merged);
}
END_TEST

START_TEST(damaged_files_are_read_or_refused_with_a_line)
{
    unsigned short seed[3] = {4, 5, 6};
    size_t accepted = 0;

    for (int round = 0; round < 1000; round++) {
        char *text = (char *)requoted(every_kind);
        struct config *config;

        for (long edits = 1 + nrand48(seed) % 3; edits; edits--)
            text[nrand48(seed) % (sizeof every_kind - 1)] =
                "\"\\{}[]();=,#/*@0L.x \n\xff"[nrand48(seed) % 22];

        struct status *status = load_exactly(text, NULL, &config);
        if (status) {
            assert_error(status, STATUS_INVALID_ARGUMENT, "./t.conf:");
            continue;
        }
        const char *canonical = printed(config);
        assert_ok(load_exactly(canonical, NULL, &config));
        ck_assert_str_eq(printed(config), canonical);
        accepted++;
    }
    ck_assert_uint_gt(accepted, 0);
}
END_TEST

START_TEST(running_out_of_memory_is_an_error)
{
    for (long allocations = 0;; allocations++) {
        struct config *config = NULL;

        mem_fail_after(allocations);
        struct status *status = load_exactly(requoted(every_kind), NULL, &config);
        object_unref(config);
        if (mem_fail_after(-1)) {
            assert_ok(status);
            break;
        }
        assert_error(status, STATUS_RESOURCE_EXHAUSTED, "memory");
    }
}
END_TEST

TEST_SUITE("config", settings_reach_their_fields, what_is_printed_reads_back_the_same,
           files_read_the_same_however_they_were_saved, no_number_is_misread,
           errors_give_file_line_and_cause, included_files_stand_in_place, addresses_are_checked,
           roots_and_mounts_must_fit_together, only_a_loopback_task_listens_on_loopback,
           tf_config_is_taken_as_launchers_write_it, a_bad_tf_config_names_the_field,
           default_folders_depend_on_who_started_us, merging_changes_only_what_is_live,
           damaged_files_are_read_or_refused_with_a_line, running_out_of_memory_is_an_error)
