/* Finds the places where two texts differ, and refuses a pair where the words alone show that they say
 * different things. docs/wording.md describes the rules, and wording.py scores what is left. */
#include "l1.h"
#include "differences_words.h"

/* `Class` in wording_words.py, then what a word's neighbours make of it. */
enum { KNOWN = FIRST_FREE_FLAG, NAME = 1 << 7, GRAMMAR = 1 << 8, LIGHT = 1 << 9, NEGATION = 1 << 10,
       COURTESY = 1 << 11, FORMULA = 1 << 12, SALUTE = 1 << 13, TITLE = 1 << 14, ARTICLE = 1 << 15,
       JOINER_WORD = 1 << 16, BE = 1 << 17, PREPOSITION = 1 << 18, RARE = 1 << 19,
       LITERAL = 1 << 23, /* a person or an identifier, in which no slip is forgiven */
       ADDRESSEE = 1 << 20, OPERATOR = 1 << 21, PAIRED = 1 << 22, CONTRAST_SHIFT = 24 };
/* `Finding` in wording.py. */
enum { SCORED, CARRIED, UNSCORED, OTHER_NAME, OTHER_OPERATOR, NEGATED, OPPOSED, EXCHANGED, REWRITTEN };
enum {
    CONTEXT = 12,        /* shared words on each side of a change, if its sentence goes on so far */
    ONE_PLACE = 64,      /* changed sentences of more words than this are cut into places */
    LONGEST_PLACE = 512,
    REACH = 256,         /* bytes to look for the start of a sentence */
    SHORT_PLACE = 3,
    LONGEST_WORD = 40
};

typedef struct { uint64_t spelling, id, flags; } Known;
/* Spans are bytes of the pair's first and second text: the place, and the words in it that matter most.
 * Its unpaired words are listed from `words` on, the first text's and then the second's. */
typedef struct { int32_t pair, finding, span[4], focus[4], words, unpaired[2], added; } Place;
typedef struct { int64_t start, end; } Spelling;
typedef struct { uint64_t id; int64_t index; } Listed;

typedef struct {
    const Known *known;
    uint64_t mask;
    int knows_names, failed;
    const uint8_t *data;
    /* The pair in hand. Side 0 is the text that sorts first, so that their order changes nothing. */
    Text text[2];
    int32_t pair, swapped;
    Room words[2], starts[2], hashes[2], sentence_partners, word_partners, moves;
    Aligner aligner;
    /* Results. The counts go on past the room that the caller gave. */
    Place *places;
    int32_t *listed;
    Spelling *spellings;
    int64_t room, place_count, listed_count, spelling_count;
    Room distinct;
    int64_t distinct_mask;
} Judge;

/* One text's words at a place. */
typedef struct { Text text; Word *words; int count; } Side;

static inline int is(const Word *word, uint32_t flags) { return (word->flags & flags) != 0; }
static inline int has_content(const Word *word) { return !is(word, MARK | NUMBER | GRAMMAR | COURTESY | CLITIC); }
static inline uint8_t first_byte(Text text, const Word *word) { return text.bytes[word->start]; }
static inline int is_mark(Text text, const Word *word, const char *set) {
    int64_t at = word->start;
    return is(word, MARK) && word->letters && among(plain_char(read_char(text.bytes, &at, word->end)), set);
}
static inline int spells(Text text, const Word *word, const char *spelling) {
    return word->end - word->start == (int64_t)strlen(spelling) && ends_with(text.bytes, word->end, spelling);
}

/* ---- The lexicon ---- */

static inline const Known *known_slot(const Known *table, uint64_t mask, uint64_t spelling) {
    for (uint64_t at = spelling;; at++)
        if (!table[at & mask].flags || table[at & mask].spelling == spelling) return table + (at & mask);
}

static uint64_t spelling_of(const uint8_t *data, const int64_t *span) {
    uint64_t hash = 1;
    for (int64_t at = span[0]; at < span[1];) hash = add_letter(hash, plain_char(read_char(data, &at, span[1])));
    return mix64(hash);
}

/* A word that is entered again takes its new class, and stays a name only if that class says nothing. */
int64_t add_words(Known *table, int64_t slots, const uint8_t *words, const int64_t *word_offsets,
                  const uint8_t *readings, const int64_t *reading_offsets, const uint32_t *classes,
                  int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t spelling = spelling_of(words, word_offsets + i);
        Known *slot = (Known *)known_slot(table, slots - 1, spelling);
        uint64_t name = classes[i] == KNOWN ? slot->flags & NAME : 0;
        *slot = (Known){spelling, spelling_of(readings, reading_offsets + i), classes[i] | name};
    }
    return 0;
}

/* ---- What each word is, in its context ---- */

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
        int arithmetic = is_mark(side.text, word, "-/") && (is_operand(word - 1) || is_mark(side.text, word - 1, ")")) &&
                         (is_operand(word + 1) || is_mark(side.text, word + 1, "(-"));
        if (arithmetic || is_mark(side.text, word, "+*^=<>|&%~") ||
            (is_mark(side.text, word, "!") && is_mark(side.text, word + 1, "=")))
            word->flags |= OPERATOR;
    }
    /* A bracket that groups part of a formula is known by the operand inside it, so it cannot move unnoticed. */
    for (Word *word = side.words; word < end; word++) {
        int in = is_mark(side.text, word, "(") - is_mark(side.text, word, ")");
        if (!in || !is_operand(neighbour(side, word, in)) || !is(neighbour(side, word, 2 * in), OPERATOR)) continue;
        int grouping = !is_mark(side.text, word + 2 * in, "-/%") || /* not (1914-1918) */
                       is(neighbour(side, word, -in), OPERATOR) || is(neighbour(side, word, 5 * in), OPERATOR);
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
                name->flags = (name->flags & ~(LIGHT | GRAMMAR | ~0u << CONTRAST_SHIFT)) | NAME | LITERAL | ADDRESSEE;
    }
}

static void classify(const Judge *judge, Side side) {
    Word *words = side.words;
    int plain = 0, unknown = 0;
    for (Word *word = words; word < words + side.count; word++) {
        const Known *known = known_slot(judge->known, judge->mask, word->id);
        if (known->flags) word->id = known->id, word->flags |= known->flags & (is(word, MARK) ? JOINER_WORD : ~0u);
        if (is(word, UNSPACED)) word->flags = (word->flags | KNOWN) & ~NAME;
        plain += !is(word, MARK | NUMBER), unknown += !is(word, MARK | NUMBER | KNOWN);
    }
    /* A word that the lexicon lacks is a name or a term, unless the whole passage is foreign to it. */
    int names = judge->knows_names && (3 * unknown <= plain || plain <= SHORT_PLACE);
    for (int i = 0; i < side.count; i++) {
        Word *word = words + i;
        if (!has_content(word) || is(word, UNSPACED)) continue;
        const uint8_t *start = side.text.bytes + word->start, *end = side.text.bytes + word->end;
        uint8_t before = word->start ? start[-1] : ' ', after = word->end < side.text.size ? *end : ' ';
        if (names && !is(word, KNOWN)) word->flags |= NAME;
        if (word->letters == 1 && *start < 128) word->flags |= after == '\'' ? GRAMMAR : NAME;
        int titled = (i && is(word - 1, TITLE)) || (i > 1 && is(word - 2, TITLE) && is(word - 1, MARK));
        if (titled || before == '@' || after == '@' || memchr(start, '_', end - start))
            word->flags = (word->flags & ~LIGHT) | NAME | LITERAL;
    }
    mark_operators(side);
    mark_courtesies(side);
}

