/* grpc.health.v1.Health. All of the task's services share one state: serving, unless it drains. */
#pragma once

#include "task/feature.h"

extern const struct feature health_feature;
