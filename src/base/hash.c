#include "base/hash.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed)
{
    const uint64_t multiplier = 0xc6a4a7935bd1e995ULL;
    const char *at = data;
    uint64_t hash = seed ^ (size * multiplier), word;

    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        word *= multiplier;
        word ^= word >> 47;
        hash = (hash ^ (word * multiplier)) * multiplier;
    }
    if (size) {
        word = 0;
        memcpy(&word, at, size);
        hash = (hash ^ word) * multiplier;
    }
    hash = (hash ^ (hash >> 47)) * multiplier;
    return hash ^ (hash >> 47);
}

static uint64_t secret;
static atomic_uint_fast64_t last_id;

/* Without randomness, handles from before a restart could name something new: do not start. */
static __attribute__((constructor)) void seed(void)
{
    uint64_t seeds[2];

    if (getrandom(seeds, sizeof seeds, 0) != sizeof seeds)
        abort();
    secret = seeds[0];
    last_id = seeds[1];
}

uint64_t hash_secret(void)
{
    return secret;
}

/* SplitMix64, a bijection of a counter. */
uint64_t random_id(void)
{
    uint64_t id;

    do {
        id = atomic_fetch_add_explicit(&last_id, 0x9e3779b97f4a7c15ULL, memory_order_relaxed);
        id = (id ^ (id >> 30)) * 0xbf58476d1ce4e5b9ULL;
        id = (id ^ (id >> 27)) * 0x94d049bb133111ebULL;
        id ^= id >> 31;
    } while (!id);
    return id;
}
