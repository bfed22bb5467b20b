/* Byte loops behind normalise.py. */
#include "hash.h"

/* The ASCII characters on which Python's str.split splits. */
static inline int is_space(uint8_t c) { return (c >= 9 && c <= 13) || (c >= 28 && c <= 32); }

/* Whether the text has no spacing but single spaces between its words. The compiler vectorises this. */
static inline int is_single_spaced(const uint8_t *text, int64_t size) {
    if (!size) return 1;
    uint8_t odd = text[0] <= ' ' || text[size - 1] <= ' ';
    for (int64_t i = 1; i < size; i++) odd |= (text[i] < ' ') | ((text[i] == ' ') & (text[i - 1] == ' '));
    return !odd;
}

/* Lowers ASCII letters, trims each text and collapses its spacing. Returns the bytes written. */
int64_t fold_ascii(const uint8_t *data, const int64_t *offsets, int64_t count, uint8_t *out,
                   int64_t *out_offsets) {
    int64_t size = 0;
    out_offsets[0] = 0;
    for (int64_t row = 0; row < count; row++) {
        const uint8_t *text = data + offsets[row];
        int64_t start = size, length = offsets[row + 1] - offsets[row];
        if (is_single_spaced(text, length)) {
            if (length) memcpy(out + size, text, length);
            size += length;
        } else {
            int after_space = 1;
            for (int64_t i = 0; i < length; i++) {
                int space = is_space(text[i]);
                out[size] = space ? ' ' : text[i];
                size += !(space && after_space);
                after_space = space;
            }
            if (after_space && size > start) size--;
        }
        out_offsets[row + 1] = size;
    }
    for (int64_t i = 0; i < size; i++) out[i] += (uint8_t)(out[i] - 'A') < 26 ? 32 : 0;
    return size;
}

int64_t hash_texts(const uint8_t *data, const int64_t *offsets, int64_t count, int64_t seed,
                   uint64_t *hashes) {
    for (int64_t row = 0; row < count; row++)
        hashes[row] = hash_bytes(data + offsets[row], offsets[row + 1] - offsets[row], (uint64_t)seed);
    return 0;
}
