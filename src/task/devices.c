#include "task/devices.h"

/* What every TensorFlow CPU device reports. Nothing enforces it. */
#define NOMINAL_MEMORY (256 * MIB)

Tensorflow__DeviceAttributes device_attributes(const struct task *task, const char *name)
{
    static Tensorflow__DeviceLocality anywhere = TENSORFLOW__DEVICE_LOCALITY__INIT;
    Tensorflow__DeviceAttributes device = TENSORFLOW__DEVICE_ATTRIBUTES__INIT;

    device.name = (char *)name;
    device.device_type = "CPU";
    device.memory_limit = NOMINAL_MEMORY;
    device.locality = &anywhere;
    device.incarnation = task->incarnation;
    device.xla_global_id = -1;
    return device;
}

struct status *cluster_from_def(struct arena *arena, const Tensorflow__ClusterDef *def,
                                struct cluster_spec **cluster)
{
    struct cluster_task *tasks;
    size_t count = 0;

    *cluster = NULL;
    if (!def || !def->n_job)
        return NULL;
    for (size_t i = 0; i < def->n_job; i++)
        count += def->job[i]->n_tasks;
    ARENA_TRY(arena, tasks, count);

    count = 0;
    for (Tensorflow__JobDef **job = def->job; job < def->job + def->n_job; job++)
        for (size_t i = 0; i < (*job)->n_tasks; i++)
            tasks[count++] =
                (struct cluster_task){(*job)->name, (*job)->tasks[i]->key, (*job)->tasks[i]->value};
    TRY(cluster_spec_new(tasks, count, cluster));
    return arena_adopt(arena, *cluster);
}

struct status *session_config_read(struct arena *arena, struct span encoded,
                                   struct session_config *config)
{
    static const Tensorflow__SessionConfigExperimental defaults =
        TENSORFLOW__SESSION_CONFIG_EXPERIMENTAL__INIT;
    const Tensorflow__SessionConfig *fields;

    TRY(message_decode(arena, &tensorflow__session_config__descriptor, wire_reader_of(encoded),
                       &fields));
    const Tensorflow__SessionConfigExperimental *more =
        fields->experimental ? fields->experimental : &defaults;
    *config = (struct session_config){
        encoded,
        fields,
        more->collective_group_leader,
        span_of_bytes(more->coordination_config),
        more->share_session_state_in_clusterspec_propagation,
        fields->share_cluster_devices_in_session || more->share_cluster_devices_in_session,
        fields->operation_timeout_in_ms,
        string_equal(more->executor_type, "SINGLE_THREADED_EXECUTOR")};
    return NULL;
}

struct status *refuse_debug_watches(const Tensorflow__DebugOptions *options)
{
    if (options && options->n_debug_tensor_watch_opts)
        return unimplemented(
            "tensorworkerd does not support debug_options.debug_tensor_watch_opts");
    return NULL;
}
