/* Cuts a text in normal form into sentences and words, for comparing it with another. Nothing stored
 * depends on these rules. */
#pragma once
#include "differences_align.h"
#include "characters.h"

typedef struct { const uint8_t *bytes; int64_t size; } Text;

/* What a word is written with, and where it stands. The bits from FIRST_FREE_FLAG up are the caller's. */
enum { MARK = 1, NUMBER = 2, UNSPACED = 4, GLUED = 8, OPENS = 16, CLITIC = 32, FIRST_FREE_FLAG = 64 };
typedef struct { uint64_t id; int32_t start, end; uint32_t flags; int32_t letters; } Word;

static inline Char read_char(const uint8_t *bytes, int64_t *at, int64_t end) {
    Char c = bytes[(*at)++];
    if (c < 0xc0) return c;
    int more = 1 + (c >= 0xe0) + (c >= 0xf0);
    for (c &= 0x3f >> more; more-- && *at < end;) c = c << 6 | (bytes[(*at)++] & 0x3f);
    return c;
}

/* Scripts without spaces, in which each character is taken for a word. */
static inline int is_unspaced(Char c) {
    return within(c, 0x3041, 0x9fff) || within(c, 0xf900, 0xfaff) || within(c, 0x20000, 0x3ffff) ||
           within(c, 0xe01, 0xeff) || within(c, 0x1000, 0x109f) || within(c, 0x1780, 0x17ff);
}

static inline int in_word(Char c) {
    if (c < 128) return is_letter(c) || is_digit(c);
    if (is_numeral(c) || within(c, 0xff10, 0xff19) || within(c, 0xff41, 0xff5a) || within(c, 0xff66, 0xff9f))
        return 1;
    return c >= 0xc0 && c != 0xd7 && c != 0xf7 && c != 0x60c && c != 0x61b && c != 0x61f && c != 0x964 &&
           !within(c, 0x2000, 0x3040) && !within(c, 0xfe00, 0xfe6f) && !within(c, 0xfeff, 0xffff) &&
           !within(c, 0x1f000, 0x1fbff) && !is_unspaced(c);
}

/* One form for a mark's variants, and a Latin letter without its accent. */
static inline Char plain_char(Char c) {
    static const char bare[] = /* U+00E0 to U+017F; '.' keeps the letter */
        "aaaaaa.ceeeeiiii.nooooo.ouuuuy.yaaaaaaccccccccddddeeeeeeeeeegggggggghhhhiiiiiiiiii..jjkk.lllllll"
        "lllnnnnnn...oooooo..rrrrrrssssssssttttttuuuuuuuuuuuuwwyyyzzzzzz.";
    if (c < 0xe0) return c == 0xd7 ? '*' : c;
    if (c <= 0x17f) return c == 0xf7 ? '/' : bare[c - 0xe0] == '.' ? c : (Char)bare[c - 0xe0];
    if (within(c, 0xff01, 0xff5e)) return c - 0xfee0;
    if (within(c, 0x2010, 0x2014) || c == 0x2212) return '-';
    return c == 0x2018 || c == 0x2019 ? '\'' : c == 0x201c || c == 0x201d ? '"' : c;
}

static inline uint64_t add_letter(uint64_t hash, Char c) {
    return (hash ^ c) * 0x9e3779b97f4a7c15ull + (hash >> 29);
}

/* ---- Sentences ---- */

static inline int ends_with(const uint8_t *bytes, int64_t at, const char *ending) {
    int64_t size = strlen(ending);
    return at >= size && !memcmp(bytes + at - size, ending, size);
}

/* Whether the full stop at `at` belongs to an initial or a title. */
static int is_abbreviation(const uint8_t *bytes, int64_t at) {
    static const char *const titles[] = {"mr", "mrs", "ms", "dr", "prof", "st", "vs"};
    int64_t start = at;
    while (start && at - start < 5 && is_letter(bytes[start - 1]) && bytes[start - 1] < 128) start--;
    if (start && (is_digit(bytes[start - 1]) || bytes[start - 1] >= 128 || bytes[start - 1] == '\''))
        return 0;
    for (size_t i = 0; i < sizeof titles / sizeof *titles; i++)
        if ((int64_t)strlen(titles[i]) == at - start && ends_with(bytes, at, titles[i])) return 1;
    return at - start == 1;
}

static inline int is_line_mark(uint8_t first, uint8_t second) {
    return first == '>' ? second == ' ' : first == second && (first == '#' || first == '_');
}

