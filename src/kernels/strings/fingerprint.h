/* The hashes that decide where a feature's weights lie, bit for bit TensorFlow's. For any thread.
 */
#pragma once

#include "base/cxx.h"
#include "base/span.h"

static inline uint64_t fingerprint(struct span bytes)
{
    return farmhash_fingerprint(bytes.data, bytes.size);
}

/* One fingerprint for a pair of them. */
uint64_t fingerprint_pair(uint64_t first, uint64_t second);

/* SipHash-2-4. */
uint64_t fingerprint_keyed(struct span bytes, const int64_t key[2]);
