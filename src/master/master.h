/* tensorflow.MasterService: this task as the one that a tf.Session connects to. It places a
 * client's graph, has its parts run on the tasks of the cluster, and passes feeds and fetches. */
#pragma once

#include "task/feature.h"

extern const struct feature master_feature;
