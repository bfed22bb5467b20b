/* Tells another spelling or form of a word from another word. */
#pragma once
#include "wording_words.h"

enum { LONGEST_WORD = 40 };
typedef struct { Char at[LONGEST_WORD]; int size; } Letters;

static void append_letters(Letters *letters, Text text, const Word *word) {
    for (int64_t at = word->start; at < word->end && letters->size < LONGEST_WORD;)
        letters->at[letters->size++] = plain_char(read_char(text.bytes, &at, word->end));
}

/* Which of the space-separated `options` the letters are, from 1; 0 if none. */
static int which_of(const Char *letters, int size, const char *options) {
    for (int number = 1; *options; number++) {
        int i = 0;
        while (i < size && (Char)options[i] == letters[i]) i++;
        if (i == size && options[i] == ' ') return number;
        options = strchr(options, ' ') + 1;
    }
    return 0;
}

static int is_inflection(const Letters *x, const Letters *y, int shared) {
    static const char endings[] = " e s es ed d ing y ies ied ";
    if (shared < 3 || x->size > shared + 4 || y->size > shared + 4) return 0;
    int kinds[2];
    for (int side = 0; side < 2; side++) {
        const Letters *word = side ? y : x;
        int doubled = word->size > shared + 2 && word->at[shared] == word->at[shared - 1];
        kinds[side] = which_of(word->at + shared + doubled, word->size - shared - doubled, endings);
        if (kinds[side] == 6 && word->at[shared - 1] != 'e') return 0; /* car, card */
    }
    if (!kinds[0] || !kinds[1] || (kinds[0] >= 8) != (kinds[1] >= 8)) return 0;
    return kinds[0] + kinds[1] > 3 &&
           !(kinds[0] + kinds[1] == 5 && kinds[0] * kinds[1] == 6); /* plan, plane */
}

/* Insertions, deletions, changed letters and exchanged neighbours. */
static int count_slips(const Char *x, int n, const Char *y, int m, int most) {
    while (n && m && *x == *y) x++, y++, n--, m--;
    if (!n || !m) return n + m;
    if (!most || abs(n - m) > most) return most + 1;
    int best = MIN(count_slips(x + 1, n - 1, y + 1, m - 1, most - 1), most);
    best = MIN(best, count_slips(x + 1, n - 1, y, m, most - 1));
    best = MIN(best, count_slips(x, n, y + 1, m - 1, most - 1));
    if (n > 1 && m > 1 && x[0] == y[1] && x[1] == y[0])
        best = MIN(best, count_slips(x + 2, n - 2, y + 2, m - 2, most - 1));
    return best + 1;
}

static int beside_name(Side side, const Word *word) {
    return (word > side.words && is(word - 1, NAME)) ||
           (word + 1 < side.words + side.count && is(word + 1, NAME));
}

enum { UNRELATED, MISSPELT, INFLECTED, OPPOSITE, UNDONE, NAMESAKE };

/* How two spellings of one length or nearly so overlap. */
typedef struct { Letters x, y; int shorter, longer, head, tail; } Overlap;

/* What lies between the common head and tail of one of the words. */
static int middle_is(const Overlap *o, const Letters *word, const char *options) {
    int tail = MIN(o->tail, o->shorter - o->head);
    return which_of(word->at + o->head, word->size - tail - o->head, options);
}

static int doubles_a_letter(const Overlap *o) {
    const Letters *word = o->x.size > o->y.size ? &o->x : &o->y;
    return o->longer == o->shorter + 1 && o->head && o->head + o->tail >= o->shorter &&
           word->at[o->head] == word->at[o->head - 1];
}

static int turns_two_letters(const Overlap *o) {
    return o->longer == o->shorter && o->head + o->tail + 2 == o->longer &&
           o->x.at[o->head] == o->y.at[o->head + 1] && o->x.at[o->head + 1] == o->y.at[o->head];
}

