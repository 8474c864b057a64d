/* A partial run is one step whose feeds and fetches are spread over several calls. It starts with
 * the first, and the call that uses up the last of them waits for its end. */
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "master/exchange.h"

struct named_port {
    struct map_entry entry;
    bool is_used;
};

struct ports_by_name {
    struct map names;
    struct named_port *ports;
};

struct partial_run {
    struct object object;
    struct execution *execution;
    struct arena *arena;

    pthread_mutex_t lock;
    struct ports_by_name feeds, fetches;
    size_t unused;
};

/* It lives in the call's arena. */
struct setup {
    struct rpc_call *rpc;
    Tensorflow__CallableOptions signature;
    struct call_group *group;
    struct compiled_step *compiled;
    struct execution *execution;
};

static void partial_run_destroy(void *self)
{
    struct partial_run *run = self;

    map_clear(&run->feeds.names);
    map_clear(&run->fetches.names);
    object_unref(run->arena);
    object_unref(run->execution);
    pthread_mutex_destroy(&run->lock);
    mem_free(run);
}

static struct status *index_ports(struct partial_run *run, struct ports_by_name *index,
                                  char *const *names, size_t count)
{
    ARENA_TRY(run->arena, index->ports, count);
    for (size_t i = 0; i < count; i++)
        if (!map_find(&index->names, names[i], strlen(names[i])))
            TRY(map_insert(&index->names, &index->ports[i].entry, names[i], strlen(names[i])));
    run->unused += map_count(&index->names);
    return NULL;
}

static struct status *fill(struct partial_run *run, const char *handle)
{
    const struct compiled_step *compiled = execution_compiled(run->execution);
    const Tensorflow__CallableOptions *signature = compiled->signature;

    TRY(arena_new(&run->arena));
    TRY(index_ports(run, &run->feeds, signature->feed, signature->n_feed));
    TRY(index_ports(run, &run->fetches, signature->fetch, signature->n_fetch));
    return catalog_add(&compiled->session->partial_runs, span_of(handle), run);
}

static struct status *keep(struct execution *execution, const char *handle)
{
    struct partial_run *run = mem_zalloc(1, sizeof *run);

    if (!run)
        return status_no_memory();
    object_init(&run->object, partial_run_destroy);
    run->execution = object_ref(execution);
    pthread_mutex_init(&run->lock, NULL);

    struct status *status = fill(run, handle);
    object_unref(run);
    return status;
}

static void execution_made(void *context, struct status *status)
{
    Tensorflow__PartialRunSetupResponse response = TENSORFLOW__PARTIAL_RUN_SETUP_RESPONSE__INIT;
    struct setup setup = *(struct setup *)context;
    char handle[HANDLE_SIZE];

    if (!status) {
        struct step *step = execution_step(setup.execution);

        call_group_unlimit(setup.group); /* the timeout is for each call, not for the whole run */
        step_claim_partial_run(step);    /* so that a drain expects it back */
        snprintf(handle, sizeof handle, "%016" PRIx64, (uint64_t)step_id(step));
        response.partial_run_handle = handle;
        status = keep(setup.execution, handle);
    }
    if (status)
        rpc_finish(setup.rpc, status, NULL);
    else
        rpc_reply(setup.rpc, &response);
    object_unref(setup.execution);
}

static void compiled(void *context, struct status *status)
{
    struct setup *setup = context;

    if (!status) {
        execution_new(setup->group, setup->compiled, NULL, &setup->execution, execution_made,
                      setup);
        return;
    }
    call_group_end(setup->group);
    rpc_finish(setup->rpc, status, NULL);
}

struct status *handle_partial_run_setup(void *self, struct rpc_call *rpc)
{
    struct master *master = self;
    const Tensorflow__PartialRunSetupRequest *request = rpc_message(rpc);
    struct setup *setup;

