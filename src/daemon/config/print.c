#include "daemon/config/settings.h"

#define INDENT 4

static void print_string(struct buffer *text, const char *string)
{
    buffer_append(text, "\"", 1);
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            buffer_printf(text, "\\x%02x", *c);
        else
            buffer_printf(text, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    buffer_append(text, "\"", 1);
}

static void print_list(struct buffer *text, json_t *strings)
{
    buffer_printf(text, "[");
    for (size_t i = 0; i < json_array_size(strings); i++) {
        buffer_printf(text, "%s ", i ? "," : "");
        print_string(text, json_string_value(json_array_get(strings, i)));
    }
    buffer_printf(text, " ]");
}

static void print_member(struct buffer *text, int indent, const char *name, json_t *value)
{
    const char *key;
    json_t *member;

    buffer_printf(text, "%*s%s = ", indent, "", name);
    if (json_is_object(value)) {
        buffer_printf(text, "{\n");
        json_object_foreach (value, key, member)
            print_member(text, indent + INDENT, key, member);
        buffer_printf(text, "%*s}", indent, "");
    } else if (json_is_array(value)) {
        print_list(text, value);
    } else if (json_is_string(value)) {
        print_string(text, json_string_value(value));
    } else if (json_is_integer(value)) {
        buffer_printf(text, "%lld", json_integer_value(value));
    } else {
        buffer_printf(text, "%s", json_is_true(value) ? "true" : "false");
    }
    buffer_printf(text, ";\n");
}

void config_print(const struct config *config, struct buffer *text)
{
    struct span open = {0};

    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        struct span member = span_of(setting->name), group = span_take_until(&member, '.');

        if (!span_equal(group, open))
            buffer_printf(text, "%s%.*s = {\n", open.size ? "};\n" : "", SPAN_ARGS(group));
        open = group;
        print_member(text, INDENT, member.data, json_object_get(config->values, setting->name));
    }
    buffer_printf(text, "};\n");
}
