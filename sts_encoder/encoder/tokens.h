/* What the tokeniser's kernels share: a hash table of strings, and classes of characters. */
#pragma once
#include "hash.h"

typedef struct {
    uint8_t *data;
    int64_t *offsets;
    int32_t *slots; /* open addressing; a string's index + 1, or 0 */
    int64_t mask;
} Strings;

/* Most words are too short to be worth a call of memcmp. */
static inline int is_same(const uint8_t *a, const uint8_t *b, int64_t size) {
    return size < 8 ? last_bytes(a, size) == last_bytes(b, size) : !memcmp(a, b, size);
}

static inline int32_t *slot_of(const Strings *strings, const uint8_t *text, int64_t size) {
    for (uint64_t at = hash_bytes(text, size, 0);; at++) {
        int32_t *slot = strings->slots + (at & strings->mask);
        if (!*slot) return slot;
        const int64_t *span = strings->offsets + *slot - 1;
        if (span[1] - span[0] == size && is_same(strings->data + span[0], text, size)) return slot;
    }
}

static inline void prefetch_slot(const Strings *strings, const uint8_t *text, int64_t size) {
    __builtin_prefetch(strings->slots + (hash_bytes(text, size, 0) & strings->mask));
}

static inline int32_t find(const Strings *strings, const uint8_t *text, int64_t size) {
    return *slot_of(strings, text, size) - 1;
}

/* Characters. Fixed ranges rather than Unicode tables, so that no library upgrade moves a vector. */

static inline int is_digit(uint32_t c) { return c - '0' < 10; }
static inline int is_ascii_letter(uint32_t c) { return c < 128 && (c | 32) - 'a' < 26; }
static inline int is_apostrophe(uint32_t c) { return c == '\'' || c == 0x2019; }
static inline int within(uint32_t c, uint32_t low, uint32_t high) { return c >= low && c <= high; }

static inline int is_ideograph(uint32_t c) {
    return within(c, 0x3040, 0x9fff) || within(c, 0xf900, 0xfaff) || within(c, 0x20000, 0x3ffff);
}

static inline int is_symbol(uint32_t c) {
    return within(c, 0x80, 0xbf) || c == 0xd7 || c == 0xf7 || c == 0x60c || c == 0x61f || c == 0x964 ||
           within(c, 0x2000, 0x303f) || within(c, 0xfe00, 0xfe6f) || within(c, 0xfeff, 0xff0f) ||
           within(c, 0xff1a, 0xff20) || within(c, 0x1f000, 0x1fbff);
}

/* Reads one character and never past `end`, whatever the bytes are. */
static inline uint32_t next_character(const uint8_t **at, const uint8_t *end) {
    uint32_t c = *(*at)++;
    if (c < 0xc0) return c;
    int more = 1 + (c >= 0xe0) + (c >= 0xf0);
    for (c &= 0x3f >> more; more-- && *at < end;) c = c << 6 | (*(*at)++ & 0x3f);
    return c;
}
