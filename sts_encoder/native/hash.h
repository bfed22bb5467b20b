/* Seeded 64-bit hashing. Models and stored files depend on these values: they must never change. */
#pragma once
#include <stdint.h>
#include <string.h>

/* The SplitMix64 finaliser: a bijection in which every input bit moves every output bit. */
static inline uint64_t mix64(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
    return x ^ (x >> 31);
}

/* Fewer than 8 bytes as a number, from loads that overlap: a loop's length could not be predicted. */
static inline uint64_t last_bytes(const uint8_t *bytes, int64_t size) {
    if (size <= 0) return 0;
    if (size < 4) return bytes[0] | bytes[size / 2] << 8 * (size / 2) | bytes[size - 1] << 8 * (size - 1);
    uint32_t low, high;
    memcpy(&low, bytes, 4), memcpy(&high, bytes + size - 4, 4);
    return low | (uint64_t)high << 8 * (size - 4);
}

static inline uint64_t hash_bytes(const uint8_t *bytes, int64_t size, uint64_t seed) {
    uint64_t hash = mix64(seed * 0x9e3779b97f4a7c15ull + (uint64_t)size + 1), chunk;
    for (; size >= 8; bytes += 8, size -= 8) {
        memcpy(&chunk, bytes, 8);
        hash = mix64(hash ^ chunk);
    }
    return mix64(hash ^ last_bytes(bytes, size));
}