    TRY(request_ids_check(&master->request_ids, request->request_id, "PartialRunSetup (Master)"));
    ARENA_TRY(rpc_arena(rpc), setup, 1);
    *setup = (struct setup){rpc, TENSORFLOW__CALLABLE_OPTIONS__INIT};
    setup->signature.feed = request->feed;
    setup->signature.n_feed = request->n_feed;
    setup->signature.fetch = request->fetch;
    setup->signature.n_fetch = request->n_fetch;
    setup->signature.target = request->target;
    setup->signature.n_target = request->n_target;
    TRY(master_session_begin_group(master, rpc, request->session_handle, &setup->group));
    compiled_step_get(setup->group, &setup->signature, true, &setup->compiled, compiled, setup);
    return NULL;
}

/* Marks the named ports as used, and counts how many that were before any failure. */
static struct status *claim(struct ports_by_name *index, const char *what, char *const *names,
                            struct exchanged *list, size_t count, size_t *claimed)
{
    for (; *claimed < count; ++*claimed) {
        const char *name = names[*claimed];
        struct named_port *port =
            MAP_FIND(&index->names, name, strlen(name), struct named_port, entry);

        if (!port)
            return invalid_argument("'%s' was not specified in partial_run_setup.", name);
        if (port->is_used)
            return invalid_argument("'%s' has already been %s.", name, what);
        port->is_used = true;
        list[*claimed].port = (size_t)(port - index->ports);
    }
    return NULL;
}

/* A fetch that needs a later feed would wait for ever. */
static struct status *check_fed(const struct partial_run *run, const struct exchange *exchange)
{
    const struct compiled_step *compiled = execution_compiled(run->execution);
    const struct extract *extract = &compiled->extract;
    uint32_t *stack;
    bool *is_needed;

    ARENA_TRY(rpc_arena(exchange->rpc), stack, extract->graph.node_count);
    ARENA_TRY(rpc_arena(exchange->rpc), is_needed, extract->graph.node_count);
    for (size_t i = 0; i < exchange->fetch_count; i++)
        is_needed[extract->fetches[exchange->fetches[i].port].node] = true;
    graph_mark_predecessors(&extract->graph, is_needed, stack);
    for (size_t i = 0; i < compiled->signature->n_feed; i++)
        if (is_needed[extract->feeds[i].node] && !run->feeds.ports[i].is_used)
            return invalid_argument(
                "a fetch can't be computed from the feeds that have been fed so "
                "far: it needs '%s'",
                compiled->signature->feed[i]);
    return NULL;
}

/* A call that is refused changes nothing. */
static struct status *admit(struct partial_run *run, struct exchange *exchange,
                            char *const *feed_names)
{
    size_t fed = 0, fetched = 0;
    struct status *status;

    if ((status =
             claim(&run->feeds, "fed", feed_names, exchange->feeds, exchange->feed_count, &fed)) ||
        (status = claim(&run->fetches, "fetched", exchange->step_request->fetch, exchange->fetches,
                        exchange->fetch_count, &fetched)) ||
        (status = check_fed(run, exchange))) {
        while (fed)
            run->feeds.ports[exchange->feeds[--fed].port].is_used = false;
        while (fetched)
            run->fetches.ports[exchange->fetches[--fetched].port].is_used = false;
        return status;
    }
    run->unused -= fed + fetched;
    exchange->is_last = !run->unused;
    return NULL;
}

struct status *partial_run_continue(struct master_session *session, struct exchange *exchange,
                                    char *const *feed_names)
{
    struct span handle = span_of(exchange->step_request->partial_run_handle);
    struct partial_run *run = catalog_get(&session->partial_runs, handle);

    if (!run)
        return invalid_argument("Must run PartialRunSetup before performing partial runs");

    struct status *status = call_group_follow(execution_group(run->execution), exchange->rpc);
    pthread_mutex_lock(&run->lock);
    if (!status)
        status = admit(run, exchange, feed_names);
    pthread_mutex_unlock(&run->lock);

    if (!status && exchange->is_last)
        catalog_remove(&session->partial_runs, handle);
    if (!status)
        exchange_run(exchange, object_ref(run->execution));
    object_unref(run);
    return status;
}
