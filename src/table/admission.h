/* Counts the writes of keys that a table has yet to admit, in bounded memory. When that is full,
 * the keys that were written longest ago are forgotten, and begin again. So a key may be admitted
 * late, but hardly ever early: it is known by 48 bits of its hash.
 *
 * A zeroed struct is an empty one. The table's latch guards it, and each key's stripe its count. */
#pragma once

#include "tensor/tensor.h"

#define ADMISSION_MOST_WRITES 65535
#define ADMISSION_MOST_BYTES (32 * MIB)

struct admission {
    struct tensor *sets;       /* a row of uint64 for each; NULL until it has counted */
    atomic_size_t bytes, keys; /* any thread may read these */
};

/* The most that it may take in a table of this `max_size`, which is 0 for no limit. */
size_t admission_bound(size_t max_size);

/* Whether it can count `more` keys without growing. */
bool admission_has_room(const struct admission *admission, int64_t more, size_t bound);

/* With the stripe, once it has room. True if this is the key's `needed`th write. */
bool admission_count(struct admission *admission, uint64_t hash, size_t needed);

/* These need the latch exclusively. */
MUST_USE struct status *admission_reserve(struct admission *admission, int64_t more, size_t bound);

/* Takes a reference to the sets of an earlier process. False if they cannot be such. */
MUST_USE bool admission_adopt(struct admission *admission, struct tensor *sets, size_t keys);
void admission_clear(struct admission *admission);
