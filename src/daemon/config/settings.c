#include "daemon/config/settings.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/protocol.h"
#include "collectives/collectives.h"
#include "daemon/config/cluster.h"
#include "daemon/config/host_port.h"
#include "daemon/config/machine.h"
#include "storage/bucket/credentials.h"
#include "storage/storage.h"
#include "transport/borrowing.h"

#define MAX_THREADS 1024

/* Defaults */

static const char *own_address(const struct config *config)
{
    return cluster_address(json_object_get(config->values, "cluster.jobs"), config->task.job,
                           config->task.index);
}

/* The cluster may know this task by an address that is not the host's own, as behind NAT. */
static json_t *default_listen(const struct config *config)
{
    const char *address = own_address(config);
    struct host_port endpoint = {0};

    if (!address)
        return json_string("127.0.0.1:2222");
    object_unref(host_port_parse(address, &endpoint));
    return host_port_is_loopback(&endpoint) ? json_string(address)
                                            : json_sprintf("[::]:%u", endpoint.port);
}

static json_t *default_memory_limit(UNUSED const struct config *config)
{
    size_t most = machine_memory("") / 5 * 4;

    return json_integer(MAX(most / MIB, 1) * MIB);
}

static json_t *default_compute_threads(UNUSED const struct config *config)
{
    size_t cores = machine_cores("");

    return json_integer(MIN(cores, MAX_THREADS));
}

/* One core is left to the compute threads and the network stack. */
static json_t *default_serving_threads(UNUSED const struct config *config)
{
    size_t cores = machine_cores("");

    return json_integer(MIN(MAX(cores, 2) - 1, 8));
}

/* A job started by some service inherits that service's variables, which are not meant for it. */
static struct span unit_folder(const char *variable)
{
    const char *pid = getenv("SYSTEMD_EXEC_PID"), *folders = getenv(variable);
    uint64_t number;

    if (!pid || !folders || !span_to_unsigned(span_of(pid), 10, &number) ||
        number != (uint64_t)getpid())
        return (struct span){0};
    return (struct span){folders, strcspn(folders, ":")};
}

static json_t *default_roots(UNUSED const struct config *config)
{
    struct span state = unit_folder("STATE_DIRECTORY");
    const char *temporary = getenv("TMPDIR");
    char working[PATH_MAX];

    if (state.size)
        return json_pack("[s%]", state.data, state.size);
    if (!temporary || temporary[0] != '/' || !utf8_is_valid(span_of(temporary)))
        temporary = "/tmp";
    if (!getcwd(working, sizeof working) || string_equal(working, "/") ||
        string_equal(working, temporary) || !utf8_is_valid(span_of(working)))
        return json_pack("[s]", temporary);
    return json_pack("[ss]", working, temporary);
}

static json_t *default_socket(UNUSED const struct config *config)
{
    struct span runtime = unit_folder("RUNTIME_DIRECTORY");

    return runtime.size ? json_sprintf("%.*s/admin.sock", SPAN_ARGS(runtime)) : json_string("");
}

/* Checks */

static struct status *check_host_port(const char *text)
{
    return host_port_parse(text, &(struct host_port){0});
}

static struct status *check_socket(const char *path)
{
    return admin_address(path, &(struct sockaddr_un){0});
}

static struct status *check_readable(const char *path)
{
    return path && access(path, R_OK) < 0 ? status_from_errno(errno, "cannot read %s", path) : NULL;
}

static struct status *check_own_task(const struct config *config)
{
    const struct task_options *task = &config->task;

    if (task->cluster_size && !own_address(config))
        return invalid_argument("there is no task %d (cluster.task) in a job %s (cluster.job)",
                                task->index, task->job);
    return NULL;
}

static struct status *needs(bool is_set, const char *other_value, const char *other_name)
{
    return is_set && !other_value ? invalid_argument("it needs %s", other_name) : NULL;
}

static struct status *check_certificate(const struct config *config)
{
    TRY(needs(config->task.tls.certificate, config->task.tls.key, "tls.key"));
    return check_readable(config->task.tls.certificate);
}

static struct status *check_key(const struct config *config)
{
    TRY(needs(config->task.tls.key, config->task.tls.certificate, "tls.certificate"));
    return check_readable(config->task.tls.key);
}

