#include "graph/attr.h"

#include <inttypes.h>

typedef Tensorflow__AttrValue__ListValue list_value;

#define KIND(name, tag, member)                                                                    \
    {                                                                                              \
        name, TENSORFLOW__ATTR_VALUE__VALUE_##tag, offsetof(list_value, n_##member),               \
            offsetof(list_value, member), sizeof(((list_value *)0)->member[0])                     \
    }

static const struct attr_kind kinds[] = {
    KIND("type", TYPE, type),       KIND("int", I, i),        KIND("bool", B, b),
    KIND("string", S, s),           KIND("float", F, f),      KIND("shape", SHAPE, shape),
    KIND("tensor", TENSOR, tensor), KIND("func", FUNC, func),
};

static const Tensorflow__AttrValue no_value = TENSORFLOW__ATTR_VALUE__INIT;

const struct attr_kind *attr_kind_find(const char *name, bool *is_list)
{
    struct span text = span_of(name);

    *is_list = span_take_prefix(&text, "list(");
    text = span_take_until(&text, ')');
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (span_equal(text, span_of(kinds[i].name)))
            return &kinds[i];
    return NULL;
}

const Tensorflow__AttrValue *attrs_find(struct attrs attrs, const char *name)
{
    for (size_t i = attrs.count; i-- > 0;)
        if (string_equal(attrs.entries[i]->key, name))
            return attrs.entries[i]->value ? attrs.entries[i]->value : &no_value;
    return NULL;
}

bool attrs_flag(struct attrs attrs, const char *name)
{
    const Tensorflow__AttrValue *value = attrs_find(attrs, name);

    return value && value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_B && value->b;
}

const list_value *attr_list(const Tensorflow__AttrValue *value)
{
    static const list_value empty = TENSORFLOW__ATTR_VALUE__LIST_VALUE__INIT;

    return value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_LIST ? value->list : &empty;
}

static size_t list_length(const list_value *list, const struct attr_kind *kind)
{
    size_t length;

    memcpy(&length, (const char *)list + kind->count_offset, sizeof length);
    return length;
}

static bool is_list_of(const Tensorflow__AttrValue *value, const struct attr_kind *kind)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (&kinds[i] != kind && list_length(attr_list(value), &kinds[i]))
            return false;
    return value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_LIST ||
           value->value_case == TENSORFLOW__ATTR_VALUE__VALUE__NOT_SET;
}

static struct status *check_types(const int32_t *types, size_t count,
                                  const Tensorflow__OpDef__AttrDef *declared)
{
    const Tensorflow__AttrValue *standard = declared->default_value;
    bool may_be_unset = standard && standard->value_case == TENSORFLOW__ATTR_VALUE__VALUE_TYPE &&
                        standard->type == DT_INVALID;

    for (size_t i = 0; i < count; i++)
        if (!dtype_is_valid(types[i]) && !(types[i] == DT_INVALID && may_be_unset))
            return invalid_argument("attribute '%s' has the invalid dtype %" PRId32, declared->name,
                                    types[i]);
    return NULL;
}

struct status *attr_check(const Tensorflow__AttrValue *value,
                          const Tensorflow__OpDef__AttrDef *declared)
{
    bool is_list;
    const struct attr_kind *kind = attr_kind_find(declared->type, &is_list);

    if (!kind || (is_list ? !is_list_of(value, kind) : value->value_case != kind->value_case))
        return invalid_argument("attribute '%s' must be of the kind %s", declared->name,
                                declared->type);

    if (declared->has_minimum && (is_list || kind->value_case == TENSORFLOW__ATTR_VALUE__VALUE_I)) {
        int64_t measure = is_list ? (int64_t)list_length(attr_list(value), kind) : value->i;

        if (measure < declared->minimum)
            return invalid_argument("attribute '%s' has %s %" PRId64 ", below its minimum %" PRId64,
                                    declared->name, is_list ? "length" : "value", measure,
                                    declared->minimum);
    }
    if (value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_TYPE)
        return check_types(&value->type, 1, declared);
    return check_types(attr_list(value)->type, attr_list(value)->n_type, declared);
}

static bool has_placeholder(struct attrs attrs);

static bool value_has_placeholder(const Tensorflow__AttrValue *value)
{
    for (size_t i = 0; i < attr_list(value)->n_func; i++)
        if (has_placeholder(ATTRS_OF(value->list->func[i])))
            return true;
    return value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_PLACEHOLDER ||
           (value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_FUNC &&
            has_placeholder(ATTRS_OF(value->func)));
}

static bool has_placeholder(struct attrs attrs)
{
    for (size_t i = 0; i < attrs.count; i++)
        if (attrs.entries[i]->value && value_has_placeholder(attrs.entries[i]->value))
            return true;
    return false;
}

/* Points the pointer at `where` to a copy of what it points to. */
static struct status *unshare(struct arena *arena, void *where, size_t size)
{
    void *original, *copy = arena_reserve(arena, size);