/* Whether a sentence, the text after a label such as "user:", or the text beside a tag starts at `at`. */
static int follows_sentence(Text text, int64_t at) {
    const uint8_t *bytes = text.bytes;
    if (bytes[at] == ' ') return 0;
    if (bytes[at] == '<' && at + 1 < text.size && bytes[at + 1] == '/') return 1;
    int spaced = bytes[at - 1] == ' ';
    int64_t end = at - spaced;
    uint8_t last = end ? bytes[end - 1] : 'a';
    if (last == '>') {
        int64_t reach = end < 200 ? end : 200;
        return end > 1 && bytes[end - 2] != ' ' && memchr(bytes + end - reach, '<', reach);
    }
    if (last >= 128 &&
        (ends_with(bytes, end, "。") || ends_with(bytes, end, "！") || ends_with(bytes, end, "？") ||
         ends_with(bytes, end, "：") || ends_with(bytes, end, "।") || ends_with(bytes, end, "؟")))
        return 1;
    if (!spaced) return 0;
    /* The normal form has no line breaks, but a quotation, a heading, a rule and a JSON field show where one
     * was. */
    if (at + 1 < text.size && last != bytes[at] && is_line_mark(bytes[at], bytes[at + 1])) return 1;
    if (bytes[at] == '"' && ends_with(bytes, end, "\",")) return 1;
    for (int closers = 0; closers < 4 && end; closers++) {
        if (among(bytes[end - 1], "\"')]*")) end--;
        else if (ends_with(bytes, end, "”") || ends_with(bytes, end, "’")) end -= 3;
    }
    last = end ? bytes[end - 1] : 0;
    return last == '.' ? !is_abbreviation(bytes, end - 1) : last == '!' || last == '?' || last == ':';
}

/* As above, and quick to dismiss nearly every byte of prose. */
static inline int starts_sentence(Text text, int64_t at) {
    if (at == 0 || at == text.size) return 1;
    const uint8_t *here = text.bytes + at, last = here[-1 - (here[-1] == ' ' && at > 1)];
    return (!within(last, 'a', 'z') | (*here == '<') | (here[-1] == ' ' && !within(*here, 'a', 'z'))) &&
           follows_sentence(text, at);
}

/* ---- Words ---- */

/* Reads the word or mark at `at`. What follows an apostrophe is a word of its own, but for "n't". */
static inline Word read_word(Text text, int64_t at, int64_t end) {
    const uint8_t *bytes = text.bytes;
    Word word = {.start = at, .flags = at && bytes[at - 1] != ' ' ? GLUED : 0};
    Char c = read_char(bytes, &at, end), last = plain_char(c);
    uint64_t hash = add_letter(1, last);
    int letters = 1, digits = is_digit(last);
    if (last == '\'' && word.flags & GLUED && at < end && within(bytes[at], 'a', 'z') &&
        in_word(bytes[word.start - 1]))
        word.flags |= CLITIC;
    else if (!in_word(c)) word.flags |= is_unspaced(c) ? UNSPACED : MARK;
    while (!(word.flags & (UNSPACED | MARK)) && at < end) {
        int64_t after = at + 1;
        if (!within(c = bytes[at], 'a', 'z')) {
            if (c == ' ') break;
            after = at, c = read_char(bytes, &after, end);
            Char next = after < end ? bytes[after] : ' ';
            int joins = in_word(c) || ((c == '.' || c == ',') && is_digit(last) && is_digit(next)) ||
                        (plain_char(c) == '\'' && last == 'n' && next == 't' &&
                         (after + 1 == end || !within(bytes[after + 1], 'a', 'z')));
            if (!joins) break;
            c = plain_char(c), digits |= is_digit(c);
        }
        hash = add_letter(hash, last = c), letters++, at = after;
    }
    word.id = mix64(hash), word.end = at, word.letters = letters, word.flags |= digits ? NUMBER : 0;
    return word;
}

/* Fills the room with the words of bytes [at, end). Returns how many, or -1 when out of memory. */
static int64_t read_words(Text text, int64_t at, int64_t end, Room *room) {
    for (int64_t count = 0;; count++) {
        Word *words = reserve(room, (count + 1) * sizeof(Word));
        if (!words) return -1;
        if (at < end && text.bytes[at] == ' ') at++;
        if (at >= end) return count;
        words[count] = read_word(text, at, end);
        if (starts_sentence(text, at)) words[count].flags |= OPENS;
        at = words[count].end;
    }
}

/* Aligns two runs of words by their ids. Returns the partners of the first, or NULL when out of memory. */
static int32_t *align_words(Aligner *aligner, Room *room, const Word *a, int64_t n, const Word *b,
                            int64_t m) {
    uint64_t *ids = reserve(room, (n + m) * sizeof(uint64_t) + n * sizeof(int32_t));
    if (!ids) return NULL;
    for (int64_t i = 0; i < n + m; i++) ids[i] = i < n ? a[i].id : b[i - n].id;
    int32_t *partner = (int32_t *)(ids + n + m);
    return align(aligner, ids, n, ids + n, m, 4, partner) ? partner : NULL;
}
