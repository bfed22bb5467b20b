/* What each word of a place is: by the lexicon, and by its neighbours. */
#pragma once
#include "differences_words.h"
#include "l1.h"

/* `Class` in wording_words.py, then what a word's neighbours make of it. */
enum {
    KNOWN = FIRST_FREE_FLAG,
    NAME = 1 << 7,
    GRAMMAR = 1 << 8,
    LIGHT = 1 << 9,
    NEGATION = 1 << 10,
    COURTESY = 1 << 11,
    FORMULA = 1 << 12,
    SALUTE = 1 << 13,
    TITLE = 1 << 14,
    ARTICLE = 1 << 15,
    JOINER_WORD = 1 << 16,
    BE = 1 << 17,
    PREPOSITION = 1 << 18,
    RARE = 1 << 19,
    LITERAL = 1 << 23, /* a person or an identifier, in which no slip is forgiven */
    ADDRESSEE = 1 << 20,
    OPERATOR = 1 << 21,
    PAIRED = 1 << 22,
    CONTRAST_SHIFT = 24
};
enum { SHORT_PLACE = 3, LONGEST_PLACE = 512 }; /* in words */

typedef struct { uint64_t spelling, id, flags; } Known;
typedef struct { const Known *table; int64_t slots, knows_names; } Lexicon;
/* One text's words at a place. */
typedef struct { Text text; Word *words; int count; } Side;

static inline int is(const Word *word, uint32_t flags) { return (word->flags & flags) != 0; }
static inline int has_content(const Word *word) {
    return !is(word, MARK | NUMBER | GRAMMAR | COURTESY | CLITIC);
}
static inline uint8_t first_byte(Text text, const Word *word) { return text.bytes[word->start]; }
static inline int is_mark(Text text, const Word *word, const char *set) {
    if (!is(word, MARK) || !word->letters) return 0;
    int64_t at = word->start;
    Char mark = plain_char(read_char(text.bytes, &at, word->end));
    while (*set && (Char)*set != mark) set++;
    return *set != 0;
}
static inline int spells(Text text, const Word *word, const char *spelling) {
    return word->end - word->start == (int64_t)strlen(spelling) && ends_with(text.bytes, word->end, spelling);
}

static inline const Known *known_slot(const Lexicon *lexicon, uint64_t spelling) {
    const Known *table = lexicon->table;
    uint64_t mask = lexicon->slots - 1;
    for (uint64_t at = spelling;; at++)
        if (!table[at & mask].flags || table[at & mask].spelling == spelling) return table + (at & mask);
}

static inline int is_operand(const Word *word) {
    return is(word, NUMBER) || (word->letters == 1 && !is(word, MARK | UNSPACED));
}

/* The word `step` places on, or a blank mark past either end. */
static inline const Word *neighbour(Side side, const Word *word, int step) {
    static const Word edge = {.flags = MARK};
    int at = word - side.words + step;
    return at < 0 || at >= side.count ? &edge : side.words + at;
}

/* Whether two words have the same neighbours, articles apart. */
static int in_one_slot(Side a, const Word *x, Side b, const Word *y) {
    for (int step = -1; step <= 1; step += 2) {
        const Word *p = neighbour(a, x, step), *q = neighbour(b, y, step);
        while (is(p, ARTICLE)) p = neighbour(a, p, step);
        while (is(q, ARTICLE)) q = neighbour(b, q, step);
        if (p->id != q->id && !(is(p, MARK) && is(q, MARK))) return 0;
    }
    return 1;
}

static void mark_operators(Side side) {
    Word *end = side.words + side.count;
    for (Word *word = side.words + 1; word + 1 < end; word++) {
        if (!is(word, MARK)) continue;
        /* A hyphen or a slash between two words is punctuation. */
        int arithmetic = is_mark(side.text, word, "-/") &&
                         (is_operand(word - 1) || is_mark(side.text, word - 1, ")")) &&
                         (is_operand(word + 1) || is_mark(side.text, word + 1, "(-"));
        if (arithmetic || is_mark(side.text, word, "+*^=<>|&%~") ||
            (is_mark(side.text, word, "!") && is_mark(side.text, word + 1, "=")))
            word->flags |= OPERATOR;
    }
    for (Word *word = side.words; word < end; word++) /* the "a" of a - b */
        if (word->letters == 1 && is(word, GRAMMAR) && !is(word, UNSPACED) &&
            ((is(neighbour(side, word, 1), OPERATOR) && is_operand(neighbour(side, word, 2))) ||
             (is(neighbour(side, word, -1), OPERATOR) && is_operand(neighbour(side, word, -2)))))
            word->flags = (word->flags & (FIRST_FREE_FLAG - 1)) | KNOWN | NAME;
    /* A bracket that groups part of a formula is known by the operand inside it, so it cannot move unnoticed.
     */
    for (Word *word = side.words; word < end; word++) {
        int in = is_mark(side.text, word, "(") - is_mark(side.text, word, ")");
        if (!in || !is_operand(neighbour(side, word, in)) || !is(neighbour(side, word, 2 * in), OPERATOR))
            continue;
        int grouping = !is_mark(side.text, word + 2 * in, "-/%") || /* not (1914-1918) */
                       is(neighbour(side, word, -in), OPERATOR) ||
                       is(neighbour(side, word, 5 * in), OPERATOR);
        if (grouping) word->id += word[in].id, word->flags |= OPERATOR | LITERAL;
    }
}

