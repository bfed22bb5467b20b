/* UTF-8 decoding and character classes for the guard. Stored keys depend on them, which is why they are
 * fixed ranges and follow no Unicode release. */
#pragma once
#include <stdint.h>
#include <string.h>

typedef uint32_t Char;
enum { MARGIN = 4, JOINER = 0x200d, FOREIGN = 0x110000 };

static inline int within(Char c, Char low, Char high) { return c - low <= high - low; }
static inline int among(Char c, const char *set) { return c && c < 128 && strchr(set, (int)c); }
static inline int is_digit(Char c) { return within(c, '0', '9'); }
static inline int is_letter(Char c) {
    if (c < 128) return within(c, 'a', 'z') || c == '_';
    return (within(c, 0xc0, 0x52f) && c != 0xd7 && c != 0xf7) || within(c, 0x1e00, 0x1fff);
}
/* Superscripts, subscripts, fractions and circled numbers. */
static inline int is_numeral(Char c) {
    return c >= 0xb2 && (c <= 0xb3 || c == 0xb9 || within(c, 0xbc, 0xbe) || within(c, 0x2070, 0x209f) ||
                         within(c, 0x2150, 0x218f) || within(c, 0x2460, 0x24ff));
}
static inline int is_alnum(Char c) { return is_letter(c) || is_digit(c) || is_numeral(c); }
static inline int is_symbol(Char c) {
    return c == '$' || within(c, 0xa2, 0xa5) || c == 0xb1 || c == 0xf7 || within(c, 0x20a0, 0x20cf) ||
           c == 0x203c || c == 0x2049 || within(c, 0x2190, 0x2bff) || within(c, 0x1f000, 0x1faff);
}

/* Maps other scripts' digits and typographic marks to ASCII, and letters of other scripts to FOREIGN. */
static Char simplify(Char c) {
    static const Char zeros[] = {0x660, 0x6f0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66,
                                 0xce6, 0xd66, 0xe50, 0xed0, 0xf20, 0x1040, 0x17e0};
    if (within(c, 0xff01, 0xff5e)) return c - 0xfee0;
    if (within(c, 0x2010, 0x2013) || c == 0x2212) return '-';
    if (c == 0x2019) return '\'';
    for (size_t i = 0; i < sizeof zeros / sizeof *zeros; i++)
        if (within(c, zeros[i], zeros[i] + 9)) return '0' + c - zeros[i];
    int is_mark = c < 0x530 || within(c, 0x2000, 0x2bff) || within(c, 0x2e00, 0x2e7f) ||
                  within(c, 0x3000, 0x303f) || within(c, 0xfe00, 0xfe6f) || within(c, 0xe0020, 0xe007f);
    return is_mark || is_letter(c) || is_symbol(c) ? c : FOREIGN;
}

/* Writes the characters with a margin of spaces on both sides, so that rules may look around freely. */
static Char *decode(const uint8_t *bytes, int64_t size, Char *out) {
    for (int i = 0; i < MARGIN; i++) *out++ = ' ';
    for (int64_t i = 0; i < size;) {
        Char c = bytes[i++];
        if (c >= 128) {
            int more = c >= 0xf0 ? 3 : c >= 0xe0 ? 2 : 1;
            for (c &= 0x3f >> more; more-- && i < size;) c = c << 6 | (bytes[i++] & 0x3f);
            if (c == 0xfe0e || c == 0xfe0f) continue; /* these only choose how an emoji is drawn */
            c = simplify(c);
        }
        *out++ = c;
    }
    for (int i = 0; i < MARGIN; i++) out[i] = ' ';
    return out;
}
