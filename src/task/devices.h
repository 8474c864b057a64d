/* Devices and clusters as the services' messages describe them. Any thread may call these. */
#pragma once

#include "proto/cluster.pb-c.h"
#include "task/core.h"

/* The task's one device, under `name`, which is borrowed. */
Tensorflow__DeviceAttributes device_attributes(const struct worker *worker, const char *name);

/* Sets `cluster` to a spec that `arena` keeps, or to NULL if `def` lists no job. */
MUST_USE struct status *cluster_from_def(struct arena *arena, const Tensorflow__ClusterDef *def,
                                         struct cluster_spec **cluster);
