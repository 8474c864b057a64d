#include "task/holdings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

#define EXPLANATION "the largest holders"
#define HOLDERS_NAMED 3

struct walk {
    void (*visit)(const struct holding *holding, void *state);
    void *state;
    const struct session *session;
    uint64_t context;
};

static void visit_resource(const struct listed_resource *listed, void *context)
{
    const struct walk *walk = context;

    walk->visit(&(struct holding){*listed, walk->session,
                                  walk->context ? walk->context : listed->holder,
                                  listed->resource->type->bytes(listed->resource)},
                walk->state);
}

struct status *holders_list(const struct task *task, struct arena *arena, struct holder **list,
                            size_t *count)
{
    struct buffer holders = {0};

    EACH_FEATURE (feature, task, list_holders) {
        struct status *status = feature->row->list_holders(feature->state, arena, &holders);

        if (status) {
            buffer_done(&holders);
            return status;
        }
    }
    return arena_take_array(arena, &holders, sizeof **list, list, count);
}

/* The arena keeps the sessions. */
static struct status *each_holding(struct task *task, struct arena *arena, struct walk walk)
{
    struct holder *holders;
    size_t count;

    resources_each(task->resources, visit_resource, &walk);
    TRY(holders_list(task, arena, &holders, &count));
    for (size_t i = 0; i < count; i++) {
        walk.session = holders[i].session;
        walk.context = holders[i].context;
        if (walk.session->isolated)
            resources_each(walk.session->device->resources, visit_resource, &walk);
    }
    return NULL;
}

/* For when the limit has been reached, too. If the system has no memory, some are not visited. */
static void glance_at_holdings(struct task *task, struct walk walk)
{
    bool was_exempt = budget_set_exempt(true);
    struct arena *arena = NULL;
    struct status *status = arena_new(&arena);

    object_unref(status ? status : each_holding(task, arena, walk));
    object_unref(arena);
    budget_set_exempt(was_exempt);
}

struct holder_name holder_name(const struct holding *holding)
{
    struct holder_name name = {"task"};

    if (holding->context)
        snprintf(name.string, sizeof name.string, "context %" PRIu64, holding->context);
    else if (holding->session)
        snprintf(name.string, sizeof name.string, "session %s", holding->session->handle);
    return name;
}

/* Listing */

struct listing {
    struct arena *arena;
    struct buffer holdings;
    struct status *failure;
};

static void add_to_listing(const struct holding *holding, void *state)
{
    struct listing *listing = state;
    struct holding kept = *holding;

    if (!listing->failure &&
        !(listing->failure = listed_resource_keep(listing->arena, &kept.listed)))
        buffer_append(&listing->holdings, &kept, sizeof kept);
}

static int largest_first(const void *a, const void *b)
{
    const struct holding *first = a, *second = b;

    if (first->bytes != second->bytes)
        return first->bytes < second->bytes ? 1 : -1;
    return strcmp(first->listed.label, second->listed.label);
}

struct status *holdings_list(struct task *task, struct arena *arena, struct holding **list,
                             size_t *count)
{
    struct listing listing = {arena};
    struct status *status = each_holding(task, arena, (struct walk){add_to_listing, &listing});

    if (status || listing.failure) {
        buffer_done(&listing.holdings);
        object_unref(status ? listing.failure : NULL);
        return status ? status : listing.failure;
    }
    TRY(arena_take_array(arena, &listing.holdings, sizeof **list, list, count));
    if (*count)
        qsort(*list, *count, sizeof **list, largest_first);
    return NULL;
}

/* Totals */

struct tally {
    bool only_isolated;
    struct holdings_total total;
    struct {
        size_t bytes;
        char words[256];
    } largest[HOLDERS_NAMED];
};

static void add_to_tally(const struct holding *holding, void *state)
{
    struct tally *tally = state;
    size_t place = HOLDERS_NAMED;

    if (!holding->bytes || (tally->only_isolated && !holding->session))
        return;
    tally->total.count++;
    tally->total.bytes += holding->bytes;
    for (; place > 0 && tally->largest[place - 1].bytes < holding->bytes; place--)
        if (place < HOLDERS_NAMED)
            tally->largest[place] = tally->largest[place - 1];
    if (place == HOLDERS_NAMED)
        return;
    tally->largest[place].bytes = holding->bytes;
    snprintf(tally->largest[place].words, sizeof tally->largest[place].words, "%s %.100s (%s)",
             holding->listed.resource->type->name, holding->listed.label,
             holder_name(holding).string);
    utf8_repair(tally->largest[place].words);
}

struct holdings_total holdings_total(struct task *task, bool only_isolated)
{
    struct tally tally = {only_isolated};

    glance_at_holdings(task, (struct walk){add_to_tally, &tally});
    return tally.total;
}

struct status *holdings_explain(struct task *task, struct status *status)
{
    struct tally tally = {0};

    /* Another task's error may be passing through. */
    if (!budget_refused(status) || strstr(status->message, EXPLANATION))
        return status;
    glance_at_holdings(task, (struct walk){add_to_tally, &tally});
    status = status_suffix(status, "\n%zu resources on %s hold %zu bytes; " EXPLANATION ":",
                           tally.total.count, task->name, tally.total.bytes);
    for (size_t i = 0; i < MIN(HOLDERS_NAMED, tally.total.count); i++)
        status =
            status_suffix(status, " %s with %zu;", tally.largest[i].words, tally.largest[i].bytes);
    return status_suffix(status, " see `tensorworkerctl memory`");
}

/* Dropping */

struct dropping {
    struct resources *resources;
    uint64_t context;
};

static void drop_if_held(const struct listed_resource *listed, void *context)
{
    const struct dropping *dropping = context;
    struct tensor *handle = NULL;

    if (listed->anonymous || listed->holder != dropping->context)
        return;

    struct status *status = resources_handle(dropping->resources, "", listed->container,
                                             listed->name, listed->resource->type, &handle);
    object_unref(status ? status : resource_delete(dropping->resources, handle));
    object_unref(handle);
}

void holdings_drop_named(struct task *task, uint64_t context)
{
    if (context)
        resources_each(task->resources, drop_if_held, &(struct dropping){task->resources, context});
}
