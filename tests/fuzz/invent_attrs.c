#include <inttypes.h>

#include "fuzz/invent.h"

struct invention {
    struct theme *theme;
    const struct kernel *kernel;
    const Tensorflow__OpDef *signature;
    const Tensorflow__OpDef__AttrDef *attr;
    struct buffer text;
};

static bool is_index_type(const char *name)
{
    return (name[0] == 'T' && name[1] &&
            !is_among(name, " Tparams Tin Tout Toutput_types Tcomponents Tvalues Tkeys Tcond Ta Tb "
                            "Tinput ")) ||
           is_among(name,
                    " Index S index_type out_idx out_type output_type shape_type shape_dtype ");
}

static enum dtype invent_type(struct invention *self)
{
    struct choices *choices = &self->theme->choices;
    uint64_t allowed = ~(uint64_t)0;
    enum dtype dtype = self->theme->dtype;

    for (size_t i = 0; i < ARRAY_SIZE(self->kernel->types) && self->kernel->types[i].attr; i++)
        if (string_equal(self->kernel->types[i].attr, self->attr->name))
            allowed = self->kernel->types[i].dtypes;
    if (is_index_type(self->attr->name))
        dtype = one_in(choices, 2) ? DT_INT32 : DT_INT64;
    if (is_among(self->attr->name, " key_dtype Tkeys ") ||
        (is_among(self->attr->name, " Tin ") && strstr(self->kernel->op, "Table")))
        dtype = self->theme->width == 1 ? DT_STRING : DT_INT64;
    if (one_in(choices, 20) || is_among(self->attr->name, " DstT "))
        dtype = 1 + choose(choices, DT_REFERENCE - 1);
    if (!dtype_in(dtype, allowed) && dtype_in(DT_FLOAT, allowed) && one_in(choices, 2))
        dtype = DT_FLOAT;
    for (int tries = 0; tries < 64 && !dtype_in(dtype, allowed); tries++)
        dtype = 1 + choose(choices, DT_REFERENCE - 1);
    return dtype;
}

static bool counts_tensors(const Tensorflow__OpDef *signature, const char *attr)
{
    for (size_t i = 0; i < signature->n_input_arg + signature->n_output_arg; i++)
        if (string_equal(attr,
                         i < signature->n_input_arg
                             ? signature->input_arg[i]->number_attr
                             : signature->output_arg[i - signature->n_input_arg]->number_attr))
            return true;
    return false;
}

static int64_t invent_int_attr(struct invention *self)
{
    struct theme *theme = self->theme;
    int64_t value = invent_integer(theme);

    if (counts_tensors(self->signature, self->attr->name))
        value = (int64_t)(one_in(&theme->choices, 4) ? choose(&theme->choices, 5) : theme->width);
    else if (strstr(self->attr->name, "_mask") && one_in(&theme->choices, 2))
        value = 0;
    return self->attr->has_minimum && self->attr->type[0] == 'i' ? MAX(value, self->attr->minimum)
                                                                 : value;
}

static void write_shape(struct invention *self)
{
    struct choices *choices = &self->theme->choices;
    struct shape shape = invent_shape(self->theme, "", one_in(choices, 4) ? "other" : "");

    if (one_in(choices, 8)) {
        buffer_printf(&self->text, "?");
        return;
    }
    buffer_printf(&self->text, "[");
    for (int i = 0; i < shape.rank; i++)
        buffer_printf(&self->text, "%s%" PRId64, i ? "," : "",
                      one_in(choices, 12) ? -1 : shape.dims[i]);
    buffer_printf(&self->text, "]");
}

static void write_item(struct invention *self, const struct attr_kind *kind)
{
    static const char *const functions[] = {"same", "same", "test", "endless", "pair", "missing"};
    struct theme *theme = self->theme;

    switch (kind->value_case) {
    case TENSORFLOW__ATTR_VALUE__VALUE_TYPE:
        buffer_printf(&self->text, "%s%s", one_in(&theme->choices, 64) ? "&" : "",
                      dtype_name(invent_type(self)));
        break;
    case TENSORFLOW__ATTR_VALUE__VALUE_I:
        buffer_printf(&self->text, "%" PRId64, invent_int_attr(self));
        break;
    case TENSORFLOW__ATTR_VALUE__VALUE_F:
        buffer_printf(&self->text, "%g", invent_real(theme));
        break;
    case TENSORFLOW__ATTR_VALUE__VALUE_B:
        buffer_printf(&self->text, "%s", one_in(&theme->choices, 2) ? "true" : "false");
        break;
    case TENSORFLOW__ATTR_VALUE__VALUE_SHAPE:
        write_shape(self);
        break;
    case TENSORFLOW__ATTR_VALUE__VALUE_FUNC:
        /* A loop that never ends would take all the time. */
        buffer_printf(&self->text, "%s",
                      string_equal(self->attr->name, "cond") ? "test"
                                                             : PICK(&theme->choices, functions));
        break;
    default:
        buffer_printf(&self->text, "%s", invent_string(theme, self->attr->name));
    }
}

static void add_functions(struct blueprint *blueprint, const char *type)
{
    blueprint_add(blueprint, "def same x:%s -> y:%s=x; end", type, type);
    blueprint_add(blueprint, "def pair a:%s b:%s -> c:%s=b d:%s=a; end", type, type, type, type);
    blueprint_add(blueprint, "def test x:%s -> y:bool=no:output:0; no = bool 0; end", type);
    blueprint_add(blueprint, "def endless x:%s -> y:%s=again:y:0; again = endless x; end", type,
                  type);
}

static void invent_attr(struct invention *self, struct blueprint *blueprint,
                        Tensorflow__NodeDef *node)
{
    struct theme *theme = self->theme;
    bool is_list;
    const struct attr_kind *kind = attr_kind_find(self->attr->type, &is_list);
    size_t count = !is_list                     ? 1
                   : one_in(&theme->choices, 6) ? choose(&theme->choices, 5)
                                                : theme->width;

    if (kind->value_case == TENSORFLOW__ATTR_VALUE__VALUE_TENSOR) {
        struct tensor *tensor = invent_tensor(theme, theme->dtype, SHAPE_SCALAR);

        if (tensor)
            blueprint_tensor_attr(blueprint, node, self->attr->name, tensor);
        object_unref(tensor);
        return;
    }
    if (kind->value_case == TENSORFLOW__ATTR_VALUE__VALUE_FUNC)
        add_functions(blueprint, dtype_name(theme->dtype));
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&self->text, "%s", i ? "," : "");
        write_item(self, kind);
    }
    blueprint_attr(blueprint, node, self->attr->name, self->attr->type, buffer_span(&self->text));
    buffer_done(&self->text);
}

void invent_attrs(struct theme *theme, const struct kernel *kernel,
                  const Tensorflow__OpDef *signature, struct blueprint *blueprint,
                  Tensorflow__NodeDef *node)
{
    struct invention self = {theme, kernel, signature};

    for (size_t i = 0; i < signature->n_attr; i++) {
        self.attr = signature->attr[i];
        /* The default stream is the fuzzer's own stderr. */
        if (!self.attr->default_value || one_in(&theme->choices, 2) ||
            string_equal(self.attr->name, "output_stream"))
            invent_attr(&self, blueprint, node);
    }
}
