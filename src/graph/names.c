#include "graph/names.h"

#include <limits.h>
#include <stdlib.h>

#include "base/memory.h"

static bool parse_index(struct span text, int *index)
{
    uint64_t value;

    if (span_equal(text, span_of("*")))
        return true;
    if (!span_to_unsigned(text, 10, &value) || value > INT_MAX)
        return false;
    *index = (int)value;
    return true;
}

static bool parse_word(struct span text, struct span *word)
{
    if (!span_equal(text, span_of("*")))
        *word = text;
    return text.size > 0;
}

static bool parse_part(struct span part, struct device_name *name)
{
    if (span_take_prefix(&part, "job:"))
        return parse_word(part, &name->job);
    if (span_take_prefix(&part, "replica:"))
        return parse_index(part, &name->replica);
    if (span_take_prefix(&part, "task:"))
        return parse_index(part, &name->task);
    if (span_take_prefix(&part, "device:"))
        return parse_word(span_take_until(&part, ':'), &name->type) &&
               (!part.size || parse_index(part, &name->id));

    if (span_take_prefix(&part, "cpu:") || span_take_prefix(&part, "CPU:"))
        name->type = span_of("CPU");
    else if (span_take_prefix(&part, "gpu:") || span_take_prefix(&part, "GPU:"))
        name->type = span_of("GPU");
    else
        return false;
    return parse_index(part, &name->id);
}

bool device_name_parse(struct span text, struct device_name *name)
{
    *name = (struct device_name){.replica = NAME_UNSET, .task = NAME_UNSET, .id = NAME_UNSET};
    if (text.size && !span_take_prefix(&text, "/"))
        return false;
    while (text.size)
        if (!parse_part(span_take_until(&text, '/'), name))
            return false;
    return true;
}

static bool words_agree(struct span a, struct span b)
{
    return !a.size || !b.size || span_equal(a, b);
}

static bool indices_agree(int a, int b)
{
    return a == NAME_UNSET || b == NAME_UNSET || a == b;
}

bool device_names_agree(const struct device_name *a, const struct device_name *b)
{
    return words_agree(a->job, b->job) && indices_agree(a->replica, b->replica) &&
           indices_agree(a->task, b->task) && words_agree(a->type, b->type) &&
           indices_agree(a->id, b->id);
}

void device_name_complete(struct device_name *name, const struct device_name *other)
{
    name->job = name->job.size ? name->job : other->job;
    name->replica = name->replica != NAME_UNSET ? name->replica : other->replica;
    name->task = name->task != NAME_UNSET ? name->task : other->task;
    name->type = name->type.size ? name->type : other->type;
    name->id = name->id != NAME_UNSET ? name->id : other->id;
}

void device_name_print(const struct device_name *name, struct buffer *text)
{
    struct span type = name->type.size ? name->type : span_of("*");

    if (name->job.size)
        buffer_printf(text, "/job:%.*s", SPAN_ARGS(name->job));
    if (name->replica != NAME_UNSET)
        buffer_printf(text, "/replica:%d", name->replica);
    if (name->task != NAME_UNSET)
        buffer_printf(text, "/task:%d", name->task);
    if (name->id != NAME_UNSET)
        buffer_printf(text, "/device:%.*s:%d", SPAN_ARGS(type), name->id);
    else if (name->type.size)
        buffer_printf(text, "/device:%.*s:*", SPAN_ARGS(type));
}

struct span device_task(struct span device)
{
    const char *last = device.size ? memrchr(device.data, '/', device.size) : NULL;

    return (struct span){device.data, last ? (size_t)(last - device.data) : device.size};
}

static bool is_full(const struct device_name *name)
{
    return name->job.size && name->type.size && name->replica != NAME_UNSET &&
           name->task != NAME_UNSET && name->id != NAME_UNSET;
}

struct status *rendezvous_key_parse(struct span text, struct rendezvous_key *key)
{
    struct span rest = text;

    key->sender = span_take_until(&rest, ';');
    struct span incarnation = span_take_until(&rest, ';');
    key->receiver = span_take_until(&rest, ';');
    key->tensor = span_take_until(&rest, ';');
    key->position = rest;

    if (text.size > RENDEZVOUS_KEY_MAX || !key->receiver.size || !key->tensor.size || !rest.size ||
        !span_to_unsigned(incarnation, 16, &key->incarnation) ||
        !device_name_parse(key->sender, &key->source) || !is_full(&key->source))
        return invalid_argument("Invalid rendezvous key: %.*s", SPAN_ARGS(text));
    return NULL;
}

bool rendezvous_key_is_sibling(struct span text, struct span parsed)
{
    struct span rest = parsed;

    span_take_until(&rest, ';');
    span_take_until(&rest, ';');

    size_t shared = parsed.size - rest.size;
    if (!shared || text.size < shared || text.size > RENDEZVOUS_KEY_MAX ||
        memcmp(text.data, parsed.data, shared) != 0)
        return false;
    rest = (struct span){text.data + shared, text.size - shared};

    struct span receiver = span_take_until(&rest, ';'), tensor = span_take_until(&rest, ';');
    return receiver.size && tensor.size && rest.size;
}

static struct status *check_distinct(const struct span *keys, size_t count)
{
    struct span *sorted = mem_resize(NULL, count, sizeof *sorted);
    struct status *status = NULL;

    if (!sorted)
        return status_no_memory();
    memcpy(sorted, keys, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, span_order);
    for (size_t i = 1; i < count && !status; i++)
        if (span_equal(sorted[i - 1], sorted[i]))
            status = invalid_argument("a fused receive repeats the key %.*s", SPAN_ARGS(sorted[i]));
    mem_free(sorted);
    return status;
}

struct status *rendezvous_keys_check_group(const struct span *keys, size_t count)
{
    struct rendezvous_key key;
    struct span first = {0};

    for (size_t i = 0; i < count; i++) {
        TRY(rendezvous_key_parse(keys[i], &key));
        struct span task = device_task(key.sender);

        first = i ? first : task;
        if (!span_equal(task, first))
            return invalid_argument("a fused receive has keys of two tasks: %.*s and %.*s",
                                    SPAN_ARGS(first), SPAN_ARGS(task));
    }
    return count ? check_distinct(keys, count) : NULL;
}

static bool text_fits(struct span part, struct span whole)
{
    return !part.size || span_equal(part, whole);
}

static bool number_fits(int part, int whole)
{
    return part == NAME_UNSET || part == whole;
}

bool device_name_fits(struct span partial, struct span name)
{
    struct device_name part, whole;

    if (!partial.size || span_equal(partial, name))
        return true;
    return device_name_parse(partial, &part) && device_name_parse(name, &whole) &&
           text_fits(part.job, whole.job) && number_fits(part.replica, whole.replica) &&
           number_fits(part.task, whole.task) && text_fits(part.type, whole.type) &&
           number_fits(part.id, whole.id);
}
