/* The table of features, which ends with NULL. */
#pragma once

#include "task/feature.h"

extern const struct feature *const daemon_features[];
