#include <limits.h>
#include <strings.h>
#include <unistd.h>

#include "base/nearest.h"
#include "daemon/config/cluster.h"
#include "daemon/config/settings.h"
#include "daemon/config/units.h"
#include "daemon/features.h"
#include "storage/path.h"
#include "table/admission.h"

#define FIELD(type, config, offset) (*(type *)(void *)((char *)(config) + (offset)))

struct status *flag_kind(const struct setting *setting, json_t *given, struct config *config,
                         json_t **canonical)
{
    if (!json_is_boolean(given))
        return invalid_argument("expected true or false, without quotes");
    FIELD(bool, config, setting->offset) = json_is_true(given);
    *canonical = json_incref(given);
    return NULL;
}

/* Numbers */

static struct status *read_number(const struct setting *setting, const struct units *units,
                                  json_t *given, int64_t *value, json_t **canonical)
{
    if (json_is_string(given))
        TRY(units_parse(units, json_string_value(given), value));
    else if (json_is_integer(given))
        *value = json_integer_value(given);
    else
        return invalid_argument("expected a number");

    struct quantity_text text = units_format(units, *value);
    if (*value < setting->least && !(setting->may_be_empty && !*value))
        return invalid_argument("%s is below the least, %s", text.string,
                                units_format(units, setting->least).string);
    if (setting->most && *value > setting->most)
        return invalid_argument("%s is above the most, %s", text.string,
                                units_format(units, setting->most).string);
    *canonical = units == &count_units ? json_integer(*value) : json_string(text.string);
    return NULL;
}

#define NUMBER_KIND(name, type, units)                                                             \
    struct status *name(const struct setting *setting, json_t *given, struct config *config,       \
                        json_t **canonical)                                                        \
    {                                                                                              \
        int64_t value = 0;                                                                         \
                                                                                                   \
        TRY(read_number(setting, &(units), given, &value, canonical));                             \
        FIELD(type, config, setting->offset) = (type)value;                                        \
        return NULL;                                                                               \
    }

NUMBER_KIND(index_kind, int, count_units)
NUMBER_KIND(count_kind, size_t, count_units)
NUMBER_KIND(size_kind, size_t, size_units)
NUMBER_KIND(duration_kind, int64_t, duration_units)

struct status *chunk_kind(const struct setting *setting, json_t *given, struct config *config,
                          json_t **canonical)
{
    struct span text = span_of(json_is_string(given) ? json_string_value(given) : "");
    uint64_t magnitude;
    int64_t value = -1;

    if (json_integer_value(given) < 0 ||
        (span_take_prefix(&text, "-") && span_to_unsigned(text, 10, &magnitude) && magnitude))
        *canonical = json_integer(value);
    else
        TRY(read_number(setting, &size_units, given, &value, canonical));
    FIELD(int, config, setting->offset) = (int)value;
    return NULL;
}

/* Strings */

struct status *choice_kind(const struct setting *setting, json_t *given, struct config *config,
                           json_t **canonical)
{
    for (unsigned i = 0; json_is_string(given) && setting->choices[i]; i++) {
        if (strcasecmp(setting->choices[i], json_string_value(given)) == 0) {
            FIELD(unsigned, config, setting->offset) = i;
            *canonical = json_string(setting->choices[i]);
            return NULL;
        }
    }

    struct status *status = invalid_argument("expected one of:");
    for (const char *const *choice = setting->choices; *choice; choice++)
        status = status_suffix(status, " \"%s\"", *choice);
    return status;
}

/* Stores a copy that lasts as long as `config`. */
static struct status *read_string(const struct setting *setting, json_t *given,
                                  struct config *config, const char **string)
{
    const char *text = json_string_value(given);
    char folder[PATH_MAX] = "";

    if (!text)
        return invalid_argument("expected text in double quotes");
    if (!*text)
        return setting->may_be_empty ? NULL : invalid_argument("it cannot be empty");

    bool is_path = setting->is_path && !(setting->may_be_url && url_scheme(span_of(text)).size);
    if (is_path && (*text == '~' || *text == '$' || strstr(text, "://")))
        return invalid_argument("expected a plain path, not \"%s\"", text);
    if (is_path && *text != '/' &&
        (!getcwd(folder, sizeof folder) || !utf8_is_valid(span_of(folder))))
        return invalid_argument("\"%s\" is relative to a working directory that is unusable", text);

    *string = arena_printf(config->arena, "%s%s%s", folder, strlen(folder) > 1 ? "/" : "", text);
    if (!*string)
        return arena_failure(config->arena);
    return setting->check ? setting->check(*string) : NULL;
}