    if (!copy)
        return arena_failure(arena);
    memcpy(&original, where, sizeof original);
    if (size)
        memcpy(copy, original, size);
    memcpy(where, &copy, sizeof copy);
    return NULL;
}

static struct status *substitute_function(struct arena *arena, Tensorflow__NameAttrList **function,
                                          struct attrs caller)
{
    struct attrs attrs = ATTRS_OF(*function);

    TRY(attrs_substitute(arena, &attrs, caller));
    TRY(unshare(arena, function, sizeof **function));
    (*function)->attr = attrs.entries;
    return NULL;
}

static struct status *substitute_value(struct arena *arena, Tensorflow__AttrValue **value,
                                       struct attrs caller)
{
    if ((*value)->value_case == TENSORFLOW__ATTR_VALUE__VALUE_PLACEHOLDER) {
        const Tensorflow__AttrValue *given = attrs_find(caller, (*value)->placeholder);

        if (!given)
            return invalid_argument("no caller gives the attribute '%s'", (*value)->placeholder);
        *value = (Tensorflow__AttrValue *)given;
        return NULL;
    }
    TRY(unshare(arena, value, sizeof **value));
    if ((*value)->value_case == TENSORFLOW__ATTR_VALUE__VALUE_FUNC)
        return substitute_function(arena, &(*value)->func, caller);

    TRY(unshare(arena, &(*value)->list, sizeof(list_value)));
    list_value *list = (*value)->list;
    TRY(unshare(arena, &list->func, list->n_func * sizeof list->func[0]));
    for (size_t i = 0; i < list->n_func; i++)
        TRY(substitute_function(arena, &list->func[i], caller));
    return NULL;
}

struct status *attrs_substitute(struct arena *arena, struct attrs *attrs, struct attrs caller)
{
    Tensorflow__AttrEntry **entries = attrs->entries;

    if (!has_placeholder(*attrs))
        return NULL;
    TRY(unshare(arena, &entries, attrs->count * sizeof entries[0]));
    for (size_t i = 0; i < attrs->count; i++) {
        if (entries[i]->value && value_has_placeholder(entries[i]->value)) {
            TRY(unshare(arena, &entries[i], sizeof *entries[i]));
            TRY(substitute_value(arena, &entries[i]->value, caller));
        }
    }
    attrs->entries = entries;
    return NULL;
}

struct status *attrs_add(struct arena *arena, struct attrs *attrs, const char *name,
                         Tensorflow__AttrValue value)
{
    Tensorflow__AttrEntry **entries, *added;

    ARENA_TRY(arena, entries, attrs->count + 1);
    ARENA_TRY(arena, added, 1);
    tensorflow__attr_entry__init(added);
    added->key = (char *)name;
    ARENA_TRY(arena, added->value, 1);
    *added->value = value;
    for (size_t i = 0; i < attrs->count; i++)
        entries[i] = attrs->entries[i];
    entries[attrs->count] = added;
    *attrs = (struct attrs){entries, attrs->count + 1};
    return NULL;
}

struct status *attrs_set(struct arena *arena, struct attrs *attrs, const char *name,
                         Tensorflow__AttrValue value)
{
    size_t kept = 0;

    TRY(attrs_add(arena, attrs, name, value));
    for (size_t i = 0; i < attrs->count; i++)
        if (i == attrs->count - 1 || !string_equal(attrs->entries[i]->key, name))
            attrs->entries[kept++] = attrs->entries[i];
    attrs->count = kept;
    return NULL;
}

#define RETURN_ATTR(tag, member, content)                                                          \
    Tensorflow__AttrValue attr = no_value;                                                         \
    attr.value_case = TENSORFLOW__ATTR_VALUE__VALUE_##tag;                                         \
    attr.member = content;                                                                         \
    return attr

Tensorflow__AttrValue attr_of_int(int64_t value)
{
    RETURN_ATTR(I, i, value);
}

Tensorflow__AttrValue attr_of_bool(bool value)
{
    RETURN_ATTR(B, b, value);
}

Tensorflow__AttrValue attr_of_type(enum dtype value)
{
    RETURN_ATTR(TYPE, type, value);
}

Tensorflow__AttrValue attr_of_string(struct span value)
{
    RETURN_ATTR(S, s, bytes_of_span(value));
}

Tensorflow__AttrValue attr_of_tensor(struct span encoded)
{
    RETURN_ATTR(TENSOR, tensor, bytes_of_span(encoded));
}

void attrs_fingerprint(struct attrs attrs, const Tensorflow__OpDef *signature,
                       struct wire_writer *writer)
{
    for (size_t i = 0; i < signature->n_attr; i++) {
        const Tensorflow__AttrValue *value = attrs_find(attrs, signature->attr[i]->name);

        if (value)
            message_encode_field(writer, i + 1, value);
    }
}
