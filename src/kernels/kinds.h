/* The kinds of resource and of variant that have no header of their own. For kinds.c. */
#pragma once

#include "resource/resource.h"

extern const struct resource_type stack_type, mutex_type, sparse_map_type;
extern const struct variant_type tensor_map_type, mutex_token_type;
