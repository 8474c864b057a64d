/* The configuration file and TF_CONFIG. */
#include "daemon/config/config.h"

#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/fuzz.h"

static struct status *load(struct span file, const char *tf_config, struct config **config)
{
    int fd = memfd_create("config", MFD_CLOEXEC);

    REQUIRE(fd >= 0 && pwrite(fd, file.data, file.size, 0) == (ssize_t)file.size);
    struct status *status = config_load(&(struct config_input){"fuzz.conf", fd, tf_config}, config);
    close(fd);
    return status;
}

/* Whatever is accepted is printed as a file that reads back the same. */
static bool check(struct span file, const char *tf_config)
{
    struct config *config, *again;
    struct buffer printed = {0};

    if (!succeeded(load(file, tf_config, &config)))
        return false;
    config_print(config, &printed);
    MUST(load(buffer_span(&printed), NULL, &again));
    REQUIRE(json_equal(config->values, again->values));
    buffer_done(&printed);
    object_unref(again);
    object_unref(config);
    return true;
}

static bool has(struct span input, const char *words)
{
    return memmem(input.data, input.size, words, strlen(words));
}

static bool run_file(struct span input)
{
    /* Only the scratch folder's files may be included. */
    if (has(input, "@include") && (has(input, "/") || has(input, "\\")))
        return false;
    write_whole_file("more", span_of("drain = { timeout = \"5s\"; };"));
    return check(input, NULL);
}

static bool example_file(size_t index, struct buffer *input)
{
    static const char *const files[] = {
        "cluster = { job = \"ps\"; task = 1; jobs = { ps = [ \"a:1\", \"[::1]:2\" ];\n"
        "  worker = { task3 = \"c:3\"; }; }; };",
        "server = { listen = \"127.0.0.1:0\"; allow = [ \"10.0.0.0/8\" ]; memory_limit = \"48G\";\n"
        "  serving_threads = 8; queue_depth = { RecvTensor = 1000; }; }; /* a */ # b",
        "response_cache = { enabled = true; max_size = \"1G\"; };\n"
        "storage = { roots = [ \"/a\", \"/b c\" ]; }; drain = { exit_when_idle = \"10m\"; };",
        "storage = { roots = [ \"s3://a/b\", \"hdfs://c/d\" ]; s3_endpoint = \"http://e:1\";\n"
        "  mounts = ( { url = \"hdfs://c\"; path = \"/f\"; } ); };",
        UTF8_BYTE_ORDER_MARK "@include \"more\"\n",
    };

    return example_among(files, ARRAY_SIZE(files), index, input);
}

const struct fuzz_target config_target = {"config", run_file, example_file, .quick_runs = 100};

static bool run_tf_config(struct span input)
{
    struct buffer text = {0};

    buffer_append(&text, input.data, input.size);
    bool accepted = check(span_of(""), buffer_string(&text));
    buffer_done(&text);
    return accepted;
}

static bool example_tf_config(size_t index, struct buffer *input)
{
    static const char *const values[] = {
        "{\"cluster\": {\"ps\": [\"a:1\", \"b:2\"], \"master\": [\"c:3\"], \"none\": []},"
        " \"task\": {\"type\": \"ps\", \"index\": 1}, \"environment\": \"cloud\"}",
        "{\"cluster\": {\"ps\": {\"0\": \"a:1\", \"7\": \"b:2\"}},"
        " \"task\": {\"type\": \"ps\", \"index\": \"7\"}}",
        "{\"sparseCluster\": {\"ps\": [\"a:1\"], \"worker\": {\"2\": \"w:1\"}},"
        " \"task\": {\"type\": \"worker\", \"index\": 2}}",
    };

    return example_among(values, ARRAY_SIZE(values), index, input);
}

const struct fuzz_target tf_config_target = {"tf_config", run_tf_config, example_tf_config,
                                             .quick_runs = 100};