/* ---- Two spellings of one word ---- */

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
    return kinds[0] + kinds[1] > 3 && !(kinds[0] + kinds[1] == 5 && kinds[0] * kinds[1] == 6); /* plan, plane */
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
    return (word > side.words && is(word - 1, NAME)) || (word + 1 < side.words + side.count && is(word + 1, NAME));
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
    return o->longer == o->shorter + 1 && o->head && o->head + o->tail >= o->shorter && word->at[o->head] == word->at[o->head - 1];
}

static int turns_two_letters(const Overlap *o) {
    return o->longer == o->shorter && o->head + o->tail + 2 == o->longer && o->x.at[o->head] == o->y.at[o->head + 1] &&
           o->x.at[o->head + 1] == o->y.at[o->head];
}

/* British against American: favourably, organised, fibre, totalling. */
static int is_other_spelling(const Overlap *o) {
    if (o->head < 3 || o->longer < 5) return 0;
    Char before = o->x.at[o->head - 1];
    int x = middle_is(o, &o->x, " u s z re er "), y = middle_is(o, &o->y, " u s z re er ");
    return x && y ? (x + y == 3 && before == 'o' && o->head > 3) || (x + y == 7 && x * y == 12 && among(before, "iy")) || x + y == 11
                  : o->longer >= 8 && doubles_a_letter(o);
}

/* Whether one word is a slip for the other. The more surely one is an ordinary word and the other is none, the
 * shorter they may be. */
static int is_slip(Side a, const Word *x, Side b, const Word *y, const Overlap *o) {
    const Word *meant = is(x, KNOWN) && !(is(x, RARE) && is(y, KNOWN)) ? x : y, *slip = meant == x ? y : x;
    if (is(slip, KNOWN) && (!is(slip, RARE) || is(meant, RARE | NAME))) return 0;
    int least, most = 1, of_the_fingers = doubles_a_letter(o) || turns_two_letters(o);
    if (is(meant, KNOWN) && !is(meant, NAME)) {
        least = is(slip, KNOWN) && !is(meant, GRAMMAR | LIGHT) ? 5 : in_one_slot(a, x, b, y) ? 3 : 4;
        most += !is(slip, KNOWN) && o->longer >= 8;
    } else if (is(x, NAME) && is(y, NAME) && beside_name(a, x) && beside_name(b, y)) least = of_the_fingers ? 8 : 10;
    else least = is(meant, KNOWN) ? 7 : of_the_fingers || !(is(x, NAME) || is(y, NAME)) ? 6 : 8;
    /* People rarely get the first letter wrong, while names often differ there. */
    if (o->longer < least || (!o->head && o->longer < 7 && !of_the_fingers && !is(meant, GRAMMAR))) return 0;
    return count_slips(o->x.at, o->x.size, o->y.at, o->y.size, most) <= most;
}

/* How two words that are spelt differently stand to each other. */
static int relate(Side a, const Word *x, Side b, const Word *y) {
    if (is(x, LITERAL | UNSPACED) || is(y, LITERAL | UNSPACED) || abs(x->letters - y->letters) > 4) return UNRELATED;
    const uint8_t *p = a.text.bytes, *q = b.text.bytes;
    if ((p[x->start] != q[y->start] && p[x->end - 1] != q[y->end - 1]) || x->letters >= LONGEST_WORD || y->letters >= LONGEST_WORD)
        return UNRELATED;
    Overlap o;
    o.x.size = o.y.size = o.head = o.tail = 0;
    append_letters(&o.x, a.text, x), append_letters(&o.y, b.text, y);
    o.shorter = MIN(o.x.size, o.y.size), o.longer = o.x.size + o.y.size - o.shorter;
    while (o.head < o.shorter && o.x.at[o.head] == o.y.at[o.head]) o.head++;
    while (o.tail < o.shorter && o.x.at[o.x.size - 1 - o.tail] == o.y.at[o.y.size - 1 - o.tail]) o.tail++;
    if (o.tail >= 3 && o.longer - o.tail >= 2) {
        static const char prefixes[] = " un in im il ir dis non de anti mis ex en up down over under pre post ";
        enum { LAST_NEGATIVE = 8 };
        int one = which_of(o.x.at, o.x.size - o.tail, prefixes), other = which_of(o.y.at, o.y.size - o.tail, prefixes);
        if (one && other) return MIN(one, other) == 1 && one + other - 1 <= LAST_NEGATIVE ? UNDONE : OPPOSITE;
    }
    /* Here a name is one that the lexicon lists: an unknown word may be a form of any other. */
    int known = is(x, KNOWN) + is(y, KNOWN), named = (is(x, KNOWN) && is(x, NAME)) || (is(y, KNOWN) && is(y, NAME));
    int in_full_name = beside_name(a, x) && beside_name(b, y);
    if (named) { /* indians and mondays, but not andreas */
        int plural = o.head == o.shorter && o.head >= 6 && middle_is(&o, &o.x, " s ") * middle_is(&o, &o.y, " s ") == 2;
        if (plural && which_of(o.x.at + o.head - 2, 2, "an ay ")) return INFLECTED;
    } else if ((known || (o.head >= 6 && !in_full_name)) && is_inflection(&o.x, &o.y, o.head)) return INFLECTED;
    if (is_slip(a, x, b, y, &o) || (known == 2 && !named && is_other_spelling(&o))) return MISSPELT;
    return known == 2 && named && count_slips(o.x.at, o.x.size, o.y.at, o.y.size, 1) == 1 ? NAMESAKE : UNRELATED;
}

/* Pairs a word with the two or more that it joins or abbreviates: "set up", "e-mail", "united nations". */
static void pair_compound(Side a, Word *whole, Side b) {
    if (whole->letters >= LONGEST_WORD || whole->letters < 2) return;
    for (Word *first = b.words, *end = first + b.count; first + 1 < end; first++) {
        if (first_byte(b.text, first) != first_byte(a.text, whole) || is(first, MARK)) continue;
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
            if (read == &initials && ((is(whole, KNOWN) && !is(whole, NAME)) || free_words < initials.size || wanted.size < 3)) continue;
            for (Word *part = first; part <= last; part++) part->flags |= PAIRED;
            whole->flags |= PAIRED;
            return;
        }
    }
}

