/* The hashes that decide where a feature's weights lie, bit for bit TensorFlow's. For any thread.
 */
#pragma once

#include "base/span.h"

/* util::Fingerprint64 of libfarmhash, whose header is C++ though its code needs no C++ runtime. */
uint64_t farmhash_fingerprint(const char *data,
                              size_t size) __asm__("_ZN4util13Fingerprint64EPKcm");

static inline uint64_t fingerprint(struct span bytes)
{
    return farmhash_fingerprint(bytes.data, bytes.size);
}

/* One fingerprint for a pair of them. */
uint64_t fingerprint_pair(uint64_t first, uint64_t second);

/* SipHash-2-4. */
uint64_t fingerprint_keyed(struct span bytes, const int64_t key[2]);
