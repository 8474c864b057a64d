#include "transport/transfer_log.h"

#include <pthread.h>

#include "base/map.h"
#include "base/memory.h"
#include "exec/trace.h"
#include "graph/names.h"

#define MAX_STEPS 256

struct step_log {
    struct map_entry entry;
    int64_t step_id;
    struct trace *trace;
    char device[]; /* the receiver, under the name that its session gives it */
};

struct transfer_log {
    pthread_mutex_t lock;
    atomic_long enabled;
    struct map steps;
};

struct status *transfer_log_new(struct transfer_log **log)
{
    struct transfer_log *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    pthread_mutex_init(&new->lock, NULL);
    *log = new;
    return NULL;
}

void transfer_log_free(struct transfer_log *log)
{
    if (!log)
        return;
    transfer_log_clear(log);
    pthread_mutex_destroy(&log->lock);
    mem_free(log);
}

void transfer_log_enable(struct transfer_log *log)
{
    log->enabled++;
}

void transfer_log_disable(struct transfer_log *log)
{
    long enabled = log->enabled;

    while (enabled && !atomic_compare_exchange_weak(&log->enabled, &enabled, enabled - 1))
        continue;
}

bool transfer_log_is_enabled(const struct transfer_log *log)
{
    return log->enabled;
}

static void forget(struct transfer_log *log, struct step_log *step)
{
    map_remove(&log->steps, &step->entry);
    object_unref(step->trace);
    mem_free(step);
}

void transfer_log_clear(struct transfer_log *log)
{
    pthread_mutex_lock(&log->lock);
    MAP_EACH (step, &log->steps, struct step_log, entry)
        forget(log, step);
    pthread_mutex_unlock(&log->lock);
}

static struct step_log *find(struct transfer_log *log, int64_t step_id)
{
    return MAP_FIND(&log->steps, &step_id, sizeof step_id, struct step_log, entry);
}

static struct step_log *add(struct transfer_log *log, int64_t step_id, struct span device)
{
    struct step_log *step = mem_zalloc(1, sizeof *step + device.size + 1);

    if (!step)
        return NULL;
    if (map_count(&log->steps) >= MAX_STEPS)
        forget(log, MAP_FIRST(&log->steps, struct step_log, entry));
    step->step_id = step_id;
    memcpy(step->device, device.data, device.size);

    struct status *status = trace_new(&step->trace);
    if (!status &&
        !(status = map_insert(&log->steps, &step->entry, &step->step_id, sizeof step_id)))
        return step;
    object_unref(status);
    object_unref(step->trace);
    mem_free(step);
    return NULL;
}

/* A record that there is no memory for is dropped: tracing must not fail a step. */
void transfer_log_record(struct transfer_log *log, int64_t step_id, struct span key, size_t bytes,
                         int64_t start, int64_t end)
{
    struct rendezvous_key parsed;
    struct buffer label = {0};
    struct status *status = rendezvous_key_parse(key, &parsed);

    if (status) {
        object_unref(status);
        return;
    }
    /* The form that TensorFlow's timeline parses. */
    buffer_printf(&label, "[%zuB] [%.1fMb/s] %.*s from %.*s to %.*s", bytes,
                  8e3 * (double)bytes / (double)MAX(end - start, 1), SPAN_ARGS(parsed.tensor),
                  SPAN_ARGS(parsed.sender), SPAN_ARGS(parsed.receiver));
    if (label.data)
        utf8_repair(label.data);

    pthread_mutex_lock(&log->lock);
    struct step_log *step = find(log, step_id);
    if (step || (step = add(log, step_id, parsed.receiver)))
        trace_record_event(step->trace, "RecvTensor", buffer_string(&label), start, end);
    pthread_mutex_unlock(&log->lock);
    buffer_done(&label);
}

bool transfer_log_take(struct transfer_log *log, int64_t step_id, struct wire_writer *step_stats)
{
    pthread_mutex_lock(&log->lock);
    struct step_log *step = find(log, step_id);
    bool found = step;
    if (found) {
        trace_take(step->trace, step->device, step_stats);
        forget(log, step);
    }
    pthread_mutex_unlock(&log->lock);
    return found;
}
