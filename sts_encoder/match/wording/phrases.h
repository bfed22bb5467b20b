/* The rules that take their words from lists. */
#pragma once
#include "step.h"

static inline int any_literal(const Word *word, int size) {
    while (size--)
        if (is(word + size, LITERAL)) return 1;
    return 0;
}

/* The longest two phrases that a list pairs. */
static Step listed_pair(const Lexicon *lexicon, const Word *a, const Word *b, List list) {
    uint64_t first[LONGEST_PHRASE + 1], second[LONGEST_PHRASE + 1];
    int n = phrases_at(lexicon, a, PAIRED, first), most = n ? phrases_at(lexicon, b, PAIRED, second) : 0;
    for (; n; n--)
        for (int m = most; m && first[n]; m--)
            if (second[m] && are_paired(lexicon, first[n], second[m], list) && !any_literal(a, n) &&
                !any_literal(b, m))
                return (Step){n, m};
    return NO_STEP;
}

static Step other_spelling(const Lexicon *lexicon, const Word *a, const Word *b) {
    return is_written_as_name(a) && has(a, NAME) ? NO_STEP : listed_pair(lexicon, a, b, SPELLINGS);
}

/* ---- abbreviation ---- */

/* "UR" and "ASAP" in a sentence of small letters may be anything. */
static Step abbreviation(const Lexicon *lexicon, const Word *a, const Word *b) {
    Step step = listed_pair(lexicon, a, b, ABBREVIATIONS);
    return step.a && (a->size > 1 || !is_written_as_name(a)) && (b->size > 1 || !is_written_as_name(b)) ? step
                                                                                                        : NO_STEP;
}

static Step unit(const Lexicon *lexicon, const Word *a, const Word *b) {
    const Word *amount = a - 1 - is_mark(a - 1, "-");
    if (!is(amount, IS_NUMBER) && !has(amount, NUMERAL)) return NO_STEP;
    return (is(a, CASED) && a->capitals && is(a, HAS_SMALL)) || (is(b, CASED) && b->capitals && is(b, HAS_SMALL))
               ? NO_STEP
               : listed_pair(lexicon, a, b, UNITS);
}

/* ---- number ---- */

typedef struct { int size, digits, is_ordinal, has_currency; } Amount;

static Amount amount_at(const Lexicon *lexicon, const Word *first, const Word *other_end) {
    Amount amount = {.has_currency = has(first, CURRENCY)};
    const Word *word = first + amount.has_currency, *start = word;
    if (is(word, IS_NUMBER)) amount.digits = 1, word++;
    if (amount.digits && is(word, GLUED) && spells(word, "st nd rd th ")) amount.is_ordinal = 1, word++;
    while (!amount.is_ordinal) {
        /* The "and" of "two and three" is in both texts. */
        int link = word > start && has(word, NUMBER_LINK) &&
                   !(other_end && other_end->id == word->id && is(word, IS_WORD));
        int size = phrase_size(lexicon, word + link, NUMERAL | ORDINAL);
        if (!size) break;
        amount.is_ordinal = has(word + link, ORDINAL), word += link + size;
    }
    if (word == start) return (Amount){0};
    if (has(word, CURRENCY) && !amount.has_currency) amount.has_currency = 1, word++;
    amount.size = word - first;
    return amount;
}

/* One number in digits, and the same written otherwise. Whether it is the same is left to the guard's reader. */
static Step number(const Lexicon *lexicon, const Word *a, const Word *b) {
    Amount x = amount_at(lexicon, a, NULL), y = x.digits ? amount_at(lexicon, b, a + x.size) : (Amount){0};
    if (!y.size || x.is_ordinal != y.is_ordinal || x.has_currency != y.has_currency) return NO_STEP;
    return any_literal(a, x.size) || any_literal(b, y.size) || (a->id == b->id && x.size == 1 && y.size == 1)
               ? NO_STEP
               : (Step){x.size, y.size};
}

