/* Hashes and random ids, for any thread. */
#pragma once

#include "base/span.h"

/* With this seed, hash_bytes is TensorFlow's Hash64. */
#define HASH_TENSORFLOW_SEED 0xDECAFCAFFEULL

/* MurmurHash64A. */
uint64_t hash_bytes(const void *data, size_t size, uint64_t seed);

/* TensorFlow's Hash64Combine. */
static inline uint64_t hash_combine(uint64_t a, uint64_t b)
{
    return a ^ (b + 0x9e3779b97f4a7800ULL + (a << 10) + (a >> 4));
}

/* A seed that differs from run to run, for tables whose keys come from clients. */
uint64_t hash_secret(void);

/* Spreads ids, whether random or sequential, in a way that differs from run to run. */
uint64_t hash_id(uint64_t id);

/* Tables that every step uses come in this many shards, each with a lock of its own. */
#define SHARD_COUNT 16

/* It takes the high bits, and leaves the low ones to the shard's own table. */
static inline size_t shard_of(uint64_t id)
{
    return (hash_id(id) >> 32) % SHARD_COUNT;
}

/* For keys that a client may have crafted to collide, as it can for hash_bytes whatever the seed.
 * They differ from run to run. The first is SipHash, and the second a bijection. */
uint64_t hash_secretly(struct span bytes);
uint64_t hash_word_secretly(uint64_t word);

/* The key of those two. A process that takes over another's tables sets it, before any use. */
extern struct hash_key {
    uint64_t words[2];
} hash_key;

/* Never zero, and never the same twice in one process. Not for cryptography. */
uint64_t random_id(void);
