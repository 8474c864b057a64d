/* A row of signatures.def holds an op's name and its inputs, outputs and attributes as words:
 *
 *     an argument    NAME:[&][COUNT*]TYPE    & is a reference; TYPE is a dtype or an attribute
 *                    NAME:[&]TYPES...        as many tensors as that attribute lists types
 *     an attribute   NAME:KIND[>MINIMUM][=DEFAULT]
 *
 * In a default, each item of a list is followed by a comma, and strings, shapes and tensors are
 * percent-encoded bytes. A row is turned into an OpDef when it is first asked for, so that ops and
 * functions look alike to the rest of the daemon. */
#include "graph/signature.h"

#include <pthread.h>
#include <stdlib.h>

#include "graph/attr.h"
#include "graph/tfra.h"

#define STATEFUL true

struct row {
    const char *op, *inputs, *outputs, *attrs;
    bool is_stateful;
};

static const struct row sorted_rows[] = {
#include "graph/signatures.def"
};

static const struct row foreign_rows[] = {
#include "graph/foreign_signatures.def"
};

static struct {
    pthread_mutex_t lock;
    struct arena *arena;
    const Tensorflow__OpDef *_Atomic signatures[ARRAY_SIZE(sorted_rows) + ARRAY_SIZE(foreign_rows)];
} parsed = {.lock = PTHREAD_MUTEX_INITIALIZER};

static size_t occurrences(struct span text, char c)
{
    size_t count = 0;

    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == c;
    return count;
}

static size_t word_count(struct span words)
{
    return words.size ? occurrences(words, ' ') + 1 : 0;
}

static struct status *copy(struct arena *arena, struct span text, char **string)
{
    return (*string = arena_string(arena, text)) ? NULL : arena_failure(arena);
}

static struct status *parse_argument(struct arena *arena, struct span word,
                                     Tensorflow__OpDef__ArgDef *argument)
{
    tensorflow__op_def__arg_def__init(argument);
    TRY(copy(arena, span_take_until(&word, ':'), &argument->name));
    argument->is_ref = span_take_prefix(&word, "&");
    if (occurrences(word, '*'))
        TRY(copy(arena, span_take_until(&word, '*'), &argument->number_attr));
    if (occurrences(word, '.'))
        return copy(arena, span_take_until(&word, '.'), &argument->type_list_attr);
    argument->type = dtype_from_name(word);
    return argument->type ? NULL : copy(arena, word, &argument->type_attr);
}

static struct status *parse_arguments(struct arena *arena, struct span words,
                                      Tensorflow__OpDef__ArgDef ***arguments, size_t *count)
{
    *count = word_count(words);
    ARENA_TRY(arena, *arguments, *count);
    for (size_t i = 0; i < *count; i++) {
        ARENA_TRY(arena, (*arguments)[i], 1);
        TRY(parse_argument(arena, span_take_until(&words, ' '), (*arguments)[i]));
    }
    return NULL;
}

static struct status *parse_bytes(struct arena *arena, struct span text, ProtobufCBinaryData *bytes)
{
    ARENA_TRY(arena, bytes->data, text.size);
    for (size_t at = 0; at < text.size; at++) {
        uint64_t byte = (uint8_t)text.data[at];

        if (byte == '%' && span_to_unsigned((struct span){text.data + at + 1, 2}, 16, &byte))
            at += 2;
        bytes->data[bytes->len++] = (uint8_t)byte;
    }
    return NULL;
}

static struct status *parse_function(struct arena *arena, struct span text,
                                     Tensorflow__NameAttrList **function)
{
    ARENA_TRY(arena, *function, 1);
    tensorflow__name_attr_list__init(*function);
    return copy(arena, text, &(*function)->name);
}

static struct status *parse_item(struct arena *arena, const struct attr_kind *kind,
                                 struct span text, void *item)
{
    switch (kind->value_case) {
    case TENSORFLOW__ATTR_VALUE__VALUE_I:
        *(int64_t *)item = strtoll(text.data, NULL, 10);
        return NULL;
    case TENSORFLOW__ATTR_VALUE__VALUE_F:
        *(float *)item = strtof(text.data, NULL);
        return NULL;
    case TENSORFLOW__ATTR_VALUE__VALUE_B:
        *(protobuf_c_boolean *)item = span_equal(text, span_of("true"));
        return NULL;
    case TENSORFLOW__ATTR_VALUE__VALUE_TYPE:
        *(int32_t *)item = dtype_from_name(text);
        return NULL;
    case TENSORFLOW__ATTR_VALUE__VALUE_FUNC:
        return parse_function(arena, text, item);
    default:
        return parse_bytes(arena, text, item);
    }
}