/* ---- courtesy ---- */

#define COURTESY (GREETING | CLOSING | APOLOGY)

/* Whether its column or turn says nothing else, so that the courtesy is the message. */
static int is_all_courtesy(const Lexicon *lexicon, const Word *word) {
    for (int back = 0; !is(word - 1, IS_EDGE); back++, word--)
        if (back == 2 * LONGEST_PHRASE) return 0;
    for (int size; !is(word, IS_EDGE); word += size)
        if (!(size = is(word, IS_MARK) ? 1 : phrase_size(lexicon, word, COURTESY | ADDRESSEE | FILLER))) return 0;
    return 1;
}

/* A greeting, thanks or apology that is a clause of its own, or that runs straight into a sentence. */
static Step courtesy_phrase(const Lexicon *lexicon, const Word *a, const Word *b) {
    int size = phrase_size(lexicon, a, COURTESY);
    if (!size || any_literal(a, size) || !stands_alone(a, size)) return NO_STEP;
    const Word *next = a + size;
    uint64_t kind = size == phrase_size(lexicon, a, GREETING)  ? GREETING
                    : size == phrase_size(lexicon, a, CLOSING) ? CLOSING
                                                               : APOLOGY;
    int opens_sentence = has(next, (GRAMMAR | FILLER) & ~(PREPOSITION | CONJUNCTION | NEGATION)) ||
                         (kind == GREETING && has(next, VERB) && !next->capitals) || is(next, IS_UNSPACED) ||
                         phrase_size(lexicon, next, COURTESY);
    /* After "give" or "a word of", thanks are a thing. A capital or a longer formula shows that they are not. */
    int is_object = has(a - 1, ARTICLE | POSSESSIVE) || spells(a - 1, "of no and ") ||
                    (has(a - 1, VERB | PREPOSITION) && !is_written_as_name(a) && size < 3);
    int fits = starts_clause(a) ? ends_clause(next) || is_mark(next, "-") || opens_sentence
                                : kind == CLOSING && ends_clause(next) && !is_object;
    return fits && !is_all_courtesy(lexicon, a) ? (Step){size, 0, kind} : NO_STEP;
}

/* A greeting with whom it greets, or thanks with who signs. */
static Step courtesy_to_someone(const Lexicon *lexicon, const Word *a, const Word *b) {
    enum { LONGEST_NAME = 3 };
    int size = starts_clause(a) ? phrase_size(lexicon, a, GREETING | CLOSING) : 0;
    if (!size) return NO_STEP;
    int is_closing = size == phrase_size(lexicon, a, CLOSING);
    const Word *name = a + size + is_mark(a + size, is_closing ? ",-" : ","),
               *end = name + phrase_size(lexicon, name, ADDRESSEE);
    uint64_t kind = end > name ? ADDRESSEE : NAME;
    while (kind == NAME && end - name < LONGEST_NAME && is(end, CAPITALISED) && !is(end, LITERAL | SHOUTED) &&
           !has(end, GRAMMAR & ~MODAL))
        end++;
    int fits = is_closing && kind == NAME ? is(end + is_mark(end, ".!"), IS_EDGE | NEW_LINE)
                                          : ends_clause(end) || (kind == ADDRESSEE && has(end, GRAMMAR));
    if (end == name || !fits || (is(a - 1, IS_EDGE) && is(end + is(end, IS_MARK), IS_EDGE))) return NO_STEP;
    return (Step){end - a, 0, kind | (is_closing ? CLOSING : GREETING)};
}

static Step filler(const Lexicon *lexicon, const Word *a, const Word *b) {
    int size = phrase_size(lexicon, a, FILLER);
    /* "really bad", "just 5" and "not exactly" say something. */
    if (!size && (size = phrase_size(lexicon, a, HEDGE)))
        if (has(a - 1, NEGATION) || has(a + size, QUANTIFIER | NEGATION) ||
            !(has(a + size, VERB | GRAMMAR) || ends_clause(a + size)))
            return NO_STEP;
    return size && is_ordinary(a) && stands_alone(a, size) && !is_all_courtesy(lexicon, a)
               ? (Step){size, 0}
               : NO_STEP;
}