struct status *string_kind(const struct setting *setting, json_t *given, struct config *config,
                           json_t **canonical)
{
    const char **string = &FIELD(const char *, config, setting->offset);

    TRY(read_string(setting, given, config, string));
    *canonical = json_string(*string ? *string : "");
    return NULL;
}

/* Lists */

static void store_list(const struct setting *setting, struct config *config, const void *items,
                       size_t count)
{
    FIELD(const void *, config, setting->offset) = items;
    FIELD(size_t, config, setting->count_offset) = count;
}

static struct status *append(json_t *list, const char *string)
{
    return json_array_append_new(list, json_string(string)) < 0 ? status_no_memory() : NULL;
}

/* One string stands for a list of itself. */
struct status *strings_kind(const struct setting *setting, json_t *given, struct config *config,
                            json_t **canonical)
{
    size_t count = json_is_string(given) ? 1 : json_array_size(given);
    const char **strings;

    if (!json_is_string(given) && !json_is_array(given))
        return invalid_argument("expected a list such as [ \"a\", \"b\" ]");
    ARENA_TRY(config->arena, strings, count);
    *canonical = json_array();
    for (size_t i = 0; i < count; i++) {
        TRY(read_string(setting, json_is_array(given) ? json_array_get(given, i) : given, config,
                        &strings[i]));
        TRY(append(*canonical, strings[i]));
    }
    store_list(setting, config, strings, count);
    return NULL;
}

struct status *networks_kind(const struct setting *setting, json_t *given, struct config *config,
                             json_t **canonical)
{
    struct network *networks;

    TRY(strings_kind(setting, given, config, canonical));
    size_t count = json_array_size(*canonical);
    ARENA_TRY(config->arena, networks, count);
    for (size_t i = 0; i < count; i++)
        TRY(network_parse(json_string_value(json_array_get(*canonical, i)), &networks[i]));
    store_list(setting, config, networks, count);
    return NULL;
}

struct status *jobs_kind(const struct setting *setting, json_t *given, struct config *config,
                         json_t **canonical)
{
    struct cluster_task *tasks;

    TRY(cluster_canonical_jobs(given, canonical));
    ARENA_TRY(config->arena, tasks, cluster_list_tasks(*canonical, NULL));
    store_list(setting, config, tasks, cluster_list_tasks(*canonical, tasks));
    return NULL;
}

static struct status *add_depths_of(const struct rpc_service *service, json_t *depths)
{
    for (const struct rpc_method *method = service->methods;
         method < service->methods + service->method_count; method++)
        if (!json_object_get(depths, method->name) &&
            json_object_set_new(depths, method->name, json_integer(MAX(method->depth, 1))) < 0)
            return status_no_memory();
    return NULL;
}

static struct status *add_default_depths(json_t *depths)
{
    for (const struct feature *const *row = daemon_features; *row; row++)
        EACH_SERVICE (service, *row)
            TRY(add_depths_of(*service, depths));
    return NULL;
}

static struct status *override_depth(const struct setting *setting, json_t *depths,
                                     const char *method, json_t *given)
{
    struct nearest nearest = {.typed = method};
    json_t *depth = NULL;
    const char *known;
    int64_t value = 0;

    if (!json_object_get(depths, method)) {
        json_object_foreach (depths, known, depth)
            nearest_offer(&nearest, known, known);
        return nearest_suggest(&nearest, invalid_argument("there is no method %s", method));
    }
    TRY(status_prefix(read_number(setting, &count_units, given, &value, &depth), "%s: ", method));
    return json_object_set_new(depths, method, depth) < 0 ? status_no_memory() : NULL;
}

struct status *depths_kind(const struct setting *setting, json_t *given, struct config *config,
                           json_t **canonical)
{
    struct rpc_depth *depths;
    const char *method;
    size_t count = 0;
    json_t *depth;

    if (!json_is_object(given))
        return invalid_argument("expected a group such as { RunGraph = 100; }");
    *canonical = json_object();
    TRY(add_default_depths(*canonical));
    json_object_foreach (given, method, depth)
        TRY(override_depth(setting, *canonical, method, depth));

    ARENA_TRY(config->arena, depths, json_object_size(*canonical));
    json_object_foreach (*canonical, method, depth)
        depths[count++] = (struct rpc_depth){method, json_integer_value(depth)};
    store_list(setting, config, depths, count);
    return NULL;
}

/* Lists of groups */

typedef struct status *group_fn(json_t *given, struct config *config, void *item,
                                json_t *canonical);