/* Marks the rest of a greeting or a farewell, and whoever it names. */
static void mark_courtesies(Side side) {
    Word *words = side.words, *end = words + side.count;
    for (Word *word = words; word < end; word++) {
        if (!is(word, COURTESY | FORMULA)) continue;
        int starts_clause = word == words || is(word - 1, MARK | COURTESY);
        if (starts_clause && word + 1 < end && is(word + 1, FORMULA) && spells(side.text, word, "good"))
            word->flags |= COURTESY | SALUTE;
        if (!is(word, COURTESY)) continue;
        if (word > words && is(word - 1, FORMULA)) word[-1].flags |= COURTESY;
        Word *next = word + 1;
        for (; next < end && is(next, FORMULA | GRAMMAR) && !is(next, NEGATION); next++)
            if (is(next, FORMULA)) next->flags |= COURTESY;
        if (!is(word, SALUTE)) continue;
        int after_comma = next < end && is_mark(side.text, next, ",");
        Word *first = next + after_comma, *last = first;
        if (first > word + 3) continue;
        if (next == word + 2 && !is(word + 1, COURTESY) && !spells(side.text, word + 1, "there") &&
            !spells(side.text, word + 1, "you") && !is(word + 1, PREPOSITION | ARTICLE) &&
            is(neighbour(side, word, 2 + is(neighbour(side, word, 2), NAME)), MARK))
            first = word + 1, last = word + 2, after_comma = 0; /* dear will */
        while (last < end && last < first + 4 &&
               ((has_content(last) && (!after_comma || is(last, NAME) || !is(last, KNOWN))) ||
                (last > first && is(last - 1, TITLE) && is_mark(side.text, last, "."))))
            last++;
        int whole_clause = (last == end || is(last, MARK)) && (after_comma || !is(first - 1, GRAMMAR));
        for (Word *name = first; name < last; name++)
            if (!is(name, MARK) && (whole_clause || (!after_comma && is(name, NAME))))
                name->flags =
                    (name->flags & ~(LIGHT | GRAMMAR | ~0u << CONTRAST_SHIFT)) | NAME | LITERAL | ADDRESSEE;
    }
}

static void classify(const Lexicon *lexicon, Side side) {
    Word *words = side.words;
    int plain = 0, unknown = 0;
    for (Word *word = words; word < words + side.count; word++) {
        const Known *known = known_slot(lexicon, word->id);
        if (known->flags)
            word->id = known->id, word->flags |= known->flags & (is(word, MARK) ? JOINER_WORD : ~0u);
        if (is(word, UNSPACED)) word->flags = (word->flags | KNOWN) & ~NAME;
        plain += !is(word, MARK | NUMBER), unknown += !is(word, MARK | NUMBER | KNOWN);
    }
    /* A word that the lexicon lacks is a name or a term, unless the whole passage is foreign to it. */
    int names = lexicon->knows_names && (3 * unknown <= plain || plain <= SHORT_PLACE);
    for (int i = 0; i < side.count; i++) {
        Word *word = words + i;
        if (!has_content(word) || is(word, UNSPACED)) continue;
        const uint8_t *start = side.text.bytes + word->start, *end = side.text.bytes + word->end;
        uint8_t before = word->start ? start[-1] : ' ', after = word->end < side.text.size ? *end : ' ';
        if (names && !is(word, KNOWN)) word->flags |= NAME;
        if (word->letters == 1 && *start < 128) word->flags |= after == '\'' ? GRAMMAR : NAME;
        int titled = (i && is(word - 1, TITLE)) || (i > 1 && is(word - 2, TITLE) && is(word - 1, MARK));
        int in_code = !is(word, KNOWN) && (after == '(' || among(before, "/#=."));
        if (titled || in_code || before == '@' || after == '@' || memchr(start, '_', end - start))
            word->flags = (word->flags & ~LIGHT) | NAME | LITERAL;
    }
    mark_operators(side);
    mark_courtesies(side);
}
