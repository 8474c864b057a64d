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

static void print_member(struct buffer *text, int indent, const char *name, json_t *value);

static void print_group(struct buffer *text, int indent, json_t *group)
{
    const char *key;
    json_t *member;

    buffer_printf(text, "{\n");
    json_object_foreach (group, key, member)
        print_member(text, indent + INDENT, key, member);
    buffer_printf(text, "%*s}", indent, "");
}

static void print_groups(struct buffer *text, int indent, json_t *groups)
{
    buffer_printf(text, "( ");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        buffer_printf(text, "%s", i ? ", " : "");
        print_group(text, indent, json_array_get(groups, i));
    }
    buffer_printf(text, " )");
}

static void print_member(struct buffer *text, int indent, const char *name, json_t *value)
{
    buffer_printf(text, "%*s%s = ", indent, "", name);
    if (json_is_object(value))
        print_group(text, indent, value);
    else if (json_is_object(json_array_get(value, 0)))
        print_groups(text, indent, value);
    else if (json_is_array(value))
        print_list(text, value);
    else if (json_is_string(value))
        print_string(text, json_string_value(value));
    else if (json_is_integer(value))
        buffer_printf(text, "%lld", json_integer_value(value));
    else
        buffer_printf(text, "%s", json_is_true(value) ? "true" : "false");
    buffer_printf(text, ";\n");
}

void config_print(const struct config *config, struct buffer *text)
{
    struct span open = {0};

    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        const char *dot = strchr(setting->name, '.');
        struct span group = {setting->name, dot ? (size_t)(dot - setting->name) : 0};

        if (open.size && !span_equal(group, open))
            buffer_printf(text, "};\n");
        if (group.size && !span_equal(group, open))
            buffer_printf(text, "%.*s = {\n", SPAN_ARGS(group));
        open = group;
        print_member(text, dot ? INDENT : 0, dot ? dot + 1 : setting->name,
                     json_object_get(config->values, setting->name));
    }
    buffer_printf(text, "%s", open.size ? "};\n" : "");
}
