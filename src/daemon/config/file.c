#include "daemon/config/file.h"

#include <libconfig.h>
#include <stdio.h>

#include "base/nearest.h"
#include "daemon/config/settings.h"

#define NAME_SIZE 256

/* NULL if a string is not UTF-8. The source holds no numbers, and its nesting is bounded. */
static json_t *to_json(const config_setting_t *node)
{
    if (config_setting_type(node) == CONFIG_TYPE_BOOL)
        return json_boolean(config_setting_get_bool(node));
    if (config_setting_is_scalar(node))
        return json_string(config_setting_get_string(node));

    bool is_group = config_setting_is_group(node);
    json_t *value = is_group ? json_object() : json_array();
    for (int i = 0; i < config_setting_length(node); i++) {
        const config_setting_t *child = config_setting_get_elem(node, i);

        if (is_group ? json_object_set_new(value, config_setting_name(child), to_json(child))
                     : json_array_append_new(value, to_json(child))) {
            json_decref(value);
            return NULL;
        }
    }
    return value;
}

static const char *member_of(const struct setting *setting)
{
    const char *dot = strchr(setting->name, '.');

    return dot ? dot + 1 : setting->name;
}

static bool is_setting(const char *name)
{
    for (size_t i = 0; i < setting_count; i++)
        if (string_equal(settings[i].name, name))
            return true;
    return false;
}

static struct status *unknown_setting(const char *name, const char *member)
{
    struct nearest nearest = {.typed = name};

    for (size_t i = 0; i < setting_count; i++)
        nearest_offer(&nearest, settings[i].name, settings[i].name);
    /* The right name in the wrong group is nearer than a misspelling. */
    nearest.typed = member;
    for (size_t i = 0; i < setting_count; i++)
        if (!nearest.name || string_equal(member, member_of(&settings[i])))
            nearest_offer(&nearest, settings[i].name, member_of(&settings[i]));
    return nearest_suggest(&nearest, invalid_argument("unknown setting %s", name));
}

static struct status *add_setting(const char *name, const config_setting_t *node, json_t *values,
                                  json_t *lines)
{
    if (!is_setting(name))
        return unknown_setting(name, config_setting_name(node));
    if (json_object_set_new(values, name, to_json(node)) < 0)
        return invalid_argument("%s: the text is not UTF-8", name);
    if (json_object_set_new(lines, name, json_integer(config_setting_source_line(node))) < 0)
        return status_no_memory();
    return NULL;
}

static struct status *check_group(const config_setting_t *node)
{
    const char *name = config_setting_name(node);
    struct nearest nearest = {.typed = name};
    char best[NAME_SIZE];

    for (size_t i = 0; i < setting_count; i++) {
        char group[NAME_SIZE];

        snprintf(group, sizeof group, "%.*s", (int)strcspn(settings[i].name, "."),
                 settings[i].name);
        if (string_equal(group, name))
            return config_setting_is_group(node)
                       ? NULL
                       : invalid_argument("%s is a group: write %s = { ... };", name, name);
        nearest_offer(&nearest, group, group);
        if (nearest.name == group)
            nearest.name = memcpy(best, group, sizeof best);
    }
    if (!nearest.name || !config_setting_is_group(node))
        return unknown_setting(name, name);
    return nearest_suggest(&nearest, invalid_argument("unknown group %s", name));
}

static struct status *add_group(const struct source *source, const config_setting_t *group,
                                json_t *values, json_t *lines)
{
    const char *group_name = config_setting_name(group);
    int line = config_setting_source_line(group);

    if (is_setting(group_name))
        return source_blame(source, line, add_setting(group_name, group, values, lines));
    TRY(source_blame(source, line, check_group(group)));
    for (int i = 0; i < config_setting_length(group); i++) {
        const config_setting_t *member = config_setting_get_elem(group, i);
        char name[NAME_SIZE];

        snprintf(name, sizeof name, "%s.%s", group_name, config_setting_name(member));
        TRY(source_blame(source, config_setting_source_line(member),
                         add_setting(name, member, values, lines)));
    }
    return NULL;
}

static struct status *add_groups(const struct source *source, const config_setting_t *root,
                                 json_t *values, json_t *lines)
{
    for (int i = 0; i < config_setting_length(root); i++)
        TRY(add_group(source, config_setting_get_elem(root, i), values, lines));
    return NULL;
}

struct status *file_parse(const struct source *source, json_t *values, json_t *lines)
{
    struct status *status;
    config_t tree;

    config_init(&tree);
    if (config_read_string(&tree, source_text(source)))
        status = add_groups(source, config_root_setting(&tree), values, lines);
    else
        status = source_blame(source, config_error_line(&tree),
                              invalid_argument("%s", config_error_text(&tree)));
    config_destroy(&tree);
    return status;
}
