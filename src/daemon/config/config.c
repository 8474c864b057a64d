#include "daemon/config/config.h"

#include "daemon/config/cluster.h"
#include "daemon/config/file.h"
#include "daemon/config/settings.h"

/* The values that were given, by name, and where those from a file stand in it. */
struct given {
    json_t *values, *lines;
    struct source *source;
};

static void config_free(void *self)
{
    struct config *config = self;

    json_decref(config->values);
    object_unref(config->arena);
}

static struct status *blame(const struct given *given, const struct setting *setting,
                            struct status *status)
{
    json_t *line = json_object_get(given->lines, setting->name);

    status = status_prefix(status, "%s: ", setting->name);
    return line ? source_blame(given->source, (int)json_integer_value(line), status) : status;
}

static json_t *value_or_default(const struct given *given, const struct setting *setting,
                                const struct config *config)
{
    json_t *value = json_object_get(given->values, setting->name);

    if (value)
        return json_incref(value);
    return setting->derive ? setting->derive(config)
                           : json_loads(setting->fallback, JSON_DECODE_ANY, NULL);
}

static struct status *read_setting(const struct given *given, const struct setting *setting,
                                   struct config *config)
{
    json_t *value = value_or_default(given, setting, config), *canonical = NULL;
    struct status *status =
        value ? setting->kind(setting, value, config, &canonical) : status_no_memory();

    if (!status && json_object_set(config->values, setting->name, canonical) < 0)
        status = status_no_memory();
    json_decref(canonical);
    json_decref(value);
    return status;
}

static struct status *read_settings(const struct given *given, struct config *config)
{
    const struct setting *end = settings + setting_count;

    for (const struct setting *setting = settings; setting < end; setting++)
        TRY(blame(given, setting, read_setting(given, setting, config)));
    /* Values without a source are defaults or were checked before, and what they name may have
     * gone since without harm to a daemon that runs. */
    for (const struct setting *setting = settings; given->source && setting < end; setting++)
        if (setting->check_together)
            TRY(blame(given, setting, setting->check_together(config)));
    return NULL;
}

static struct status *config_new(const struct given *given, struct config **config)
{
    struct arena *arena;

    TRY(arena_new(&arena));
    struct config *new = arena_alloc(arena, 1, sizeof *new);
    if (!new) {
        object_unref(arena);
        return status_no_memory();
    }
    object_init(&new->object, config_free);
    new->arena = arena;
    new->values = json_object();

    struct status *status = read_settings(given, new);
    if (status)
        object_unref(new);
    else
        *config = new;
    return status;
}

static bool describes_cluster(json_t *values)
{
    return json_object_get(values, "cluster.job") || json_object_get(values, "cluster.task") ||
           json_object_get(values, "cluster.jobs");
}

static struct status *gather(const struct config_input *input, struct given *given)
{
    json_t *cluster;

    if (!given->values || !given->lines)
        return status_no_memory();
    if (input->path) {
        TRY(source_read(input->fd, input->path, &given->source));
        TRY(file_parse(given->source, given->values, given->lines));
    }
    if (!input->tf_config || describes_cluster(given->values))
        return NULL;
    TRY(cluster_from_tf_config(input->tf_config, &cluster));
    return cluster && json_object_update_new(given->values, cluster) < 0 ? status_no_memory()
                                                                         : NULL;
}

struct status *config_load(const struct config_input *input, struct config **config)
{
    struct given given = {.values = json_object(), .lines = json_object()};
    struct status *status = gather(input, &given);

    if (!status)
        status = config_new(&given, config);
    json_decref(given.values);
    json_decref(given.lines);
    source_free(given.source);
    return status;
}

static struct status *choose_values(const struct config *running, const struct config *wanted,
                                    json_t *changes, json_t *values)
{
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        json_t *from = json_object_get(running->values, setting->name);
        json_t *to = json_object_get(wanted->values, setting->name);

        if (json_object_set(values, setting->name, setting->is_live ? to : from) < 0)
            return status_no_memory();
        if (json_equal(from, to))
            continue;
        if (json_array_append_new(changes,
                                  json_pack("{ss sO sO sb}", "setting", setting->name, "from", from,
                                            "to", to, "needs_restart", !setting->is_live)) < 0)
            return status_no_memory();
    }
    return NULL;
}

struct status *config_merge(const struct config *running, const struct config *wanted,
                            json_t *changes, struct config **merged)
{
    struct given given = {.values = json_object()};
    struct status *status = choose_values(running, wanted, changes, given.values);

    if (!status)
        status = config_new(&given, merged);
    json_decref(given.values);
    return status;
}
