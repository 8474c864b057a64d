/* The command `variables`. It waits for their locks, so it has a thread of its own. */
#include <math.h>
#include <stdlib.h>

#include "daemon/admin/handlers.h"
#include "exec/environment.h"
#include "exec/variable.h"
#include "state/contexts.h"
#include "tensor/numeric.h"

/* How many numbers are checked under the lock at a time. Holding a reference to the value instead
 * would make the next update copy all of it. */
#define CHECK_CHUNK (INT64_C(1) << 18)

struct non_finite {
    json_int_t nan, inf;
};

typedef void count_fn(const void *numbers, int64_t begin, int64_t end, struct non_finite *found);

#define DEFINE_COUNT(dtype, tag, ...)                                                              \
    static void count_##tag(const void *numbers, int64_t begin, int64_t end,                       \
                            struct non_finite *found)                                              \
    {                                                                                              \
        for (int64_t i = begin; i < end; i++) {                                                    \
            tag##_value number = tag##_load(((const tag##_stored *)numbers)[i]);                   \
                                                                                                   \
            found->nan += isnan(number) != 0;                                                      \
            found->inf += isinf(number) != 0;                                                      \
        }                                                                                          \
    }
EACH_FLOATING(DEFINE_COUNT, )

/* A complex element is two numbers. */
static count_fn *const counters[DT_COUNT] = {
    [DT_COMPLEX64] = count_f32, [DT_COMPLEX128] = count_f64, EACH_FLOATING(BY_DTYPE, count)};

static struct status *check(struct admin_call *call, struct variable *variable,
                            struct non_finite *found)
{
    int parts = dtype_in(variable->dtype, DTYPES_COMPLEX) ? 2 : 1;
    bool has_more = counters[variable->dtype];

    for (int64_t begin = 0; has_more; begin += CHECK_CHUNK) {
        TRY(object_ref(cancellation_reason(&call->daemon->stopping)));
        pthread_rwlock_rdlock(&variable->lock);
        int64_t count = variable->value ? variable->value->count * parts : 0;
        if (begin < count)
            counters[variable->dtype](variable->value->data, begin, MIN(count, begin + CHECK_CHUNK),
                                      found);
        pthread_rwlock_unlock(&variable->lock);
        has_more = begin + CHECK_CHUNK < count;
    }
    return NULL;
}

struct entry {
    struct listed_resource listed;
    const char *session; /* that has it to itself, or NULL */
    bool has_value;
    struct shape shape;
    size_t bytes;
};

static void add_entry(struct text *entries, const struct listed_resource *listed,
                      const char *session)
{
    struct variable *variable = CONTAINER_OF(listed->resource, struct variable, resource);
    struct entry entry = {.listed = *listed, .session = session};

    pthread_rwlock_rdlock(&variable->lock);
    if (variable->value) {
        entry.has_value = true;
        entry.shape = variable->value->shape;
        entry.bytes = tensor_footprint(variable->value);
    }
    pthread_rwlock_unlock(&variable->lock);
    text_append(entries, &entry, sizeof entry);
}

static struct status *add_entries(struct admin_call *call, struct text *entries,
                                  struct resources *resources, const char *session)
{
    const struct resource_type *types[] = {&resource_variable_type, &reference_variable_type};

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        struct listed_resource *list;
        size_t count;

        TRY(resources_list(resources, types[i], call->arena, &list, &count));
        for (size_t j = 0; j < count; j++)
            add_entry(entries, &list[j], session);
    }
    return text_status(entries);
}

static struct status *add_session(struct admin_call *call, struct text *entries,
                                  const struct session *session)
{
    if (!session->isolated)
        return NULL;
    return add_entries(call, entries, session->environment->resources, session->handle);
}

static struct status *gather(struct admin_call *call, struct text *entries)
{
    struct worker *worker = call->daemon->server->worker;
    struct listed_session *sessions;
    struct context **contexts;
    size_t count;

    TRY(add_entries(call, entries, worker->resources, NULL));
    TRY(sessions_list(worker->sessions, call->arena, &sessions, &count));
    for (size_t i = 0; i < count; i++)
        TRY(add_session(call, entries, sessions[i].session));
    TRY(contexts_list(worker->contexts, call->arena, &contexts, &count));
    for (size_t i = 0; i < count; i++) {
        struct view *view = context_view(contexts[i]);

        TRY(arena_adopt(call->arena, view));
        TRY(add_session(call, entries, view->session));
    }
    return NULL;
}

static int largest_first(const void *a, const void *b)
{
    const struct entry *first = a, *second = b;

    if (first->bytes != second->bytes)
        return first->bytes < second->bytes ? 1 : -1;
    return strcmp(first->listed.name, second->listed.name);
}

static json_t *shape_json(const struct shape *shape)
{
    json_t *dims = json_array();

    for (int i = 0; i < shape->rank; i++)
        json_array_append_new(dims, json_integer(shape->dims[i]));
    return dims;
}

static struct status *describe(struct admin_call *call, const struct entry *entry, json_t *list,
                               size_t *damaged)
{
    struct variable *variable = CONTAINER_OF(entry->listed.resource, struct variable, resource);
    struct non_finite found = {0};

    /* clang-format off */
    json_t *row = json_pack("{so ss so sI ss so so}",
        "name",      admin_text(call, entry->listed.name),
        "dtype",     dtype_name(variable->dtype),
        "shape",     entry->has_value ? shape_json(&entry->shape) : json_null(),
        "bytes",     (json_int_t)entry->bytes,
        "kind",      variable->is_reference ? "reference" : "resource",
        "container", admin_text(call, entry->listed.container),
        "session",   entry->session ? admin_text(call, entry->session) : json_null());
    /* clang-format on */
    TRY(admin_append(list, row));
    if (!admin_argument(call->request, 0))
        return NULL;

    TRY(check(call, variable, &found));
    *damaged += found.nan || found.inf;
    if (json_object_update_new(row, json_pack("{sI sI}", "nan", found.nan, "inf", found.inf)) < 0)
        return status_no_memory();
    return NULL;
}

static struct status *describe_all(struct admin_call *call, struct entry *entries, size_t count)
{
    json_t *list = admin_result_list(call, "variables");
    size_t damaged = 0;

    if (count)
        qsort(entries, count, sizeof *entries, largest_first);
    for (size_t i = 0; i < count; i++)
        TRY(describe(call, &entries[i], list, &damaged));
    if (damaged)
        return status_new(STATUS_DATA_LOSS, "NaN or Inf in %zu of %zu variables", damaged, count);
    return NULL;
}

static struct status *list_variables(struct admin_call *call)
{
    struct text entries = {0};
    struct status *status = gather(call, &entries);

    if (!status)
        status = describe_all(call, (void *)entries.data, entries.size / sizeof(struct entry));
    text_done(&entries);
    return status;
}

struct status *admin_variables(struct admin_call *call)
{
    return admin_in_background(call, list_variables);
}
