#include "base/hash.h"

#include <sodium/crypto_shorthash.h>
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

_Static_assert(sizeof hash_key == crypto_shorthash_KEYBYTES, "it is SipHash's key");

struct hash_key hash_key;
static uint64_t secret;
static atomic_uint_fast64_t last_id;

/* Without randomness, handles from before a restart could name something new: do not start. */
static __attribute__((constructor)) void seed(void)
{
    struct {
        struct hash_key key;
        uint64_t secret, first_id;
    } seeds;

    if (getrandom(&seeds, sizeof seeds, 0) != sizeof seeds)
        abort();
    hash_key = seeds.key;
    secret = seeds.secret;
    last_id = seeds.first_id;
}

uint64_t hash_secret(void)
{
    return secret;
}

uint64_t hash_secretly(struct span bytes)
{
    uint64_t hash;

    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)bytes.data, bytes.size,
                     (const unsigned char *)&hash_key);
    return hash;
}

/* SplitMix64's bijection. */
static uint64_t mix(uint64_t word)
{
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9ULL;
    word = (word ^ (word >> 27)) * 0x94d049bb133111ebULL;
    return word ^ (word >> 31);
}

uint64_t hash_id(uint64_t id)
{
    return mix(id ^ secret);
}

uint64_t hash_word_secretly(uint64_t word)
{
    return mix(word ^ hash_key.words[0]);
}

uint64_t random_id(void)
{
    uint64_t id;

    do
        id = mix(atomic_fetch_add_explicit(&last_id, 0x9e3779b97f4a7c15ULL, memory_order_relaxed));
    while (!id);
    return id;
}
