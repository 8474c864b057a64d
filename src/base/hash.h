/* Hashes and random ids, for any thread. */
#pragma once

#include "base/macros.h"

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

/* Never zero, and never the same twice in one process. Not for cryptography. */
uint64_t random_id(void);