/* Pairs off an abbreviation in brackets after the words it stands for, "general motors (gm)", unless the other
 * side has a bracket of its own. */
static void pair_gloss(Side side, Word *word, Side other) {
    int suffix = is_mark(side.text, neighbour(side, word, 1), ".") ? 2 : 0, explained = 0;
    if (is(word, MARK | NUMBER | UNSPACED) || word->letters > 5 || (is(word, KNOWN) && !is(word, NAME)) ||
        !is_mark(side.text, neighbour(side, word, -1), "(<[") || !is_mark(side.text, neighbour(side, word, 1 + suffix), ")>]"))
        return;
    for (int step = 2; step <= 6 && word - step >= side.words; step++)
        explained |= first_byte(side.text, word - step) == first_byte(side.text, word);
    for (int i = 0; i < other.count; i++)
        if (is_mark(other.text, other.words + i, "(<[") && !is(neighbour(other, other.words + i, 1), PAIRED)) return;
    for (int step = -1; explained && step <= 1 + suffix; step++) word[step].flags |= PAIRED;
}

/* ---- Order ---- */

static const uint64_t SOME_WORD = 1;
typedef struct { int from[2], size; } Block;

/* Whether a word could be one of two things that trade places: a pronoun can, and so can "to" and "from". */
static inline int is_thing(const Word *word) {
    return is(word, GRAMMAR) ? word->flags >> CONTRAST_SHIFT && !is(word, BE) : !is(word, CLITIC);
}

static int holds_thing(const Word *const *words, int count) {
    while (count && !is_thing(*words)) words++, count--;
    return count;
}

static int has_between(const Word *left, const Word *right, uint32_t flags) {
    while (++left < right)
        if (is(left, flags)) return 1;
    return 0;
}

/* Whether two words are items of one list: a comma, "and" or "or" follows the first and precedes the second. */
static int are_listed(const Word *left, const Word *right) {
    while (right - 1 > left && is(right - 1, ARTICLE | PREPOSITION)) right--;
    return is(left + 1, JOINER_WORD) && is(right - 1, JOINER_WORD);
}

/* The words that give a place its order, and the runs of them that both sides have. */
typedef struct {
    const Word *words[2][LONGEST_PLACE];
    uint64_t ids[2][LONGEST_PLACE];
    int count[2], block_count;
    Block blocks[LONGEST_PLACE];                            /* in the first side's order */
    int16_t owner[2][LONGEST_PLACE], rank[LONGEST_PLACE]; /* a block's position on the second side */
} Order;

static int by_start(const void *a, const void *b) { return ((const Block *)a)->from[0] - ((const Block *)b)->from[0]; }

/* Covers both sides with their common runs: the longest first, and the nearest among equals. */
static void read_order(const Side side[2], Order *order) {
    for (int s = 0; s < 2; s++) {
        int count = 0;
        for (const Word *word = side[s].words; word < side[s].words + side[s].count; word++) {
            if (is(word, ARTICLE | COURTESY | JOINER_WORD) || (is(word, MARK) && !is(word, OPERATOR))) continue;
            int replaced = !is(word, PAIRED) && has_content(word) && !is(word, LIGHT), shared = replaced;
            for (int i = 0; !shared && i < side[!s].count; i++) shared = side[!s].words[i].id == word->id;
            if (!shared) continue;
            order->words[s][count] = word, order->ids[s][count] = replaced ? SOME_WORD : word->id;
            order->owner[s][count++] = 0;
        }
        order->count[s] = count;
    }
    const uint64_t *a = order->ids[0], *b = order->ids[1];
    int16_t *a_used = order->owner[0], *b_used = order->owner[1];
    int n = order->count[0], m = order->count[1];
    for (order->block_count = 0;;) {
        Block best = {{0}};
        for (int i = 0; i < n; i++)
            for (int j = 0; !a_used[i] && j < m; j++) {
                if (a[i] != b[j] || (i && j && a[i - 1] == b[j - 1] && !a_used[i - 1] && !b_used[j - 1])) continue;
                int size = 0;
                while (i + size < n && j + size < m && a[i + size] == b[j + size] && !a_used[i + size] && !b_used[j + size])
                    size++;
                if (size > best.size || (size == best.size && abs(i - j) < abs(best.from[0] - best.from[1])))
                    best = (Block){{i, j}, size};
            }
        if (!best.size) break;
        order->blocks[order->block_count++] = best;
        for (int k = 0; k < best.size; k++) a_used[best.from[0] + k] = b_used[best.from[1] + k] = 1;
    }
    qsort(order->blocks, order->block_count, sizeof(Block), by_start);
    for (int k = 0; k < order->block_count; k++) {
        order->rank[k] = 0;
        for (int other = 0; other < order->block_count; other++)
            order->rank[k] += order->blocks[other].from[1] < order->blocks[k].from[1];
    }
}

static inline const Word *first_of(const Order *order, int s, const Block *block) { return order->words[s][block->from[s]]; }
static inline const Word *last_of(const Order *order, int s, const Block *block) {
    return order->words[s][block->from[s] + block->size - 1];
}

static inline uint64_t id_at(const Order *order, int s, int at) {
    return at < 0 || at >= order->count[s] ? 0 : order->ids[s][at];
}
static inline int is_replaced(const Order *order, const Block *block) {
    return block->size == 1 && order->ids[0][block->from[0]] == SOME_WORD;
}

/* X m Y against Y m X, where the blocks are `x`, the next and the one after. */
static int trade_around(const Side side[2], const Order *order, const Block *x) {
    const Block *middle = x + 1, *y = x + 2;
    if (!holds_thing(order->words[0] + x->from[0], x->size) || !holds_thing(order->words[0] + y->from[0], y->size)) return 0;
    int clauses = 0;
    for (int s = 0; s < 2; s++) {
        if (are_listed(last_of(order, s, s ? y : x), first_of(order, s, s ? x : y))) return 0;
        clauses |= has_between(first_of(order, s, s ? y : x), last_of(order, s, s ? x : y), JOINER_WORD);
    }
    const Word *link = first_of(order, 0, middle);
    if (middle->size == 1) {
        if (link->id == id_at(order, 0, x->from[0] - 1)) return 0;                  /* in cork in 1961 */
        if (link->id == id_at(order, 0, y->from[0] + y->size) && clauses) return 0; /* red wine and white wine */
        int definite = spells(side[0].text, link + 1, "the") || spells(side[1].text, first_of(order, 1, middle) + 1, "the");
        if (is(link, BE) && definite) return 0; /* anna is the host */
    }
    if (middle->size > 2 && (is_replaced(order, x) || is_replaced(order, y))) return 0;
    /* Two whole clauses may change places around a pronoun that both have. */
    return (x->size <= 3 && y->size <= 3) || (!clauses && (middle->size > 1 || !is(link, GRAMMAR) || is(link, PREPOSITION | BE)));
}