static struct status *parse_default(struct arena *arena, const char *kind_name, struct span text,
                                    Tensorflow__AttrValue *value)
{
    bool is_list;
    const struct attr_kind *kind = attr_kind_find(kind_name, &is_list);

    tensorflow__attr_value__init(value);
    value->value_case = is_list ? TENSORFLOW__ATTR_VALUE__VALUE_LIST : kind->value_case;
    if (!is_list)
        return parse_item(arena, kind, text, &value->s); /* the members share an address */

    size_t count = occurrences(text, ',');
    char *items = arena_alloc(arena, count, kind->item_size);
    if (!items)
        return arena_failure(arena);
    ARENA_TRY(arena, value->list, 1);
    tensorflow__attr_value__list_value__init(value->list);
    memcpy((char *)value->list + kind->count_offset, &count, sizeof count);
    memcpy((char *)value->list + kind->items_offset, &items, sizeof items);
    for (size_t i = 0; i < count; i++)
        TRY(parse_item(arena, kind, span_take_until(&text, ','), items + i * kind->item_size));
    return NULL;
}

static struct status *parse_attr(struct arena *arena, struct span word,
                                 Tensorflow__OpDef__AttrDef *attr)
{
    bool has_default = occurrences(word, '=');
    struct span head = span_take_until(&word, '=');

    tensorflow__op_def__attr_def__init(attr);
    TRY(copy(arena, span_take_until(&head, ':'), &attr->name));
    TRY(copy(arena, span_take_until(&head, '>'), &attr->type));
    attr->has_minimum = head.size > 0;
    attr->minimum = head.size ? strtoll(head.data, NULL, 10) : 0;
    if (!has_default)
        return NULL;
    ARENA_TRY(arena, attr->default_value, 1);
    return parse_default(arena, attr->type, word, attr->default_value);
}

static struct status *parse_row(const struct row *row, size_t number)
{
    struct span attrs = span_of(row->attrs);
    Tensorflow__OpDef *def;

    if (!parsed.arena)
        TRY(arena_new(&parsed.arena));

    struct arena *arena = parsed.arena;
    ARENA_TRY(arena, def, 1);
    tensorflow__op_def__init(def);
    def->name = (char *)row->op;
    def->is_stateful = row->is_stateful;
    TRY(parse_arguments(arena, span_of(row->inputs), &def->input_arg, &def->n_input_arg));
    TRY(parse_arguments(arena, span_of(row->outputs), &def->output_arg, &def->n_output_arg));
    def->n_attr = word_count(attrs);
    ARENA_TRY(arena, def->attr, def->n_attr);
    for (size_t i = 0; i < def->n_attr; i++) {
        ARENA_TRY(arena, def->attr[i], 1);
        TRY(parse_attr(arena, span_take_until(&attrs, ' '), def->attr[i]));
    }
    parsed.signatures[number] = def;
    return NULL;
}

static int compare_op(const void *op, const void *row)
{
    return strcmp(op, ((const struct row *)row)->op);
}

/* Also sets the row's place among the parsed signatures. */
static const struct row *find_row(const char *op, size_t *number)
{
    const struct row *row =
        bsearch(op, sorted_rows, ARRAY_SIZE(sorted_rows), sizeof *row, compare_op);

    if (row) {
        *number = (size_t)(row - sorted_rows);
        return row;
    }
    for (size_t i = 0; i < ARRAY_SIZE(foreign_rows); i++) {
        if (string_equal(op, foreign_rows[i].op)) {
            *number = ARRAY_SIZE(sorted_rows) + i;
            return &foreign_rows[i];
        }
    }
    return NULL;
}

struct status *signature_find(const char *op, const Tensorflow__OpDef **signature)
{
    size_t number;
    const struct row *row = find_row(op, &number);

    if (row && !parsed.signatures[number]) {
        pthread_mutex_lock(&parsed.lock);
        struct status *status = parsed.signatures[number] ? NULL : parse_row(row, number);
        pthread_mutex_unlock(&parsed.lock);
        TRY(status);
    }
    *signature = row ? parsed.signatures[number] : NULL;
    return NULL;
}
