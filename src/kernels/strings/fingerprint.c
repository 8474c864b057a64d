#include "kernels/strings/fingerprint.h"

#define MURMUR_MULTIPLIER UINT64_C(0xc6a4a7935bd1e995)

static uint64_t fold_down(uint64_t value)
{
    return value ^ value >> 47;
}

uint64_t fingerprint_pair(uint64_t first, uint64_t second)
{
    const uint64_t m = MURMUR_MULTIPLIER;

    return fold_down(fold_down((first ^ m ^ fold_down(second * m) * m) * m) * m);
}

static uint64_t rotate(uint64_t value, int bits)
{
    return value << bits | value >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int count)
{
    while (count--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

uint64_t fingerprint_keyed(struct span bytes, const int64_t key[2])
{
    uint64_t v[4] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                     key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};

    /* The last word has the bytes that are left over, and the length. */
    for (size_t at = 0; at <= bytes.size; at += 8) {
        uint64_t word = (uint64_t)bytes.size << 56;

        memcpy(&word, bytes.data + at, MIN(bytes.size - at, 8));
        v[3] ^= word;
        sip_rounds(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    sip_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}