/* British against American: favourably, organised, fibre, totalling. */
static int is_other_spelling(const Overlap *o) {
    if (o->head < 3 || o->longer < 5) return 0;
    Char before = o->x.at[o->head - 1];
    int x = middle_is(o, &o->x, " u s z re er "), y = middle_is(o, &o->y, " u s z re er ");
    return x && y ? (x + y == 3 && before == 'o' && o->head > 3) ||
                        (x + y == 7 && x * y == 12 && among(before, "iy")) || x + y == 11
                  : o->longer >= 8 && doubles_a_letter(o);
}

/* Whether one word is a slip for the other. The more surely one is an ordinary word and the other is none,
 * the shorter they may be. */
static int is_slip(Side a, const Word *x, Side b, const Word *y, const Overlap *o) {
    const Word *meant = is(x, KNOWN) && !(is(x, RARE) && is(y, KNOWN)) ? x : y, *slip = meant == x ? y : x;
    if (is(slip, KNOWN) && (!is(slip, RARE) || is(meant, RARE | NAME))) return 0;
    int least, most = 1, of_the_fingers = doubles_a_letter(o) || turns_two_letters(o);
    if (is(meant, KNOWN) && !is(meant, NAME)) {
        least = is(slip, KNOWN) && !is(meant, GRAMMAR | LIGHT) ? 5 : in_one_slot(a, x, b, y) ? 3 : 4;
        most += !is(slip, KNOWN) && o->longer >= 8;
    } else if (is(x, NAME) && is(y, NAME) && beside_name(a, x) && beside_name(b, y))
        least = of_the_fingers ? 8 : 10;
    else least = is(meant, KNOWN) ? 7 : of_the_fingers || !(is(x, NAME) || is(y, NAME)) ? 6 : 8;
    /* Two unknown terms with one letter changed are more often two terms: getname, setname. */
    if (!is(meant, KNOWN) && is(meant, NAME) && o->longer == o->shorter && !of_the_fingers)
        least = o->head > 2 ? 10 : LONGEST_WORD;
    /* People rarely get the first letter wrong, while names often differ there. */
    if (o->longer < least || (!o->head && o->longer < 7 && !of_the_fingers && !is(meant, GRAMMAR))) return 0;
    return count_slips(o->x.at, o->x.size, o->y.at, o->y.size, most) <= most;
}

/* How two words that are spelt differently stand to each other. */
static int relate(Side a, const Word *x, Side b, const Word *y) {
    if (is(x, LITERAL | UNSPACED) || is(y, LITERAL | UNSPACED) || abs(x->letters - y->letters) > 4)
        return UNRELATED;
    /* Most pairs of words share too little at either end to be worth spelling out. */
    const uint8_t *p = a.text.bytes, *q = b.text.bytes;
    int ends = is(x, KNOWN) && is(y, KNOWN) && x->letters > 3 && y->letters > 3 ? 2 : 1;
    if (memcmp(p + x->start, q + y->start, ends) && memcmp(p + x->end - ends, q + y->end - ends, ends))
        return UNRELATED;
    if (x->letters >= LONGEST_WORD || y->letters >= LONGEST_WORD) return UNRELATED;
    Overlap o;
    o.x.size = o.y.size = o.head = o.tail = 0;
    append_letters(&o.x, a.text, x), append_letters(&o.y, b.text, y);
    o.shorter = MIN(o.x.size, o.y.size), o.longer = o.x.size + o.y.size - o.shorter;
    while (o.head < o.shorter && o.x.at[o.head] == o.y.at[o.head]) o.head++;
    while (o.tail < o.shorter && o.x.at[o.x.size - 1 - o.tail] == o.y.at[o.y.size - 1 - o.tail]) o.tail++;
    if (o.tail >= 3 && o.longer - o.tail >= 2) {
        static const char prefixes[] =
            " un in im il ir dis non de anti mis ex en up down over under pre post ";
        enum { LAST_NEGATIVE = 8 };
        int one = which_of(o.x.at, o.x.size - o.tail, prefixes),
            other = which_of(o.y.at, o.y.size - o.tail, prefixes);
        if (one && other) return MIN(one, other) == 1 && one + other - 1 <= LAST_NEGATIVE ? UNDONE : OPPOSITE;
    }
    /* Here a name is one that the lexicon lists: an unknown word may be a form of any other. */
    int known = is(x, KNOWN) + is(y, KNOWN),
        named = (is(x, KNOWN) && is(x, NAME)) || (is(y, KNOWN) && is(y, NAME));
    int in_full_name = beside_name(a, x) && beside_name(b, y);
    if (named) { /* indians and mondays, but not andreas */
        int plural = o.head == o.shorter && o.head >= 6 &&
                     middle_is(&o, &o.x, " s ") * middle_is(&o, &o.y, " s ") == 2;
        if (plural && which_of(o.x.at + o.head - 2, 2, "an ay ")) return INFLECTED;
    } else if ((known || (o.head >= 6 && !in_full_name)) && is_inflection(&o.x, &o.y, o.head))
        return INFLECTED;
    if (is_slip(a, x, b, y, &o) || (known == 2 && !named && is_other_spelling(&o))) return MISSPELT;
    return known == 2 && named && count_slips(o.x.at, o.x.size, o.y.at, o.y.size, 1) == 1 ? NAMESAKE
                                                                                          : UNRELATED;
}

