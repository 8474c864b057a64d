/* The `tables` rules at work: a thread that drops expired and least recently used rows, and what
 * operators see of tables. */
#pragma once

#include "task/feature.h"

extern const struct feature eviction_feature;
