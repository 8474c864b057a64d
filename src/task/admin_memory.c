/* The command `memory`. */
#include "base/memory.h"

#include <stdlib.h>

#include "admin/call.h"
#include "base/heap.h"
#include "task/holdings.h"
#include "tensor/moment.h"

#define RESOURCES_SHOWN 50

/* What one holder has of one kind. */
struct share {
    struct holder_name holder;
    const char *kind;
    size_t count, bytes;
};

static int by_holder_and_kind(const void *a, const void *b)
{
    const struct share *first = a, *second = b;
    int order = strcmp(first->holder.string, second->holder.string);

    return order ? order : strcmp(first->kind, second->kind);
}

static int largest_first(const void *a, const void *b)
{
    const struct share *first = a, *second = b;

    if (first->bytes != second->bytes)
        return first->bytes < second->bytes ? 1 : -1;
    return by_holder_and_kind(a, b);
}

/* Adds up those of the same holder and kind, and returns how many are left. */
static size_t merge_shares(struct share *shares, size_t count)
{
    size_t merged = 0;

    qsort(shares, count, sizeof *shares, by_holder_and_kind);
    for (size_t i = 0; i < count; i++) {
        if (merged && by_holder_and_kind(&shares[merged - 1], &shares[i]) == 0) {
            shares[merged - 1].count += shares[i].count;
            shares[merged - 1].bytes += shares[i].bytes;
        } else {
            shares[merged++] = shares[i];
        }
    }
    qsort(shares, merged, sizeof *shares, largest_first);
    return merged;
}

static struct status *list_holders(struct admin_call *call, struct share *shares, size_t count)
{
    json_t *list = json_object_get(call->result, "holders");

    count = count ? merge_shares(shares, count) : 0;
    for (const struct share *share = shares; share < shares + count; share++)
        TRY(admin_append(list, json_pack("{so ss sI sI}", "holder",
                                         admin_text(call, share->holder.string), "kind",
                                         share->kind, "count", (json_int_t)share->count, "bytes",
                                         (json_int_t)share->bytes)));
    return NULL;
}

static struct status *list_largest(struct admin_call *call, const struct holding *holdings,
                                   size_t count)
{
    json_t *list = json_object_get(call->result, "resources");

    for (size_t i = 0; i < MIN(count, RESOURCES_SHOWN); i++)
        TRY(admin_append(list, json_pack("{so ss so sI}", "name",
                                         admin_text(call, holdings[i].listed.label), "kind",
                                         holdings[i].listed.resource->type->kind, "holder",
                                         admin_text(call, holder_name(&holdings[i]).string),
                                         "bytes", (json_int_t)holdings[i].bytes)));
    return NULL;
}

static json_t *totals_json(size_t used, size_t resources, size_t handles)
{
    size_t kept = moments_kept_bytes(), known = resources + handles + kept;

    /* clang-format off */
    return json_pack("{sI sI sI sI sI sI sI sI s[] s[]}",
        "limit_bytes",    (json_int_t)budget_usage().limit,
        "resident_bytes", (json_int_t)heap_resident_size(),
        "heap_bytes",     (json_int_t)heap_in_use(),
        "used_bytes",     (json_int_t)used,
        "resource_bytes", (json_int_t)resources,
        "handle_bytes",   (json_int_t)handles,
        "old_row_bytes",  (json_int_t)kept,
        "other_bytes",    (json_int_t)(used - MIN(known, used)),
        "holders", "resources");
    /* clang-format on */
}

struct status *admin_memory(struct admin_call *call)
{
    size_t used = budget_usage().used, count, holder_count, resources = 0, handles = 0;
    struct holding *holdings;
    struct holder *holders;
    struct share *shares, *next;

    TRY(holdings_list(call->task, call->arena, &holdings, &count));
    TRY(holders_list(call->task, call->arena, &holders, &holder_count));
    ARENA_TRY(call->arena, shares, count + holder_count);
    next = shares;
    for (size_t i = 0; i < count; i++) {
        *next++ = (struct share){holder_name(&holdings[i]), holdings[i].listed.resource->type->kind,
                                 1, holdings[i].bytes};
        resources += holdings[i].bytes;
    }
    for (const struct holder *holder = holders; holder < holders + holder_count; holder++) {
        if (holder->context)
            *next++ = (struct share){holder_name(&(struct holding){.context = holder->context}),
                                     "handle", holder->handles, holder->handle_bytes};
        handles += holder->handle_bytes;
    }
    call->result = totals_json(used, resources, handles);
    TRY(list_holders(call, shares, (size_t)(next - shares)));
    return list_largest(call, holdings, count);
}
