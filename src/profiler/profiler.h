/* tensorflow.ProfilerService: records the timeline for a while, and writes it where TensorBoard
 * will look for it. */
#pragma once

#include "task/feature.h"

extern const struct feature profiler_feature;
