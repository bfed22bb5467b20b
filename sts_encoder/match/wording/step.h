/* What a rule is. It looks at the next words of two texts, and says how many of each it can account for.
 * It is asked both ways round, and never takes an edge. */
#pragma once
#include "lexicon.h"

typedef struct {
    int a, b;
    uint64_t courtesy; /* the class of the courtesy that it drops from `a`, if any */
} Step;
typedef Step Rule(const Lexicon *lexicon, const Word *a, const Word *b);

static const Step NO_STEP;

static inline int is_in_capitals(const Word *word) { return is(word, CAPITALISED) && !is(word, HAS_SMALL); }

/* By its capital, unless every word around it has one too. */
static inline int is_written_as_name(const Word *word) {
    if (!word->capitals || is(word, SHOUTED) || spells(word, "i ")) return 0;
    return !is(word, OPENS) || (word->size > 1 && is_in_capitals(word));
}

/* Whether rules about ordinary words apply to it. Headings give words of grammar a capital too. */
static inline int is_ordinary(const Word *word) {
    if (is(word, IS_UNSPACED)) return 1;
    return is(word, IS_WORD) && !is(word, LITERAL | CASED) &&
           (!is_written_as_name(word) || (has(word, GRAMMAR) && is(word, HAS_SMALL)));
}

/* No part of a compound such as "a-frame" or "5a". */
static inline int stands_alone(const Word *word, int size) {
    const Word *next = word + size;
    return is(word, IS_UNSPACED) || !((is(word, GLUED) && (is_text(word - 1) || is_mark(word - 1, "-"))) ||
                                      (is(next, GLUED) && (is_text(next) || is_mark(next, "-&+"))));
}

static inline int ends_clause(const Word *word) { return is(word, IS_EDGE | OPENS) || is_mark(word, ".,;:!?\")"); }
static inline int starts_clause(const Word *word) { return is(word, OPENS) || is_mark(word - 1, ",;:\"(-"); }

/* Whether quotes wrap these words alone, or one word and its neighbour. Such words are spoken of, not used. */
static inline int is_quoted(const Word *word, int size) {
    const Word *open = word - 1, *close = word + size;
    int spare = size == 1;
    if (spare && is_text(open)) open--, spare = 0;
    if (spare && is_text(close)) close++;
    close += is_mark(close, ".,?!");
    return size && is_mark(open, "\"'") && is_mark(close, "\"'");
}
