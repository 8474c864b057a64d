/* tensorflow.eager.EagerService, through which TensorFlow 2 uses a task. */
#pragma once

#include "task/feature.h"

extern const struct feature eager_feature;

/* Whether work under way needs this request: see struct rpc_rule. */
bool eager_enqueue_is_needed(void *task, struct wire_reader request);
bool eager_component_is_needed(void *task, struct wire_reader request);
