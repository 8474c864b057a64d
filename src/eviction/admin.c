/* The command `tables`. It reads only what is atomic, so a busy table does not hold it up. */
#include <inttypes.h>

#include "admin/call.h"
#include "table/mutable.h"
#include "task/holdings.h"

static json_t *describe(struct admin_call *call, const struct holding *holding)
{
    const struct table *table = CONTAINER_OF(holding->listed.resource, struct table, resource);
    size_t rule = table->kind == &mutable_table_kind ? mutable_of(table)->policy.rule : 0;

    /* clang-format off */
    return json_pack("{so so sI sI sI sI sI sI sI sI sI ss ss ss so so so}",
        "name",        admin_text(call, table->options.name),
        "rule",        rule ? json_integer((json_int_t)rule) : json_null(),
        "width",       (json_int_t)table->values.width,
        "rows",        (json_int_t)table->size,
        "bytes",       (json_int_t)holding->bytes,
        "hits",        (json_int_t)table->counts[TABLE_HITS],
        "misses",      (json_int_t)table->counts[TABLE_MISSES],
        "admissions",  (json_int_t)table->counts[TABLE_ADMISSIONS],
        "rejections",  (json_int_t)table->counts[TABLE_REJECTIONS],
        "evictions",   (json_int_t)table->counts[TABLE_EVICTIONS],
        "expirations", (json_int_t)table->counts[TABLE_EXPIRATIONS],
        "kind",        table->kind->name,
        "key",         dtype_name(table->options.key_dtype),
        "value",       dtype_name(table->options.value_dtype),
        "container",   admin_text(call, holding->listed.container),
        "session",     holding->session ? admin_text(call, holding->session->handle) : json_null(),
        "context",     holding->context ? json_sprintf("%" PRIu64, holding->context) : json_null());
    /* clang-format on */
}

struct status *admin_tables(struct admin_call *call)
{
    struct holding *holdings;
    size_t count;

    TRY(holdings_list(call->task, call->arena, &holdings, &count));
    json_t *list = admin_result_list(call, "tables");
    for (size_t i = 0; i < count; i++)
        if (holdings[i].listed.resource->type == &table_type)
            TRY(admin_append(list, describe(call, &holdings[i])));
    return NULL;
}