/* Two neighbours that change places: "an english french dictionary", "fed the snake a mouse". */
static int trade_side_by_side(const Order *order, const Block *x) {
    int names = x->size == 1 && x[1].size == 1, objects = 1;
    for (int s = 0; s < 2; s++) {
        const Word *left = last_of(order, s, x + s), *right = first_of(order, s, x + !s);
        names &= right == left + 1 && is(left, NAME) && is(right, NAME) && is(left, PAIRED) && is(right, PAIRED);
        objects &= right == left + 2 && is(left + 1, ARTICLE) && has_content(first_of(order, s, x + s)) &&
                   has_content(right) && x[s].size <= 2 && x[s].from[s] > 0 && is(first_of(order, s, x + s) - 1, ARTICLE);
    }
    return names || objects;
}

/* Two words that each stand between the other's neighbours, however much else has moved. */
static int trade_slots(const Order *order, const Block *x, const Block *y) {
    int alike = 0;
    for (int s = 0; s < 2; s++) {
        const Block *left = s ? y : x, *right = s ? x : y;
        if (left->from[s] + left->size >= right->from[s] || are_listed(last_of(order, s, left), first_of(order, s, right)))
            return 0;
        if (left->size > 3 || !holds_thing(order->words[s] + left->from[s], left->size) ||
            is_replaced(order, left))
            return 0;
        alike += id_at(order, 0, left->from[0] - 1) == id_at(order, 1, right->from[1] - 1);
        alike += id_at(order, 0, left->from[0] + left->size) == id_at(order, 1, right->from[1] + right->size);
    }
    /* After one and the same word, as in "in cork in 1961", it takes more. */
    if (id_at(order, 0, x->from[0] - 1) != id_at(order, 0, y->from[0] - 1)) return alike >= 3;
    return alike == 4 && y->from[0] > x->from[0] + x->size + 1;
}

/* A word that describes another thing in each text: "a green bike by a tent", "a bike by a green tent". */
static int changes_owner(const Side side[2], const Order *order, const Block *block) {
    const Word *owners[2];
    for (int s = 0; s < 2; s++) {
        const Word *word = first_of(order, s, block), *owner = owners[s] = neighbour(side[s], last_of(order, s, block), 1);
        if (block->size > 2 || !has_content(word) || !is(word, PAIRED) || is(word, LIGHT | UNSPACED) || !has_content(owner) ||
            !is(owner, PAIRED) || is(owner, LIGHT) || !is(neighbour(side[s], word, -1), ARTICLE | PREPOSITION) ||
            !has_content(last_of(order, s, block)))
            return 0;
    }
    for (int s = 0; s < 2; s++) { /* each owner stands without it in the other text */
        int stands_bare = 0;
        for (const Word *word = side[!s].words + 1; word < side[!s].words + side[!s].count; word++)
            stands_bare |= word->id == owners[s]->id && is(word - 1, ARTICLE | PREPOSITION);
        if (!stands_bare) return 0;
    }
    return owners[0]->id != owners[1]->id;
}

enum { IN_ORDER, MOVED, TRADED };

/* Whether words have moved, or things have traded roles. `things` then gets each side's first and last word of them. */
static int compare_order(const Side side[2], const Word *things[2][2]) {
    Order order;
    read_order(side, &order);
    const int16_t *rank = order.rank;
    int result = IN_ORDER;
    for (int i = 0; i < order.block_count; i++)
        for (int j = i + 1; j < order.block_count; j++) {
            if (rank[i] < rank[j]) continue;
            const Block *x = order.blocks + i, *y = order.blocks + j;
            result = MOVED;
            if (!(j == i + 1 && rank[i] == rank[j] + 1 && trade_side_by_side(&order, x)) &&
                !(j == i + 2 && rank[i] == rank[j] + 2 && rank[i + 1] == rank[j] + 1 && trade_around(side, &order, x)) &&
                !trade_slots(&order, x, y) && !changes_owner(side, &order, x) && !changes_owner(side, &order, y))
                continue;
            for (int s = 0; s < 2; s++) things[s][0] = first_of(&order, s, s ? y : x), things[s][1] = last_of(&order, s, s ? x : y);
            return TRADED;
        }
    return result;
}

/* ---- One place ---- */

/* The number under which a word is listed for the model, the same for all its uses in a batch. */
static int32_t list_word(Judge *judge, Text text, const Word *word) {
    if (2 * judge->spelling_count >= judge->distinct_mask) {
        Room old = judge->distinct, grown = {0};
        int64_t mask = 4 * judge->distinct_mask + 3;
        Listed *slots = reserve(&grown, (mask + 1) * sizeof(Listed));
        if (!slots) return judge->failed = 1, 0;
        for (const Listed *entry = old.data; entry && entry <= (Listed *)old.data + judge->distinct_mask; entry++) {
            uint64_t at = entry->id;
            while (entry->index && slots[at & mask].index) at++;
            if (entry->index) slots[at & mask] = *entry;
        }
        free(old.data), judge->distinct = grown, judge->distinct_mask = mask;
    }
    uint64_t id = hash_bytes(text.bytes + word->start, word->end - word->start, 0), at = id;
    Listed *slots = judge->distinct.data, *slot;
    while ((slot = slots + (at++ & judge->distinct_mask))->index && slot->id != id) {}
    if (!slot->index) {
        int64_t base = text.bytes - judge->data;
        if (judge->spelling_count < judge->room)
            judge->spellings[judge->spelling_count] = (Spelling){base + word->start, base + word->end};
        *slot = (Listed){id, ++judge->spelling_count};
    }
    return slot->index - 1;
}

static void set_span(const Judge *judge, int32_t span[4], int side, const Word *first, const Word *last) {
    span += 2 * (side ^ judge->swapped);
    span[0] = first ? first->start : 0, span[1] = first ? last->end : 0;
}

/* Records what was found at a place, and returns whether the pair may still pass. */
static int record(Judge *judge, const Side side[2], Place place) {
    place.pair = judge->pair;
    for (int s = 0; s < 2; s++)
        if (side[s].count) set_span(judge, place.span, s, side[s].words, side[s].words + side[s].count - 1);
    if (judge->place_count < judge->room) judge->places[judge->place_count] = place;
    judge->place_count++;
    return place.finding <= UNSCORED;
}

static int refuse(Judge *judge, const Side side[2], int finding, const Word *x, const Word *y) {
    Place place = {.finding = finding};
    set_span(judge, place.focus, 0, x, x), set_span(judge, place.focus, 1, y, y);
    return record(judge, side, place);
}

/* The words of one side that the other has no counterpart for. */
typedef struct { Word *at[LONGEST_PLACE]; int count; } Unpaired;

static void drop_paired(Unpaired left[2]) {
    for (int s = 0; s < 2; s++) {
        int kept = 0;
        for (int i = 0; i < left[s].count; i++)
            if (!is(left[s].at[i], PAIRED)) left[s].at[kept++] = left[s].at[i];
        left[s].count = kept;
    }
}