/* Pairs a word with the two or more that it joins or abbreviates: "set up", "e-mail", "united nations". */
static void pair_compound(Side a, Word *whole, Side b) {
    if (whole->letters >= LONGEST_WORD || whole->letters < 2) return;
    int may_abbreviate = within(whole->letters, 3, 6) && (is(whole, NAME) || !is(whole, KNOWN));
    for (Word *first = b.words, *end = first + b.count; first + 1 < end; first++) {
        if (first_byte(b.text, first) != first_byte(a.text, whole) || is(first, MARK)) continue;
        int size = first->end - first->start;
        if (!may_abbreviate && (size >= whole->end - whole->start ||
                                memcmp(b.text.bytes + first->start, a.text.bytes + whole->start, size)))
            continue;
        Letters wanted, joined, initials;
        wanted.size = joined.size = initials.size = 0;
        append_letters(&wanted, a.text, whole);
        int free_words = 0;
        for (Word *last = first; last < end && initials.size < 6; last++) {
            if (is_mark(b.text, last, "-.'")) continue;
            if (is(last, MARK)) break;
            append_letters(&joined, b.text, last);
            initials.at[initials.size++] = first_byte(b.text, last), free_words += !is(last, PAIRED);
            const Letters *read = joined.size == wanted.size ? &joined : &initials;
            if (last == first || read->size != wanted.size || !free_words ||
                memcmp(read->at, wanted.at, wanted.size * sizeof(Char)))
                continue;
            if (read == &initials && (!may_abbreviate || free_words < initials.size)) continue;
            for (Word *part = first; part <= last; part++) part->flags |= PAIRED;
            whole->flags |= PAIRED;
            return;
        }
    }
}

/* Pairs off an abbreviation in brackets after the words it stands for, "general motors (gm)", unless the
 * other side has a bracket of its own. */
static void pair_gloss(Side side, Word *word, Side other) {
    int suffix = is_mark(side.text, neighbour(side, word, 1), ".") ? 2 : 0, explained = 0;
    if (is(word, MARK | NUMBER | UNSPACED) || word->letters > 5 || (is(word, KNOWN) && !is(word, NAME)) ||
        !is_mark(side.text, neighbour(side, word, -1), "(<[") ||
        !is_mark(side.text, neighbour(side, word, 1 + suffix), ")>]"))
        return;
    for (int step = 2; step <= 6 && word - step >= side.words; step++)
        explained |= first_byte(side.text, word - step) == first_byte(side.text, word);
    for (int i = 0; i < other.count; i++)
        if (is_mark(other.text, other.words + i, "(<[") && !is(neighbour(other, other.words + i, 1), PAIRED))
            return;
    for (int step = -1; explained && step <= 1 + suffix; step++) word[step].flags |= PAIRED;
}
