#include "admin/call.h"

json_t *admin_result_list(struct admin_call *call, const char *key)
{
    call->result = json_pack("{s[]}", key);
    return json_object_get(call->result, key);
}

struct status *admin_append(json_t *list, json_t *item)
{
    return json_array_append_new(list, item) < 0 ? status_no_memory() : NULL;
}

json_t *admin_text(struct admin_call *call, const char *text)
{
    char *copy = arena_string(call->arena, span_of(text));

    if (copy)
        utf8_repair(copy);
    return json_string(copy);
}