static const Word *first_with(const Unpaired *left, uint32_t flags) {
    for (int i = 0; i < left->count; i++)
        if (is(left->at[i], flags)) return left->at[i];
    return NULL;
}

/* Pairs equal words: first those in the same order, so that what is left over is left in its own position. */
static void pair_equal_words(Aligner *aligner, const Side side[2], Unpaired left[2]) {
    Word *a = side[0].words, *b = side[1].words;
    uint64_t ids[2][LONGEST_PLACE];
    int32_t partner[LONGEST_PLACE];
    for (int s = 0; s < 2; s++)
        for (int i = 0; i < side[s].count; i++) ids[s][i] = side[s].words[i].id;
    memset(partner, -1, side[0].count * sizeof *partner);
    align_exactly(aligner, ids[0], 0, side[0].count, ids[1], 0, side[1].count, partner);
    for (int i = 0; i < side[0].count; i++)
        if (partner[i] >= 0) a[i].flags |= PAIRED, b[partner[i]].flags |= PAIRED;
    for (int s = 0; s < 2; s++)
        for (int i = left[s].count = 0; i < side[s].count; i++)
            if (!is(side[s].words + i, PAIRED)) left[s].at[left[s].count++] = side[s].words + i;
    for (int i = 0; i < left[0].count; i++)
        for (int j = 0; j < left[1].count; j++) {
            Word *x = left[0].at[i], *y = left[1].at[j];
            if (x->id != y->id || is(y, PAIRED)) continue;
            x->flags |= PAIRED, y->flags |= PAIRED;
            break;
        }
    drop_paired(left);
}

/* Whether one side is in the passive voice and the other is not: 1 + that side, or 0. */
static int lone_passive(const Side side[2], const Unpaired left[2], const Word **by) {
    for (int s = 0; s < 2; s++)
        for (int i = 0; i < left[s].count; i++)
            if (spells(side[s].text, *by = left[s].at[i], "by") || spells(side[s].text, *by, "被")) return 1 + s;
    return 0;
}

/* One place, as its rules are applied in turn. Each rule returns whether the pair may still pass. */
typedef struct {
    Side side[2];
    Unpaired left[2];
    int negations;           /* how many more the first side has */
    const Word *negation[2];
    int reworded, order;     /* whether it differs in more than spelling, and what has moved */
} Trial;

/* Pairs the words that differ only in spelling, ending or case. */
static int pair_variants(Judge *judge, Trial *trial) {
    const Side *side = trial->side;
    Unpaired *left = trial->left;
    for (int i = 0; i < left[0].count; i++)
        for (int j = 0; j < left[1].count && !is(left[0].at[i], PAIRED | MARK | NUMBER | CLITIC); j++) {
            Word *x = left[0].at[i], *y = left[1].at[j];
            if (is(y, PAIRED | MARK | NUMBER | CLITIC)) continue;
            if (is(x, KNOWN) && is(y, KNOWN) && ((x->flags | y->flags) & (NEGATION | RARE)) == NEGATION) continue;
            uint32_t member = x->flags >> CONTRAST_SHIFT;
            int relation = member && member == y->flags >> CONTRAST_SHIFT ? INFLECTED : UNRELATED;
            if (!relation && (has_content(x) || has_content(y))) relation = relate(side[0], x, side[1], y);
            if (!relation) continue;
            if (relation == OPPOSITE) return refuse(judge, side, OPPOSED, x, y);
            if (relation == NAMESAKE && has_content(x) && has_content(y)) return refuse(judge, side, OTHER_NAME, x, y);
            if (relation == NAMESAKE) continue;
            if (relation == UNDONE) {
                int s = y->letters > x->letters;
                trial->negation[s] = s ? y : x, trial->negations += s ? -1 : 1;
            }
            trial->reworded |= relation != MISSPELT;
            /* A slip counts as the word that was meant. */
            Word *meant = is(y, KNOWN) && (!is(x, KNOWN) || is(x, RARE)) ? y : x, *other = meant == x ? y : x;
            if (relation == MISSPELT) other->flags = (other->flags & (FIRST_FREE_FLAG - 1)) | (meant->flags & -FIRST_FREE_FLAG);
            x->flags |= PAIRED, y->flags |= PAIRED, other->id = meant->id;
        }
    for (int s = 0; s < 2; s++)
        for (int i = 0; i < left[s].count; i++) {
            Word *word = left[s].at[i];
            if (!is(word, PAIRED | MARK | UNSPACED)) pair_compound(side[s], word, side[!s]);
            if (!is(word, PAIRED)) pair_gloss(side[s], word, side[!s]);
        }
    drop_paired(left);
    return 1;
}

/* Whether a word of the clause after one negation is also in the clause after another. */
static int negate_the_same(Side a, const Word *x, Side b, const Word *y) {
    int words[2] = {0};
    for (const Word *p = x + 1; p < a.words + a.count && !is(p, JOINER_WORD | OPENS); p++)
        for (const Word *q = y + 1; has_content(p) && is(p, PAIRED) && q < b.words + b.count && !is(q, JOINER_WORD | OPENS); q++) {
            if (p->id == q->id) return 1;
            words[0]++, words[1] += has_content(q) && is(q, PAIRED);
        }
    return !words[0] || !words[1];
}

static int check_negations(Judge *judge, Trial *trial) {
    const Side *side = trial->side;
    const Word *only[2] = {0};
    int count[2] = {0};
    for (int s = 0; s < 2; s++)
        for (const Word *word = side[s].words; word < side[s].words + side[s].count; word++) {
            if (!is(word, NEGATION)) continue;
            only[s] = word, count[s]++;
            int or_not = spells(side[s].text, neighbour(side[s], word, -1), "or") && is(neighbour(side[s], word, 1), MARK);
            if (!is(word, PAIRED) && !or_not) trial->negation[s] = word, trial->negations += s ? -1 : 1;
        }
    if (trial->negations) return refuse(judge, side, NEGATED, trial->negation[0], trial->negation[1]);
    if (count[0] == 1 && count[1] == 1 && !negate_the_same(side[0], only[0], side[1], only[1]))
        return refuse(judge, side, EXCHANGED, only[0], only[1]);
    return 1;
}

static int check_operators(Judge *judge, Trial *trial) {
    const Side *side = trial->side;
    const Word *x = first_with(trial->left, OPERATOR), *y = first_with(trial->left + 1, OPERATOR);
    if (x && y) return refuse(judge, side, OTHER_OPERATOR, x, y);
    /* On one side only it may be decoration, unless it is a bracket or lengthens an operator: < and <=. */
    for (int s = 0; s < 2; s++)
        for (int i = 0; (s ? y : x) && i < trial->left[s].count; i++) {
            const Word *sign = trial->left[s].at[i];
            if (!is(sign, OPERATOR)) continue;
            int lengthens = 0;
            for (int step = -1; step <= 1; step += 2) {
                const Word *other = neighbour(side[s], sign, step);
                lengthens |= is(other, OPERATOR) && is(other, PAIRED) && is(step < 0 ? sign : other, GLUED);
            }
            if (is(sign, LITERAL) || (lengthens && is_mark(side[s].text, sign, "=!<>+-&|/")))
                return refuse(judge, side, OTHER_OPERATOR, s ? NULL : sign, s ? sign : NULL);
        }
    return 1;
}

