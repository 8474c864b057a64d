/* TF_CONFIG is taken wherever a stock server would start with it. Python's reader of JSON is more
 * lenient than ours, and TensorFlow does not look at an address before it dials it. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/log.h"
#include "daemon/config/cluster.h"
#include "daemon/config/host_port.h"

/* Dialling it fails at once. */
#define NOWHERE "0.0.0.0:0"

/* Replaces what only Python reads: NUL and halves of surrogate pairs, and numbers that are not
 * finite. No field of ours can hold them. */
static void make_standard(const char *text, struct buffer *standard)
{
    for (bool in_string = false; *text;) {
        size_t size = in_string && text[0] == '\\' && text[1] ? 2 : 1;
        char *end = NULL;
        uint64_t code;

        if (!in_string && !isspace((unsigned char)*text) && !isfinite(strtod(text, &end))) {
            buffer_printf(standard, "null");
            text = end;
        } else if (size == 2 && text[1] == 'u' &&
                   span_to_unsigned((struct span){text + 2, strnlen(text + 2, 4)}, 16, &code) &&
                   strnlen(text, 6) == 6 && (!code || (code >= 0xd800 && code < 0xe000))) {
            buffer_printf(standard, "?");
            text += 6;
        } else {
            size = end > text ? (size_t)(end - text) : size;
            in_string ^= *text == '"';
            buffer_append(standard, text, size);
            text += size;
        }
    }
    if (standard->data)
        utf8_repair(standard->data);
}

/* Rewrites an address that TensorFlow accepts as one that host_port_parse does. */
static void tidy_address(json_t *address, bool may_be_own)
{
    const char *text = json_string_value(address), *colon = text ? strrchr(text, ':') : NULL;
    struct buffer tidy = {0};
    uint64_t number;

    if (!text)
        return;

    struct span host = span_trim((struct span){text, colon ? (size_t)(colon - text) : 0});
    struct span port = span_trim(span_of(colon ? colon + 1 : text));
    if (!span_to_unsigned(port, 10, &number) || number > UINT32_MAX || strchr(text, '/'))
        return;

    bool is_bare = memchr(host.data, ':', host.size) && host.data[0] != '[';
    host = host.size ? host : span_of("0.0.0.0");
    buffer_printf(&tidy, is_bare ? "[%.*s]:%.*s" : "%.*s:%.*s", SPAN_ARGS(host), SPAN_ARGS(port));

    struct status *status = host_port_parse(buffer_string(&tidy), &(struct host_port){0});
    if (status && !may_be_own)
        log_warning("TF_CONFIG: %s, so that task cannot be reached", status->message);
    if (!status || !may_be_own)
        json_string_set(address, status ? NOWHERE : tidy.data);
    object_unref(status);
    buffer_done(&tidy);
}

/* Another job whose name no device can have is of no use to anyone, and is left out. */
static void tidy_jobs(json_t *jobs, json_t *task)
{
    const char *own = json_string_value(json_object_get(task, "type")), *name, *key;
    json_t *index = json_object_get(task, "index"), *job, *address;
    void *next;

    json_object_foreach_safe(jobs, next, name, job)
    {
        bool is_own = !own || string_equal(own, name);
        struct status *misnamed = is_own ? NULL : cluster_check_job_name(name);

        for (size_t i = 0; i < json_array_size(job); i++)
            tidy_address(json_array_get(job, i), is_own && (!json_is_number(index) ||
                                                            json_number_value(index) == (double)i));
        json_object_foreach (job, key, address)
            tidy_address(address, is_own);
        if (misnamed)
            json_object_del(jobs, name);
        object_unref(misnamed);
    }
}

/* As TensorFlow does, takes the only job if none is named. */
static struct status *read_own_job(json_t *task, json_t *jobs, const char **job)
{
    json_t *type = json_object_get(task, "type");

    *job = json_string_value(type);
    if (!type && json_object_size(jobs) == 1)
        *job = json_object_iter_key(json_object_iter(jobs));
    if (!*job)
        return invalid_argument("task.type: expected the name of this task's job");
    if (!json_object_get(jobs, *job))
        return invalid_argument("task.type: the cluster has no job \"%s\"", *job);
    return NULL;
}

static struct status *read_own_index(json_t *task, json_t *job, int64_t *index)
{
    json_t *given = json_object_get(task, "index");
    double number = json_is_number(given) ? json_number_value(given) : -1;

    if (json_is_string(given))
        *index = task_index_parse(json_string_value(given));
    else if (number >= 0 && number <= CLUSTER_MAX_TASK && number == (int32_t)number)
        *index = (int32_t)number;
    else
        *index = !given && json_array_size(job) == 1 ? 0 : -1;
    return *index < 0 ? invalid_argument("task.index: expected a whole number") : NULL;
}

static struct status *place_own_task(json_t *task, json_t *jobs, bool is_sparse, json_t **cluster)
{
    const char *job;
    int64_t index;

    TRY(read_own_job(task, jobs, &job));
    json_t *tasks = json_object_get(jobs, job);
    TRY(read_own_index(task, tasks, &index));

    /* Kubeflow's sparse form gives a parameter server a list of itself alone, whatever its index.
     */
    if (is_sparse && index > 0 && json_array_size(tasks) == 1) {
        tasks = json_pack("{sO}", task_key(index).string, json_array_get(tasks, 0));
        if (json_object_set_new(jobs, job, tasks) < 0)
            return status_no_memory();
    }
    if (!cluster_address(jobs, job, index))
        return invalid_argument("task.index: job %s has no task %" PRId64, job, index);
    *cluster = json_pack("{ss sI sO}", "cluster.job", job, "cluster.task", (json_int_t)index,
                         "cluster.jobs", jobs);
    return *cluster ? NULL : status_no_memory();
}

static struct status *read_tf_config(json_t *root, json_t **cluster)
{
    bool is_sparse = !json_object_get(root, "cluster") && json_object_get(root, "sparseCluster");
    const char *field = is_sparse ? "sparseCluster" : "cluster";
    json_t *given = json_object_get(root, field), *jobs = NULL;

    if (!json_is_object(root))
        return invalid_argument("expected an object with \"cluster\" and \"task\"");
    if (!json_object_size(root))
        return NULL;
    tidy_jobs(given, json_object_get(root, "task"));
    TRY(status_prefix(cluster_canonical_jobs(given, &jobs), "%s: ", field));

    struct status *status = place_own_task(json_object_get(root, "task"), jobs, is_sparse, cluster);
    json_decref(jobs);
    return status;
}

struct status *cluster_from_tf_config(const char *text, json_t **cluster)
{
    struct span rest = span_of(text);
    struct buffer standard = {0};
    json_error_t error;

    *cluster = NULL;
    span_take_prefix(&rest, UTF8_BYTE_ORDER_MARK);
    if (strspn(rest.data, " \t\r\n") == rest.size)
        return NULL;

    make_standard(rest.data, &standard);
    json_t *root =
        json_loads(buffer_string(&standard), JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &error);
    buffer_done(&standard);
    if (!root)
        return invalid_argument("TF_CONFIG: not JSON at line %d, column %d: %s%s", error.line,
                                error.column, error.text,
                                strchr(text, '\'') ? "; JSON takes double quotes, not single" : "");

    struct status *status = read_tf_config(root, cluster);
    json_decref(root);
    return status_prefix(status, "TF_CONFIG: ");
}
