#include "kernels/flow/edge.h"

#include <inttypes.h>
#include <stdio.h>

#include "exec/run.h"

#define OUTSIDE_LOOPS "0:0"

struct status *edge_init(struct edge *edge, struct arena *arena, const struct edge_names *names)
{
    struct buffer key = {0};

    buffer_append(&key, names->sender.data, names->sender.size);
    buffer_printf(&key, ";%016" PRIx64 ";", (uint64_t)names->incarnation);
    buffer_append(&key, names->receiver.data, names->receiver.size);
    buffer_append(&key, ";", 1);
    buffer_append(&key, names->tensor.data, names->tensor.size);
    buffer_printf(&key, ";" OUTSIDE_LOOPS);
    TRY(arena_take_array(arena, &key, 1, &edge->key.data, &edge->key.size));
    if (!utf8_is_valid(edge->key) || strlen(edge->key.data) != edge->key.size)
        return invalid_argument("the names in a transfer hold a NUL or are not UTF-8");
    edge->last_size = SIZE_MAX;
    return rendezvous_key_parse(edge->key, &edge->parsed);
}

struct status *edge_key(const struct edge *edge, struct kernel_call *call, struct span *key)
{
    size_t prefix = edge->key.size - (sizeof OUTSIDE_LOOPS - 1);
    const size_t room = sizeof "18446744073709551615:9223372036854775807";
    uint64_t frame;
    int64_t iteration;
    char *text;

    kernel_position(call, &frame, &iteration);
    if (!frame && !iteration) {
        *key = edge->key;
        return NULL;
    }
    TRY(kernel_scratch(call, (int64_t)(prefix + room), 1, &text));
    memcpy(text, edge->key.data, prefix);
    snprintf(text + prefix, room, "%" PRIu64 ":%" PRId64, frame, iteration);
    *key = span_of(text);
    return NULL;
}