static int holds(Side side, uint32_t flags) { return side.count && (is(side.words, flags) || has_between(side.words, side.words + side.count, flags)); }

static int check_names_and_contrasts(Judge *judge, Trial *trial) {
    const Side *side = trial->side;
    for (int i = 0; i < trial->left[0].count; i++)
        for (int j = 0; j < trial->left[1].count; j++) {
            const Word *x = trial->left[0].at[i], *y = trial->left[1].at[j];
            uint32_t group = x->flags >> CONTRAST_SHIFT >> 3;
            if (group && group == y->flags >> CONTRAST_SHIFT >> 3 && in_one_slot(side[0], x, side[1], y))
                return refuse(judge, side, OPPOSED, x, y);
            int names = is(x, NAME) + is(y, NAME);
            if (!names || !has_content(x) || !has_content(y)) continue;
            /* A surname may be an ordinary word too. */
            if (names == 2 || (beside_name(side[0], x) && beside_name(side[1], y) && in_one_slot(side[0], x, side[1], y)))
                return refuse(judge, side, OTHER_NAME, x, y);
        }
    /* A greeting by name may be left out, but not be made out to somebody else or to everybody. */
    const Word *x = first_with(trial->left, ADDRESSEE), *y = first_with(trial->left + 1, ADDRESSEE);
    if ((x && holds(side[1], SALUTE)) || (y && holds(side[0], SALUTE))) return refuse(judge, side, OTHER_NAME, x, y);
    return 1;
}

/* In the passive voice things must trade places, and otherwise they must not. */
static int check_order(Judge *judge, Trial *trial) {
    const Side *side = trial->side;
    const Word *things[2][2], *by;
    int passive = lone_passive(side, trial->left, &by);
    trial->order = compare_order(side, things);
    if (trial->order == TRADED && !passive) {
        Place place = {.finding = EXCHANGED};
        for (int s = 0; s < 2; s++) set_span(judge, place.focus, s, things[s][0], things[s][1]);
        return record(judge, side, place);
    }
    if (trial->order == IN_ORDER && passive && first_with(trial->left + passive - 1, BE) &&
        !first_with(trial->left + 2 - passive, PREPOSITION) && is(neighbour(side[passive - 1], by, -1), PAIRED))
        return refuse(judge, side, EXCHANGED, passive == 1 ? by : NULL, passive == 2 ? by : NULL);
    return 1;
}

/* Whether the model must find a synonym for an unpaired word: always if it has content of its own, and
 * otherwise if it stands in the place of such a word. */
static int needs_partner(const Trial *trial, int s, const Word *word) {
    if (is(word, MARK | NUMBER | COURTESY | CLITIC | ADDRESSEE | ARTICLE | BE | NEGATION)) return 0;
    if (!is(word, LIGHT | GRAMMAR)) return 1;
    for (int j = 0; j < trial->left[!s].count; j++) {
        const Word *other = trial->left[!s].at[j];
        if (has_content(other) && !is(other, LIGHT) && in_one_slot(trial->side[s], word, trial->side[!s], other)) return 1;
    }
    return 0;
}

/* What a word weighs if it is added, in halves. A name weighs more, unless it is a middle name, and so does a
 * word that makes another name of one: new york. */
static int added_weight(Side side, const Word *word) {
    const Word *before = neighbour(side, word, -1), *after = neighbour(side, word, 1);
    if (is(word, UNSPACED)) return 1;
    if (is(word, LIGHT | GRAMMAR) || word->letters == 1) return 2;
    int is_middle = (is(before, NAME) || !is(before, KNOWN | MARK | NUMBER)) && (is(after, NAME) || !is(after, KNOWN | MARK | NUMBER));
    return is_middle || !(is(word, NAME) || is(after, NAME) || (is(before, NAME) && word->letters <= 4)) ? 2 : 6;
}

/* Records a place that the words alone do not refuse, with what the model is to be asked. */
static int refer(Judge *judge, const Trial *trial) {
    const Side *side = trial->side;
    Place place = {.finding = SCORED, .words = judge->listed_count};
    const Word *asked[2][LONGEST_PLACE];
    int count[2] = {0}, weight[2] = {0}, longest = 0, polite = 0, marks = 0, reworded = trial->reworded;
    for (int s = 0; s < 2; s++) {
        for (int i = 0; i < trial->left[s].count; i++) {
            const Word *word = trial->left[s].at[i];
            reworded |= !is(word, MARK | COURTESY | ADDRESSEE), polite |= is(word, COURTESY);
            marks |= is(word, MARK) && !is_mark(side[s].text, word, ",-'\"`");
            if (needs_partner(trial, s, word)) asked[s][count[s]++] = word, weight[s] += added_weight(side[s], word);
        }
        int words = 0;
        for (int i = 0; i < side[s].count; i++) words += !is(side[s].words + i, MARK | COURTESY | ADDRESSEE);
        if (words > longest) longest = words;
    }
    int replaced = count[0] && count[1];
    place.added = !replaced ? weight[0] + weight[1] : abs(count[0] - count[1]) * (is(asked[0][0], UNSPACED) ? 1 : 2);
    for (int s = 0; s < 2; s++) {
        int own = s ^ judge->swapped;
        if (count[own]) set_span(judge, place.focus, own, asked[own][0], asked[own][count[own] - 1]);
        place.unpaired[s] = replaced ? count[own] : 0;
        for (int i = 0; i < place.unpaired[s]; i++, judge->listed_count++) {
            int32_t number = list_word(judge, side[own].text, asked[own][i]);
            if (judge->listed_count < judge->room) judge->listed[judge->listed_count] = number;
        }
    }
    /* Slips and courtesies need no score, and in a place of a few words they would get a low one. */
    if (!side[0].count || !side[1].count)
        place.finding = !reworded || (polite && !place.added && longest <= 4) ? UNSCORED : CARRIED;
    else if (!reworded && trial->order == IN_ORDER && (longest <= SHORT_PLACE || !(marks || polite)))
        place.finding = UNSCORED;
    return record(judge, side, place);
}

static int judge_place(Judge *judge, const Side side[2]) {
    if (side[0].count > LONGEST_PLACE || side[1].count > LONGEST_PLACE) return refuse(judge, side, REWRITTEN, NULL, NULL);
    Trial trial;
    trial.negations = trial.reworded = 0;
    for (int s = 0; s < 2; s++) trial.side[s] = side[s], trial.negation[s] = NULL, classify(judge, side[s]);
    pair_equal_words(&judge->aligner, side, trial.left);
    return pair_variants(judge, &trial) && check_names_and_contrasts(judge, &trial) && check_negations(judge, &trial) &&
           check_operators(judge, &trial) && check_order(judge, &trial) && refer(judge, &trial);
}

