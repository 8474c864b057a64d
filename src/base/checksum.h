/* CRC-32C, for any thread. */
#pragma once

#include <isa-l/crc.h>

#include "base/macros.h"

/* The checksum of some bytes, whose own is `crc`, followed by these. That of no bytes is 0. */
static inline uint32_t checksum_extend(uint32_t crc, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += GIB)
        crc = ~crc32_iscsi((unsigned char *)data + done, (int)MIN(size - done, GIB), ~crc);
    return crc;
}

/* The form in which TensorFlow stores a checksum, so that it can be checksummed in turn. */
static inline uint32_t checksum_mask(uint32_t crc)
{
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}
