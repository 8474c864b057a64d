/* A cache of compiled programs: GetTpuProgram, under both of its names, and our PutProgram. */
#pragma once

#include "task/feature.h"

extern const struct feature program_cache_feature;

/* The port of program_cache.listen, as bound; 0 without one. */
int program_cache_port(const struct task *task);