/* ---- Places ---- */

/* Widens a change by the shared words around it, within `bounds`, and judges it. */
static int judge_change(Judge *judge, Word *const words[2], Gap change, Gap bounds) {
    const Word *a = words[0], *b = words[1];
    int64_t *from = change.from, *to = change.to;
    for (int context = 0; context < 2 * CONTEXT && from[0] > bounds.from[0] && from[1] > bounds.from[1];) {
        int opens[2];
        for (int s = 0; s < 2; s++) opens[s] = from[s] == bounds.to[s] || is(words[s] + from[s], OPENS);
        if (opens[0] && opens[1]) break;
        from[0]--, from[1]--, context += is(a + from[0], MARK) ? 0 : is(a + from[0], UNSPACED) ? 1 : 2;
        if (change.to[0] - from[0] > LONGEST_PLACE / 2) break;
    }
    for (int context = 0; context < 2 * CONTEXT && to[0] < bounds.to[0] && to[1] < bounds.to[1];) {
        /* Where one text lacks a full stop, the other's shows the end of the sentence. */
        int opens = is(a + to[0], OPENS) + is(b + to[1], OPENS);
        if (opens == 1 && MIN(to[0] - from[0], to[1] - from[1]) > SHORT_PLACE) {
            if (is(a + to[0] - 1, MARK) && is(b + to[1] - 1, MARK)) to[0]--, to[1]--; /* a comma for it */
            break;
        }
        if (opens == 2) break;
        context += is(a + to[0], MARK) ? 0 : is(a + to[0], UNSPACED) ? 1 : 2, to[0]++, to[1]++;
        if (to[0] - from[0] > 3 * LONGEST_PLACE / 4) break;
    }
    /* Neighbouring places may share words, and judging marks them. */
    Word copies[2][LONGEST_PLACE];
    Side side[2];
    for (int s = 0; s < 2; s++) {
        side[s] = (Side){judge->text[s], words[s] + from[s], to[s] - from[s]};
        if (side[s].count <= LONGEST_PLACE) side[s].words = memcpy(copies[s], side[s].words, side[s].count * sizeof(Word));
    }
    return judge_place(judge, side);
}

/* Judges a run of sentences that differ, given as bytes. */
static int judge_sentences(Judge *judge, Gap bytes) {
    Word *words[2];
    int64_t count[2];
    for (int s = 0; s < 2; s++) {
        count[s] = read_words(judge->text[s], bytes.from[s], bytes.to[s], judge->words + s);
        if (count[s] < 0) return judge->failed = 1, 0;
        words[s] = judge->words[s].data;
    }
    Gap bounds = {{0, 0}, {count[0], count[1]}}, change = bounds;
    int64_t *from = change.from, *to = change.to;
    while (from[0] < to[0] && from[1] < to[1] && words[0][from[0]].id == words[1][from[1]].id) from[0]++, from[1]++;
    while (from[0] < to[0] && from[1] < to[1] && words[0][to[0] - 1].id == words[1][to[1] - 1].id) to[0]--, to[1]--;
    if (from[0] == to[0] && from[1] == to[1]) return 1;
    if (to[0] - from[0] <= ONE_PLACE && to[1] - from[1] <= ONE_PLACE) return judge_change(judge, words, change, bounds);

    const int32_t *partner = align_words(&judge->aligner, &judge->word_partners, words[0], count[0], words[1], count[1]);
    if (!partner) return judge->failed = 1, 0;
    Gap gap = {{0}};
    int more = next_gap(partner, count[0], count[1], &gap);
    for (Gap around = bounds; more; around.from[0] = change.to[0], around.from[1] = change.to[1]) {
        for (change = gap; (more = next_gap(partner, count[0], count[1], &gap));) {
            int64_t shared = gap.from[0] - to[0], size = gap.to[0] - from[0] + gap.to[1] - from[1];
            int new_sentence = 0;
            for (int64_t i = 0; i <= shared && to[0] + i < count[0] && to[1] + i < count[1]; i++)
                new_sentence |= is(words[0] + to[0] + i, OPENS) && is(words[1] + to[1] + i, OPENS);
            if (new_sentence || shared >= 2 * CONTEXT || (size > 2 * ONE_PLACE && shared >= 4)) break;
            to[0] = gap.to[0], to[1] = gap.to[1];
        }
        for (int s = 0; s < 2; s++) around.to[s] = more ? gap.from[s] : count[s];
        if (!judge_change(judge, words, change, around)) return 0;
    }
    return 1;
}

static int64_t common_prefix(const uint8_t *a, const uint8_t *b, int64_t most) {
    int64_t size = 0;
    while (size + 32 <= most && !memcmp(a + size, b + size, 32)) size += 32;
    while (size < most && a[size] == b[size]) size++;
    return size;
}

static int64_t common_suffix(const uint8_t *a_end, const uint8_t *b_end, int64_t most) {
    int64_t size = 0;
    while (size + 32 <= most && !memcmp(a_end - size - 32, b_end - size - 32, 32)) size += 32;
    while (size < most && a_end[-size - 1] == b_end[-size - 1]) size++;
    return size;
}

/* Whether both texts may be cut here: at a sentence, or failing that at a word or at last a character. */
static inline int may_cut(const Text text[2], int64_t a, int64_t b, int64_t looked) {
    if (looked < REACH || a == 0 || a == text[0].size) return starts_sentence(text[0], a) && starts_sentence(text[1], b);
    return text[0].bytes[a - 1] == ' ' || (looked > 2 * REACH && (text[0].bytes[a] & 0xc0) != 0x80);
}

/* The bytes that are left without the sentences that both texts begin and end with. */
static Gap trim(const Text text[2]) {
    int64_t n = text[0].size, m = text[1].size, head = common_prefix(text[0].bytes, text[1].bytes, MIN(n, m));
    for (int64_t looked = 0; !may_cut(text, head, head, looked); looked++) head--;
    int64_t tail = common_suffix(text[0].bytes + n, text[1].bytes + m, MIN(n, m) - head);
    for (int64_t looked = 0; !may_cut(text, n - tail, m - tail, looked); looked++) tail--;
    return (Gap){{head, head}, {n - tail, m - tail}};
}

/* Fills the starts and hashes of one side's sentences. Returns how many, or -1 when out of memory. */
static int64_t read_sentences(Judge *judge, int s, int64_t at, int64_t end) {
    Text text = judge->text[s];
    for (int64_t count = 0;; count++) {
        int64_t *starts = reserve(judge->starts + s, (count + 1) * sizeof *starts);
        uint64_t *hashes = reserve(judge->hashes + s, (count + 1) * sizeof *hashes);
        if (!starts || !hashes) return -1;
        if ((starts[count] = at) == end) return count;
        do at++;
        while (at < end && !((text.bytes[at - 1] - 'a' >= 26u || text.bytes[at] == '<') && starts_sentence(text, at)));
        hashes[count] = hash_bytes(text.bytes + starts[count], at - starts[count] - (text.bytes[at - 1] == ' '), 0);
    }
}

