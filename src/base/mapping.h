/* How large blocks are mapped. For this folder. */
#pragma once

#include "base/macros.h"

#define HUGE_PAGE (2 * MIB)

/* AddressSanitizer can guard only what comes from malloc. */
#ifdef __SANITIZE_ADDRESS__
#define MAPPED_MIN (64 * MIB)
#else
#define MAPPED_MIN (256 * KIB)
#endif

/* The size of the mapping for a block of at least MAPPED_MIN. */
size_t mapped_size(size_t size);

/* Anonymous memory, aligned for huge pages; or NULL. */
void *map_block(size_t size);