/* ---- grammar ---- */

/* Not the letter of "vitamin a", nor the one that turns "few" into "a few". */
static Step article(const Lexicon *lexicon, const Word *a, const Word *b) {
    if (!has(a, ARTICLE) || !is_ordinary(a) || !stands_alone(a, 1) || ends_clause(a + 1)) return NO_STEP;
    if (spells(a, "the ")) return (Step){1, 0};
    int may_follow =
        starts_clause(a) || has(a - 1, GRAMMAR | VERB | FORM | ADVERB | ADJECTIVE) || spells(a - 1, "'s ");
    int may_precede = is_text(a + 1) && !has(a + 1, (GRAMMAR & ~QUANTIFIER)) && !spells(a + 1, "few little ");
    return may_follow && may_precede && (has(a + 1, KNOWN) || has(a - 1, GRAMMAR)) ? (Step){1, 0} : NO_STEP;
}

/* Agreement, such as "is" and "are". What the verb agrees with is checked by itself. */
static Step agreement(const Lexicon *lexicon, const Word *a, const Word *b) {
    return is_ordinary(a) && is_ordinary(b) ? listed_pair(lexicon, a, b, INFLECTIONS) : NO_STEP;
}

/* "Which book is best" asks what "which books" does, but "delete the file" is not "delete the files". */
static int is_generic(const Word *noun) {
    if (has(noun - 1, POSSESSIVE) || has(noun - 2, POSSESSIVE)) return 0;
    for (const Word *word = noun; noun - word < 24 && !is(word, OPENS | IS_EDGE);)
        if (has(--word, QUESTION) && starts_clause(word)) return 1;
    return 0;
}

/* "What are some of the reasons" asks no less than "what are the reasons". */
static Step vague_some(const Lexicon *lexicon, const Word *a, const Word *b) {
    return spells(a, "some ") && has(a - 1, BE) && has(a - 2, QUESTION) ? (Step){1 + spells(a + 1, "of "), 0}
                                                                        : NO_STEP;
}

/* Headlines and notes leave out "is". Before a participle it says who acts, and at the start that it is asked. */
static Step copula(const Lexicon *lexicon, const Word *a, const Word *b) {
    int is_inside =
        is(a - 1, IS_WORD) && !is(a, OPENS) && !has(a - 1, JOINS_CLAUSES | FILLER | GREETING) && is_ordinary(a);
    return spells(a, "is are ") && is_inside && has(a + 1, ADJECTIVE | ENDS_ING) && !has(a + 1, PAST) ? (Step){1, 0}
                                                                                                      : NO_STEP;
}

static Step plural(const Lexicon *lexicon, const Word *a, const Word *b) {
    if (!has(a, ENDS_S) || a->lemma != b->id || !is_ordinary(a) || !is_ordinary(b) || has(b, GRAMMAR)) return NO_STEP;
    int is_verb = has(a, VERB) && has(a - 1, PRONOUN | AUXILIARY | NEGATION);
    return is_verb || (is_generic(a) && is_generic(b)) ? (Step){1, 1} : NO_STEP;
}

/* ---- synonym ---- */

static Step synonym(const Lexicon *lexicon, const Word *a, const Word *b) {
    if (!is_ordinary(a) || !is_ordinary(b)) return NO_STEP;
    Step step = listed_pair(lexicon, a, b, SYNONYMS);
    if (!step.a && has(a, FORM) && (a->classes & FORM) == (b->classes & FORM) &&
        are_paired(lexicon, a->lemma, b->lemma, SYNONYMS))
        step = (Step){1, 1};
    return step.a && stands_alone(a, step.a) && stands_alone(b, step.b) ? step : NO_STEP;
}
