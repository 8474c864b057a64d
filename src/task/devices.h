/* Devices, clusters and configurations as the services' messages describe them. Any thread may call
 * these. */
#pragma once

#include "proto/cluster.pb-c.h"
#include "task/task.h"

/* The task's one device, under `name`, which is borrowed. */
Tensorflow__DeviceAttributes device_attributes(const struct task *task, const char *name);

/* Sets `cluster` to a spec that `arena` keeps, or to NULL if `def` lists no job. */
MUST_USE struct status *cluster_from_def(struct arena *arena, const Tensorflow__ClusterDef *def,
                                         struct cluster_spec **cluster);

/* A client's ConfigProto. */
struct session_config {
    struct span encoded; /* whole, to be passed on */
    const Tensorflow__SessionConfig *fields;
    const char *collective_leader; /* a task's name, or "" */
    struct span coordination;      /* an encoded CoordinationServiceConfig; may be empty */
    bool shares_state;             /* with other sessions, though it brings its own cluster */
    bool shares_devices;
    int64_t timeout_ms;
    bool keeps_control_flow; /* it asks for an executor that needs If and While unlowered */
};

/* `encoded` is borrowed, and the rest belongs to `arena`. */
MUST_USE struct status *session_config_read(struct arena *arena, struct span encoded,
                                            struct session_config *config);

/* UNIMPLEMENTED if the options, which may be NULL, ask for tfdbg's watches. */
MUST_USE struct status *refuse_debug_watches(const Tensorflow__DebugOptions *options);