/* A hash of the sentences of a gap that has them on one side only, signed by that side; else 0. Labels and
 * short answers do not count: they belong to their neighbours. */
static int64_t moved_key(const Judge *judge, const Gap *gap) {
    int s = gap->from[0] == gap->to[0];
    if (gap->from[!s] != gap->to[!s]) return 0;
    const int64_t *starts = judge->starts[s].data;
    int64_t start = starts[gap->from[s]], end = starts[gap->to[s]];
    if (end - start < 16 || ends_with(judge->text[s].bytes, start, ": ") || ends_with(judge->text[s].bytes, end, ": "))
        return 0;
    int64_t key = hash_run((uint64_t *)judge->hashes[s].data + gap->from[s], gap->to[s] - gap->from[s]) >> 1;
    return s ? -key : key;
}

static int by_value(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static int judge_pair(Judge *judge) {
    Text *text = judge->text;
    Gap core = trim(text);
    int64_t size[2] = {core.to[0] - core.from[0], core.to[1] - core.from[1]}, count[2];
    int order = memcmp(text[0].bytes + core.from[0], text[1].bytes + core.from[1], MIN(size[0], size[1]));
    if ((judge->swapped = order ? order > 0 : size[0] > size[1])) {
        Text first = text[1];
        text[1] = text[0], text[0] = first;
        core = (Gap){{core.from[1], core.from[0]}, {core.to[1], core.to[0]}};
    }
    for (int s = 0; s < 2; s++)
        if ((count[s] = read_sentences(judge, s, core.from[s], core.to[s])) < 0) return judge->failed = 1, 0;
    int32_t *partner = reserve(&judge->sentence_partners, count[0] * sizeof *partner);
    int64_t *moves = reserve(&judge->moves, (count[0] + 1) * sizeof *moves), move_count = 0;
    if (!partner || !moves ||
        !align(&judge->aligner, judge->hashes[0].data, count[0], judge->hashes[1].data, count[1], 1, partner))
        return judge->failed = 1, 0;
    for (Gap gap = {{0}}; next_gap(partner, count[0], count[1], &gap);) moves[move_count++] = moved_key(judge, &gap);
    qsort(moves, move_count, sizeof *moves, by_value);
    for (Gap gap = {{0}}, bytes; next_gap(partner, count[0], count[1], &gap);) {
        int64_t arrival = -moved_key(judge, &gap);
        if (arrival && bsearch(&arrival, moves, move_count, sizeof *moves, by_value)) continue;
        for (int s = 0; s < 2; s++) {
            const int64_t *starts = judge->starts[s].data;
            bytes.from[s] = starts[gap.from[s]], bytes.to[s] = starts[gap.to[s]];
        }
        if (!judge_sentences(judge, bytes)) return 0;
    }
    return 1;
}

/* Writes the places of each pair in turn; a refused pair keeps only the place that refused it. The three
 * outputs have `room` entries each. `counts` gets how many of each there are, which may be more. */
int64_t find_places(const uint8_t *data, const int64_t *offsets, const int64_t *a, const int64_t *b, int64_t pairs,
                    const Known *known, int64_t slots, int64_t knows_names, int64_t room, Place *places,
                    int32_t *listed, Spelling *spellings, int64_t *counts) {
    Judge *judge = calloc(1, sizeof *judge);
    if (!judge) return -1;
    judge->known = known, judge->mask = slots - 1, judge->knows_names = knows_names, judge->data = data;
    judge->places = places, judge->listed = listed, judge->spellings = spellings, judge->room = room;
    for (int64_t pair = 0; pair < pairs && !judge->failed; pair++) {
        judge->pair = pair;
        judge->text[0] = (Text){data + offsets[a[pair]], offsets[a[pair] + 1] - offsets[a[pair]]};
        judge->text[1] = (Text){data + offsets[b[pair]], offsets[b[pair] + 1] - offsets[b[pair]]};
        int64_t first = judge->place_count;
        if (judge_pair(judge) || judge->failed || judge->place_count > room) continue;
        places[first] = places[judge->place_count - 1], judge->place_count = first + 1;
    }
    counts[0] = judge->place_count, counts[1] = judge->listed_count, counts[2] = judge->spelling_count;
    Room *rooms[] = {judge->words, judge->words + 1, judge->starts, judge->starts + 1, judge->hashes, judge->hashes + 1,
                     &judge->sentence_partners, &judge->word_partners, &judge->moves, &judge->aligner.seen,
                     &judge->distinct};
    for (size_t i = 0; i < sizeof rooms / sizeof *rooms; i++) free(rooms[i]->data);
    int failed = judge->failed;
    free(judge);
    return failed ? -1 : 0;
}

/* For each place, how far its worst replaced word lies from the nearest of the words that replace it. Each word
 * of the side that has fewer needs a partner. `worst` gets those two words, as positions in `listed`. */
int64_t replacement_distances(const Place *places, int64_t count, const int32_t *listed, const half *vectors,
                              int64_t dimensions, float *distances, int32_t *worst) {
    for (int64_t p = 0; p < count; p++) {
        const int32_t *size = places[p].unpaired, first[2] = {places[p].words, places[p].words + size[0]};
        distances[p] = 0;
        for (int s = 0; s < 2; s++)
            for (int i = first[s]; size[s] <= size[!s] && i < first[s] + size[s]; i++) {
                float nearest = INFINITY;
                int partner = 0;
                for (int j = first[!s]; j < first[!s] + size[!s] && nearest > distances[p]; j++) {
                    float distance = exact_distance(vectors + listed[i] * dimensions, vectors + listed[j] * dimensions, dimensions);
                    if (distance < nearest) nearest = distance, partner = j;
                }
                if (nearest > distances[p]) distances[p] = nearest, worst[2 * p + s] = i, worst[2 * p + !s] = partner;
            }
    }
    return 0;
}

/* Copies spans of `data` end to end. */
int64_t gather(const uint8_t *data, const int64_t *starts, const int64_t *offsets, int64_t count, uint8_t *out) {
    for (int64_t i = 0; i < count; i++) memcpy(out + offsets[i], data + starts[i], offsets[i + 1] - offsets[i]);
    return 0;
}

int64_t pair_distances(const half *vectors, int64_t dimensions, const int64_t *rows, int64_t count, float *distances) {
    for (int64_t i = 0; i < count; i++)
        distances[i] = exact_distance(vectors + rows[2 * i] * dimensions, vectors + rows[2 * i + 1] * dimensions, dimensions);
    return 0;
}