/* One group stands for a list of itself. */
static struct status *read_groups(const struct setting *setting, json_t *given,
                                  struct config *config, json_t **canonical, const char *noun,
                                  size_t item_size, group_fn *read)
{
    size_t count = json_is_array(given) ? json_array_size(given) : 1;
    char *items = arena_alloc(config->arena, count, item_size);

    if (!items)
        return arena_failure(config->arena);
    *canonical = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(*canonical, json_object()) < 0)
            return status_no_memory();
        TRY(status_prefix(read(json_is_array(given) ? json_array_get(given, i) : given, config,
                               items + i * item_size, json_array_get(*canonical, i)),
                          "%s %zu: ", noun, i + 1));
    }
    store_list(setting, config, items, count);
    return NULL;
}

static struct status *check_mount_url(const char *url)
{
    struct span scheme = url_scheme(span_of(url));

    if (!scheme.size || span_equal(scheme, span_of("file")) || url_has_dots(span_of(url)))
        return invalid_argument("expected the start of a URL, such as \"hdfs://namenode/models\"");
    return NULL;
}

static struct status *read_mount(json_t *given, struct config *config, void *item,
                                 json_t *canonical)
{
    json_t *url = json_object_get(given, "url"), *path = json_object_get(given, "path");
    struct mount *mount = item;

    if (!url || !path || json_object_size(given) != 2)
        return invalid_argument("expected a url and a path and no more, as in { url = "
                                "\"hdfs://namenode/models\"; path = \"/mnt/models\"; }");
    TRY(status_prefix(
        read_string(&(struct setting){.check = check_mount_url}, url, config, &mount->url),
        "url: "));
    TRY(status_prefix(read_string(&(struct setting){.is_path = true}, path, config, &mount->path),
                      "path: "));
    return json_object_update_new(canonical,
                                  json_pack("{ss ss}", "url", mount->url, "path", mount->path)) < 0
               ? status_no_memory()
               : NULL;
}

struct status *mounts_kind(const struct setting *setting, json_t *given, struct config *config,
                           json_t **canonical)
{
    return read_groups(setting, given, config, canonical, "mount", sizeof(struct mount),
                       read_mount);
}

/* Rules for tables */

static const struct rule_number {
    const struct units *units;
    struct setting setting;
} rule_numbers[] = {
    {&count_units, {"width", .offset = offsetof(struct table_rule, width)}},
    {&count_units,
     {"admit_after", .offset = offsetof(struct table_rule, admit_after),
      .most = ADMISSION_MOST_WRITES}},
    {&duration_units,
     {"expire_after", .offset = offsetof(struct table_rule, expire_after), .most = YEAR}},
    {&size_units,
     {"max_size", .offset = offsetof(struct table_rule, max_size), .least = 4 * KIB,
      .may_be_empty = true}},
};

static struct status *read_rule_number(const char *name, json_t *given, struct table_rule *rule,
                                       json_t **canonical)
{
    struct nearest nearest = {.typed = name};

    nearest_offer(&nearest, "match", "match");
    for (const struct rule_number *number = rule_numbers;
         number < rule_numbers + ARRAY_SIZE(rule_numbers); number++) {
        if (string_equal(number->setting.name, name))
            return read_number(&number->setting, number->units, given,
                               &FIELD(int64_t, rule, number->setting.offset), canonical);
        nearest_offer(&nearest, number->setting.name, number->setting.name);
    }
    return nearest_suggest(&nearest, invalid_argument("a rule has no such setting"));
}

static struct status *read_rule(json_t *given, struct config *config, void *item, json_t *canonical)
{
    struct table_rule *rule = item;
    const char *name;
    json_t *value;

    if (!json_is_object(given))
        return invalid_argument(
            "expected a group such as { match = \"items*\"; max_size = \"20G\"; }");
    rule->match = "*";
    json_object_foreach (given, name, value) {
        bool is_match = string_equal(name, "match");
        json_t *read = NULL;

        TRY(status_prefix(is_match ? read_string(&(struct setting){0}, value, config, &rule->match)
                                   : read_rule_number(name, value, rule, &read),
                          "%s: ", name));
        if (json_object_set_new(canonical, name, is_match ? json_incref(value) : read) < 0)
            return status_no_memory();
    }
    return NULL;
}

struct status *rules_kind(const struct setting *setting, json_t *given, struct config *config,
                          json_t **canonical)
{
    return read_groups(setting, given, config, canonical, "rule", sizeof(struct table_rule),
                       read_rule);
}