static struct status *check_ca(const struct config *config)
{
    return check_readable(config->task.tls.ca);
}

static struct status *check_mutual_tls(const struct config *config)
{
    const struct rpc_tls *tls = &config->task.tls;

    TRY(needs(tls->require_client_certificate, tls->certificate, "tls.certificate"));
    return needs(tls->require_client_certificate, tls->ca, "tls.ca");
}

static struct status *check_tls_listen(const struct config *config)
{
    return needs(config->task.tls_listen, config->task.tls.certificate, "tls.certificate");
}

static struct status *check_roots(const struct config *config)
{
    return storage_check(&config->task.live.storage);
}

static struct status *check_gs_profile(const struct config *config)
{
    const struct bucket_options *buckets = &config->task.live.storage.buckets;

    return buckets->gs_profile && buckets->gs_token_file
               ? invalid_argument("give either this or storage.gs_token_file")
               : NULL;
}

/* The table. A row here also needs an entry in man/tensorworker.conf.5 and etc/tensorworker.conf.
 */

#define AT(member) offsetof(struct config, member)
#define BUCKETS(member) AT(task.live.storage.buckets.member)
#define OPTIONAL .fallback = "\"\"", .may_be_empty = true

const struct setting settings[] = {
    {"cluster.job", string_kind, AT(task.job), .fallback = "\"ps\"",
     .check = cluster_check_job_name},
    {"cluster.task", index_kind, AT(task.index), .fallback = "0", .most = CLUSTER_MAX_TASK},
    {"cluster.jobs", jobs_kind, AT(task.cluster), AT(task.cluster_size), .fallback = "{}",
     .check_together = check_own_task},

    {"server.listen", string_kind, AT(task.listen), .derive = default_listen,
     .check = check_host_port},
    {"server.allow", networks_kind, AT(task.live.allow), AT(task.live.allow_count),
     .fallback = "[]", .is_live = true},
    {"server.memory_limit", size_kind, AT(task.live.memory_limit), .derive = default_memory_limit,
     .least = MIB, .is_live = true},
    {"server.expire_after", duration_kind, AT(task.live.expire_after), .fallback = "\"1h\"",
     .most = YEAR, .is_live = true},
    {"server.operation_timeout", duration_kind, AT(task.live.operation_timeout), .fallback = "0",
     .most = YEAR, .is_live = true},
    {"server.serving_threads", count_kind, AT(task.serving_threads),
     .derive = default_serving_threads, .least = 1, .most = MAX_THREADS},
    {"server.compute_threads", count_kind, AT(task.compute_threads),
     .derive = default_compute_threads, .least = 1, .most = MAX_THREADS},
    {"server.queue_depth", depths_kind, AT(task.depths), AT(task.depth_count), .fallback = "{}",
     .least = 1, .most = 100000},

    {"tls.certificate", string_kind, AT(task.tls.certificate), OPTIONAL, .is_path = true,
     .check_together = check_certificate},
    {"tls.key", string_kind, AT(task.tls.key), OPTIONAL, .is_path = true,
     .check_together = check_key},
    {"tls.ca", string_kind, AT(task.tls.ca), OPTIONAL, .is_path = true, .check_together = check_ca},
    {"tls.require_client_certificate", flag_kind, AT(task.tls.require_client_certificate),
     .fallback = "false", .check_together = check_mutual_tls},
    {"tls.listen", string_kind, AT(task.tls_listen), OPTIONAL, .check = check_host_port,
     .check_together = check_tls_listen},
    {"tls.jobs", strings_kind, AT(task.tls_jobs), AT(task.tls_job_count), .fallback = "[]",
     .check = cluster_check_job_name},

    {"transport.fuse", flag_kind, AT(task.live.fuses_receives), .fallback = "true",
     .is_live = true},
    {"transport.peer_timeout", duration_kind, AT(task.peer_timeout), .fallback = "\"1m\"",
     .least = SECOND, .most = 60 * MINUTE},
    {"transport.recv_buf_max_chunk", chunk_kind, AT(task.live.recv_buf_max_chunk),
     .fallback = "4096", .least = KIB, .most = GIB, .is_live = true},

    {"collectives.leader", string_kind, AT(task.collective_leader), OPTIONAL,
     .check = collectives_check_leader},

    {"response_cache.enabled", flag_kind, AT(task.live.response_cache_enabled), .fallback = "false",
     .is_live = true},
    {"response_cache.max_size", size_kind, AT(task.live.response_cache_max_size),
     .fallback = "\"1G\"", .is_live = true},

    {"program_cache.max_size", size_kind, AT(task.live.programs.max_size), .fallback = "\"1G\"",
     .is_live = true},
    {"program_cache.directory", string_kind, AT(task.programs.directory), OPTIONAL,
     .is_path = true},
    {"program_cache.upstream", string_kind, AT(task.programs.upstream), OPTIONAL,
     .check = check_host_port},
    {"program_cache.accept_puts", flag_kind, AT(task.live.programs.accepts_puts),
     .fallback = "false", .is_live = true},
    {"program_cache.listen", string_kind, AT(task.programs.listen), OPTIONAL,
     .check = check_host_port},
    {"program_cache.serving_threads", count_kind, AT(task.programs.serving_threads),
     .fallback = "2", .least = 1, .most = MAX_THREADS},
    {"program_cache.memory_quota", size_kind, AT(task.live.programs.memory_quota),
     .fallback = "\"4G\"", .least = GIB, .is_live = true},

    {"storage.roots", strings_kind, AT(task.live.storage.roots), AT(task.live.storage.root_count),
     .derive = default_roots, .is_path = true, .may_be_url = true, .is_live = true,
     .check_together = check_roots},
    {"storage.mounts", mounts_kind, AT(task.live.storage.mounts), AT(task.live.storage.mount_count),
     .fallback = "[]", .is_live = true},
    {"storage.retry_for", duration_kind, BUCKETS(retry_for), .fallback = "\"2m\"", .least = SECOND,
     .most = YEAR, .is_live = true},
    {"storage.s3_endpoint", string_kind, BUCKETS(s3_endpoint), OPTIONAL, .check = endpoint_check,
     .is_live = true},
    {"storage.s3_region", string_kind, BUCKETS(s3_region), OPTIONAL, .check = region_check,
     .is_live = true},
    {"storage.gs_endpoint", string_kind, BUCKETS(gs_endpoint), OPTIONAL, .check = endpoint_check,
     .is_live = true},
    {"storage.gs_token_file", string_kind, BUCKETS(gs_token_file), OPTIONAL, .is_path = true,
     .is_live = true},
    {"storage.gs_profile", string_kind, BUCKETS(gs_profile), OPTIONAL, .is_live = true,
     .check_together = check_gs_profile},
    {"storage.ask_metadata_server", flag_kind, BUCKETS(asks_metadata_server), .fallback = "false",
     .is_live = true},

    {"tables", rules_kind, AT(task.live.table_rules), AT(task.live.table_rule_count),
     .fallback = "[]", .is_live = true},

    {"ops.borrow_from", strings_kind, AT(task.borrow_from), AT(task.borrow_from_count),
     .fallback = "[\"/job:*\"]", .check = lenders_check_filter},

    {"drain.timeout", duration_kind, AT(drain_timeout), .fallback = "\"30s\"", .most = YEAR,
     .is_live = true},
    {"drain.preemption_grace", duration_kind, AT(preemption_grace), .fallback = "\"20s\"",
     .most = YEAR, .is_live = true},
    {"drain.snapshot", string_kind, AT(drain_snapshot), OPTIONAL, .is_path = true, .is_live = true},
    {"drain.exit_when_idle", duration_kind, AT(exit_when_idle), .fallback = "0", .most = YEAR,
     .is_live = true},

    {"admin.socket", string_kind, AT(admin_socket), .derive = default_socket, .is_path = true,
     .may_be_empty = true, .check = check_socket},
    {"admin.metrics_listen", string_kind, AT(metrics_listen), OPTIONAL, .check = check_host_port},

    {"log.level", choice_kind, AT(log_level), .fallback = "\"info\"", .choices = log_level_names,
     .is_live = true},
};

const size_t setting_count = ARRAY_SIZE(settings);
