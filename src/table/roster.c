#include "table/roster.h"

#include <fnmatch.h>

#include "base/clock.h"
#include "table/mutable.h"

static struct {
    pthread_mutex_t lock;
    struct list tables;
    size_t table_count;
    uint64_t counts_of_gone[TABLE_COUNTERS];

    struct arena *arena; /* of the rules */
    const struct table_rule *rules;
    size_t rule_count;

    pthread_cond_t called;
    bool is_called;
} roster = {.lock = PTHREAD_MUTEX_INITIALIZER, .tables = LIST_INIT(roster.tables)};

__attribute__((constructor)) static void init_roster(void)
{
    clock_condition_init(&roster.called);
}

/* An optimizer puts its slots under a name scope of its own. */
static bool name_matches(const char *pattern, const char *name)
{
    while (fnmatch(pattern, name, 0) != 0) {
        if (!(name = strchr(name, '/')))
            return false;
        name++;
    }
    return true;
}

static bool selects(const struct table_rule *rule, const struct table *table)
{
    return (!rule->width || rule->width == (size_t)table->values.width) &&
           name_matches(rule->match, table->options.name);
}

static void choose_rule(struct table *table)
{
    static const struct table_rule none;
    size_t i = 0;

    if (table->kind != &mutable_table_kind)
        return;
    while (i < roster.rule_count && !selects(&roster.rules[i], table))
        i++;

    const struct table_rule *rule = i < roster.rule_count ? &roster.rules[i] : &none;
    struct policy *policy = &mutable_of(table)->policy;
    policy->rule = rule == &none ? 0 : i + 1;
    policy->admit_after = rule->admit_after;
    policy->expire_after = rule->expire_after;
    policy->max_size = rule->max_size;
}

static struct status *copy_rules(struct arena *arena, const struct table_rule *rules, size_t count,
                                 struct table_rule **copies)
{
    ARENA_TRY(arena, *copies, count);
    for (size_t i = 0; i < count; i++) {
        (*copies)[i] = rules[i];
        if (!((*copies)[i].match = arena_string(arena, span_of(rules[i].match))))
            return arena_failure(arena);
    }
    return NULL;
}

struct status *roster_set_rules(const struct table_rule *rules, size_t count)
{
    struct table_rule *copies = NULL;
    struct arena *arena = NULL;
    struct status *status = NULL;

    if (count &&
        ((status = arena_new(&arena)) || (status = copy_rules(arena, rules, count, &copies)))) {
        object_unref(arena);
        return status;
    }
    pthread_mutex_lock(&roster.lock);
    object_unref(roster.arena);
    roster.arena = arena;
    roster.rules = copies;
    roster.rule_count = count;
    LIST_EACH (table, &roster.tables, struct table, link)
        choose_rule(table);
    pthread_mutex_unlock(&roster.lock);
    roster_call_evictor();
    return NULL;
}

void roster_add(struct table *table)
{
    table_measure(table);
    pthread_mutex_lock(&roster.lock);
    list_append(&roster.tables, &table->link);
    roster.table_count++;
    choose_rule(table);
    pthread_mutex_unlock(&roster.lock);
}

void roster_remove(struct table *table)
{
    pthread_mutex_lock(&roster.lock);
    roster.table_count -= !list_is_empty(&table->link);
    list_remove(&table->link);
    for (size_t i = 0; i < TABLE_COUNTERS; i++)
        roster.counts_of_gone[i] += table->counts[i];
    pthread_mutex_unlock(&roster.lock);
}

struct status *roster_list(struct arena *arena, struct mutable_table ***tables, size_t *count)
{
    size_t listed = 0;

    pthread_mutex_lock(&roster.lock);
    struct mutable_table **list = arena_alloc(arena, roster.table_count, sizeof(void *));
    LIST_EACH (table, &roster.tables, struct table, link)
        if (list && table->kind == &mutable_table_kind &&
            counter_try_increment(&table->resource.object.references))
            list[listed++] = mutable_of(table);
    pthread_mutex_unlock(&roster.lock);

    /* Not under the lock, since a reference that cannot be adopted is dropped. */
    struct status *status = list ? NULL : arena_failure(arena);
    for (size_t i = 0; i < listed; i++)
        if (status)
            object_unref(list[i]);
        else
            status = arena_adopt(arena, list[i]);
    *tables = list;
    *count = listed;
    return status;
}

struct roster_totals roster_totals(void)
{
    struct roster_totals totals = {0};

    pthread_mutex_lock(&roster.lock);
    totals.tables = roster.table_count;
    memcpy(totals.counts, roster.counts_of_gone, sizeof totals.counts);
    LIST_EACH (table, &roster.tables, struct table, link) {
        totals.rows += (uint64_t)table->size;
        totals.bytes += table_bytes(table);
        for (size_t i = 0; i < TABLE_COUNTERS; i++)
            totals.counts[i] += table->counts[i];
    }
    pthread_mutex_unlock(&roster.lock);
    return totals;
}

void roster_call_evictor(void)
{
    pthread_mutex_lock(&roster.lock);
    roster.is_called = true;
    pthread_cond_broadcast(&roster.called);
    pthread_mutex_unlock(&roster.lock);
}

void roster_await_call(int64_t deadline)
{
    struct timespec until = clock_timespec(deadline);

    pthread_mutex_lock(&roster.lock);
    if (!roster.is_called)
        pthread_cond_timedwait(&roster.called, &roster.lock, &until);
    roster.is_called = false;
    pthread_mutex_unlock(&roster.lock);
}
