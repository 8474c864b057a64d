/* gRPC's reflection, under both its names. It describes the files in proto/. */
#pragma once

#include "task/feature.h"

extern const struct feature reflection_feature;
