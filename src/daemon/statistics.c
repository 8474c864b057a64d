#include "daemon/statistics.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "rpc/hold.h"

#define BUCKETS_PER_DOUBLING 4

/* JSON */

/* Consumes `object` and returns it with the table's counters, or NULL. */
static json_t *with_counters(json_t *object, const struct counter_table *table, const void *now,
                             const void *before, double seconds)
{
    for (const struct counter *row = table->rows; row < table->rows + table->count; row++) {
        bool is_rate = before && row->kind == TOTAL;
        uint64_t value = counter_value(row, now) - (is_rate ? counter_value(row, before) : 0);
        char key[64];

        snprintf(key, sizeof key, "%s%s", row->key, is_rate ? "_per_second" : "");
        if (json_object_set_new(object, key,
                                is_rate ? json_real(value / seconds) : json_integer(value)) < 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static json_t *percentile(const struct rpc_method_stats *stats, double fraction)
{
    int64_t latency = rpc_latency_percentile(stats, fraction);

    return latency ? json_real(clock_seconds(latency)) : json_null();
}

static json_t *percentiles(struct rpc_method_stats stats, const struct rpc_method_stats *before)
{
    if (before) {
        stats.calls -= before->calls;
        for (size_t i = 0; i < RPC_LATENCY_BUCKETS; i++)
            stats.latency[i] -= before->latency[i];
    }
    return json_pack("{so so so}", "p50_seconds", percentile(&stats, 0.5), "p90_seconds",
                     percentile(&stats, 0.9), "p99_seconds", percentile(&stats, 0.99));
}

static const char *without_package(const char *service)
{
    return strrchr(service, '.') ? strrchr(service, '.') + 1 : service;
}

static json_t *methods_json(const struct sample *now, const struct sample *before, double seconds)
{
    json_t *methods = json_array();

    for (size_t i = 0; i < now->method_count; i++) {
        const struct rpc_method_stats *stats = &now->methods[i];
        const struct rpc_method_stats *earlier = before ? &before->methods[i] : NULL;

        if (before && !stats->calls && !stats->in_flight)
            continue;

        json_t *method =
            with_counters(json_pack("{ss ss}", "service", without_package(stats->service), "method",
                                    stats->method),
                          &method_counters, stats, earlier, seconds);
        int failed = json_object_update_new(method, percentiles(*stats, earlier));
        if (json_array_append_new(methods, method) < 0 || failed) {
            json_decref(methods);
            return NULL;
        }
    }
    return methods;
}

json_t *statistics_json(const struct sample *now, const struct sample *before)
{
    double seconds = before ? clock_seconds(MAX(now->time - before->time, 1)) : 0;
    json_t *result = with_counters(json_object(), &now->table, now->values,
                                   before ? before->values : NULL, seconds);
    int failed = json_object_set_new(result, "methods", methods_json(now, before, seconds));

    for (size_t i = 0; i < now->cache_count; i++)
        failed |=
            json_object_set_new(result, now->caches[i].name,
                                with_counters(json_object(), &cache_counters, &now->caches[i].stats,
                                              before ? &before->caches[i].stats : NULL, seconds));
    if (!failed)
        return result;
    json_decref(result);
    return NULL;
}

/* Prometheus. No label holds a client's text, and a job's name has nothing to escape. */

struct metric_name {
    char string[96];
};

static void write_heading(struct buffer *page, const char *name, const char *type, const char *help)
{
    buffer_printf(page, "# HELP %s %s.\n# TYPE %s %s\n", name, help, name, type);
}

static struct metric_name begin_metric(struct buffer *page, const struct counter_table *table,
                                       const struct counter *row)
{
    struct metric_name name;

    snprintf(name.string, sizeof name.string, "tensorworker_%s%s%s", table->prefix, row->key,
             row->kind == TOTAL ? "_total" : "");
    write_heading(page, name.string, row->kind == TOTAL ? "counter" : "gauge", row->help);
    return name;
}

/* Leaves the labels open. */
static void begin_method_line(struct buffer *page, const char *name,
                              const struct rpc_method_stats *stats)
{
    buffer_printf(page, "%s{service=\"%s\",method=\"%s\"", name, stats->service, stats->method);
}

static void write_counters(struct buffer *page, const struct sample *sample)
{
    for (size_t i = 0; i < sample->table.count; i++) {
        const struct counter *row = &sample->table.rows[i];
        struct metric_name name = begin_metric(page, &sample->table, row);

        buffer_printf(page, "%s %" PRIu64 "\n", name.string, counter_value(row, sample->values));
    }
    for (size_t i = 0; i < cache_counters.count; i++) {
        const struct counter *row = &cache_counters.rows[i];
        struct metric_name name = begin_metric(page, &cache_counters, row);

        for (size_t j = 0; j < sample->cache_count; j++)
            buffer_printf(page, "%s{cache=\"%s\"} %" PRIu64 "\n", name.string,
                          sample->caches[j].name, counter_value(row, &sample->caches[j].stats));
    }
    for (size_t i = 0; i < method_counters.count; i++) {
        const struct counter *row = &method_counters.rows[i];
        struct metric_name name = begin_metric(page, &method_counters, row);

        for (size_t j = 0; j < sample->method_count; j++) {
            begin_method_line(page, name.string, &sample->methods[j]);
            buffer_printf(page, "} %" PRIu64 "\n", counter_value(row, &sample->methods[j]));
        }
    }
}

#define LATENCY "tensorworker_rpc_latency_seconds"

/* The last bucket also takes whatever is slower than its bound, and so is +Inf. */
static void write_histogram(struct buffer *page, const struct rpc_method_stats *stats)
{
    uint64_t count = 0;

    for (size_t i = 0; i < RPC_LATENCY_BUCKETS; i++) {
        count += stats->latency[i];
        if ((i + 1) % BUCKETS_PER_DOUBLING)
            continue;
        begin_method_line(page, LATENCY "_bucket", stats);
        if (i + 1 < RPC_LATENCY_BUCKETS)
            buffer_printf(page, ",le=\"%.9g\"} %" PRIu64 "\n", clock_seconds(rpc_latency_bound(i)),
                          count);
        else
            buffer_printf(page, ",le=\"+Inf\"} %" PRIu64 "\n", count);
    }
    begin_method_line(page, LATENCY "_sum", stats);
    buffer_printf(page, "} %.9f\n", clock_seconds(stats->latency_sum));
    begin_method_line(page, LATENCY "_count", stats);
    buffer_printf(page, "} %" PRIu64 "\n", count);
}

static void write_identity(struct buffer *page, const struct daemon *daemon)
{
    write_heading(page, "tensorworker_info", "gauge", "The version and the task, as labels");
    buffer_printf(page, "tensorworker_info{version=\"" VERSION "\",task=\"%s\"} 1\n",
                  daemon->task->name);
    write_heading(page, "tensorworker_uptime_seconds", "gauge", "Time since the start");
    buffer_printf(page, "tensorworker_uptime_seconds %.3f\n",
                  clock_seconds(clock_now() - daemon->started));
    write_heading(page, "tensorworker_restarts_total", "counter",
                  "Restarts since the launcher started the daemon");
    buffer_printf(page, "tensorworker_restarts_total %" PRId64 "\n", daemon->restart.count);
    write_heading(page, "tensorworker_calls_held", "gauge",
                  "Calls that a pause or a restart holds");
    buffer_printf(page, "tensorworker_calls_held %zu\n", rpc_server_held_count(daemon->task->rpc));
    write_heading(page, "tensorworker_state", "gauge", "1 for the state that the daemon is in");
    for (enum drain_state state = 0; drain_state_names[state]; state++)
        buffer_printf(page, "tensorworker_state{state=\"%s\"} %d\n", drain_state_names[state],
                      state == daemon->drain.state);
}

void statistics_write_metrics(struct daemon *daemon, struct buffer *page)
{
    struct sample *sample = sample_take(daemon->task);

    if (!sample) {
        page->failure = status_no_memory();
        return;
    }
    write_identity(page, daemon);
    write_counters(page, sample);
    write_heading(page, LATENCY, "histogram",
                  "Time from a call's arrival until its reply has left");
    for (size_t i = 0; i < sample->method_count; i++)
        if (sample->methods[i].calls)
            write_histogram(page, &sample->methods[i]);
    mem_free(sample);
}
