/* The evictor's thread goes round the tables, and gives each one short round of work at a time. It
 * is started by the first rule. It runs no steps, so it may sleep on a latch. */
#include "eviction/eviction.h"

#include "base/clock.h"
#include "base/memory.h"
#include "eviction/upkeep.h"
#include "table/roster.h"
#include "task/sample.h"

#define RETRY_INTERVAL (2 * MILLISECOND)

struct evictor {
    pthread_t thread;
    bool is_started;
    atomic_bool is_stopping;

    struct task *task;
    atomic_bool is_draining;
    pthread_mutex_t working; /* held while it goes round */
};

static enum progress tend_all(bool is_tick)
{
    enum progress progress = PROGRESS_DONE;
    struct arena *arena = NULL;
    struct herd herd;
    struct status *status = arena_new(&arena);

    if (!status)
        status = roster_list(arena, &herd.tables, &herd.count);
    for (size_t i = 0; !status && i < herd.count; i++) {
        enum progress own = upkeep_tend(&herd, herd.tables[i], is_tick);

        progress = MAX(progress, own);
    }
    object_unref(arena);
    object_unref(status);
    return status ? PROGRESS_BLOCKED : progress;
}

/* A drained task may be saved or handed over, and its tables must then stand still. Until that, a
 * step may be waiting for room. */
static bool must_rest(struct evictor *evictor)
{
    return evictor->is_draining && !task_in_flight(evictor->task);
}

static void *serve(void *argument)
{
    struct evictor *evictor = argument;
    int64_t next_tick = 0;

    pthread_setname_np(pthread_self(), "tw-evict");
    budget_set_exempt(true); /* it frees memory, so it must work when none is left */
    while (!evictor->is_stopping) {
        int64_t now = clock_now();
        bool is_tick = now >= next_tick;

        if (is_tick)
            next_tick = now + UPKEEP_TICK;

        pthread_mutex_lock(&evictor->working);
        enum progress progress = must_rest(evictor) ? PROGRESS_DONE : tend_all(is_tick);
        pthread_mutex_unlock(&evictor->working);
        if (progress != PROGRESS_MORE)
            roster_await_call(progress == PROGRESS_DONE ? next_tick : now + RETRY_INTERVAL);
    }
    return NULL;
}

static struct status *init(void *self, struct task *task, UNUSED const struct task_options *options)
{
    struct evictor *evictor = self;

    evictor->task = task;
    pthread_mutex_init(&evictor->working, NULL);
    return NULL;
}

static void set_draining(void *self, bool is_draining)
{
    struct evictor *evictor = self;

    evictor->is_draining = is_draining;
    if (must_rest(evictor)) {
        pthread_mutex_lock(&evictor->working);
        pthread_mutex_unlock(&evictor->working);
    }
}

static struct status *configure(void *self, const struct live_options *options)
{
    struct evictor *evictor = self;

    if (options->table_rule_count && !evictor->is_started) {
        int error = pthread_create(&evictor->thread, NULL, serve, evictor);

        if (error)
            return status_from_errno(error, "cannot start the thread that evicts rows");
        evictor->is_started = true;
    }
    return roster_set_rules(options->table_rules, options->table_rule_count);
}

static void done(void *self)
{
    struct evictor *evictor = self;

    if (evictor->is_started) {
        evictor->is_stopping = true;
        object_unref(roster_set_rules(NULL, 0)); /* which wakes it */
        pthread_join(evictor->thread, NULL);
    }
    pthread_mutex_destroy(&evictor->working);
}

static void count(UNUSED void *self, struct sample *sample)
{
    struct roster_totals totals = roster_totals();

    sample_add(sample, "tables", GAUGE, totals.tables, "Lookup tables");
    sample_add(sample, "table_rows", GAUGE, totals.rows, "Rows of all tables");
    sample_add(sample, "table_bytes", GAUGE, totals.bytes, "Memory of all tables");
    sample_add(sample, "table_hits", TOTAL, totals.counts[TABLE_HITS],
               "Keys that were looked up and found");
    sample_add(sample, "table_misses", TOTAL, totals.counts[TABLE_MISSES],
               "Keys that were looked up and not found");
    sample_add(sample, "table_admissions", TOTAL, totals.counts[TABLE_ADMISSIONS],
               "Rows that writes have added");
    sample_add(sample, "table_rejections", TOTAL, totals.counts[TABLE_REJECTIONS],
               "Writes of keys that had not reached admit_after");
    sample_add(sample, "table_evictions", TOTAL, totals.counts[TABLE_EVICTIONS],
               "Rows dropped by max_size");
    sample_add(sample, "table_expirations", TOTAL, totals.counts[TABLE_EXPIRATIONS],
               "Rows dropped by expire_after");
}

const struct feature eviction_feature = {.size = sizeof(struct evictor),
                                         .init = init,
                                         .configure = configure,
                                         .set_draining = set_draining,
                                         .done = done,
                                         .count = count};
