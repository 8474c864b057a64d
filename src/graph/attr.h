/* The attributes of a node or of a call. They are borrowed from a message, and read-only. */
#pragma once

#include "base/message.h"
#include "proto/graph.pb-c.h"
#include "tensor/dtype.h"

struct attrs {
    Tensorflow__AttrEntry **entries;
    size_t count;
};

/* Of a NodeDef, a NameAttrList or anything else with a map called `attr`. */
#define ATTRS_OF(message) ((struct attrs){(message)->attr, (message)->n_attr})

/* NULL if absent. Of two with one name the last counts, as in any protobuf map. */
const Tensorflow__AttrValue *attrs_find(struct attrs attrs, const char *name);

/* Whether the attribute is there and is the boolean true. */
bool attrs_flag(struct attrs attrs, const char *name);

/* Never NULL: an empty list may be left out on the wire. */
const Tensorflow__AttrValue__ListValue *attr_list(const Tensorflow__AttrValue *value);

/* Where values of one kind are in an AttrValue and in a ListValue. */
struct attr_kind {
    const char *name;
    Tensorflow__AttrValue__ValueCase value_case;
    size_t count_offset, items_offset, item_size;
};

/* `name` is as a signature spells it: "int", "list(type)". NULL if it is no kind. */
const struct attr_kind *attr_kind_find(const char *name, bool *is_list);

/* Checks the kind, the minimum, and that types are dtypes. As in TensorFlow none may be a
 * reference, so a kernel gets one only where its signature says so. */
MUST_USE struct status *attr_check(const Tensorflow__AttrValue *value,
                                   const Tensorflow__OpDef__AttrDef *declared);

/* Replaces the placeholders in `*attrs` by the caller's values, in a copy if there are any. */
MUST_USE struct status *attrs_substitute(struct arena *arena, struct attrs *attrs,
                                         struct attrs caller);

/* Points `*attrs` at a copy with one more. `name` and what `value` points to are borrowed. */
MUST_USE struct status *attrs_add(struct arena *arena, struct attrs *attrs, const char *name,
                                  Tensorflow__AttrValue value);

/* As attrs_add, and drops any attribute that had the name. */
MUST_USE struct status *attrs_set(struct arena *arena, struct attrs *attrs, const char *name,
                                  Tensorflow__AttrValue value);

Tensorflow__AttrValue attr_of_int(int64_t value);
Tensorflow__AttrValue attr_of_bool(bool value);
Tensorflow__AttrValue attr_of_type(enum dtype value);
Tensorflow__AttrValue attr_of_string(struct span value);
Tensorflow__AttrValue attr_of_tensor(struct span encoded);

/* Appends bytes that are equal for equal values of the attributes that `signature` declares. */
void attrs_fingerprint(struct attrs attrs, const Tensorflow__OpDef *signature,
                       struct wire_writer *writer);
