/* tensorflow.eager.EagerService, through which TensorFlow 2 uses a task. */
#pragma once

#include "task/feature.h"

extern const struct feature eager_feature;
