/* Finds the places where two texts differ, and refuses a pair where the words alone show that they say
 * different things. docs/wording.md describes the rules, and wording.py scores what is left. */
#include "l1.h"
#include "words.h"

/* `Class` in wording_words.py, then what a word's neighbours make of it. */
enum { KNOWN = FIRST_FREE_FLAG, NAME = 1 << 7, GRAMMAR = 1 << 8, LIGHT = 1 << 9, NEGATION = 1 << 10,
       COURTESY = 1 << 11, FORMULA = 1 << 12, SALUTE = 1 << 13, TITLE = 1 << 14, ARTICLE = 1 << 15,
       JOINER_WORD = 1 << 16, BE = 1 << 17, PREPOSITION = 1 << 18,
       LITERAL = 1 << 19, /* a person or an identifier, in which no slip is forgiven */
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
    return is(word, MARK) && among(plain_char(read_char(text.bytes, &at, word->end)), set);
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

static void mark_operators(Side side) {
    Word *words = side.words;
    for (int i = 1; i + 1 < side.count; i++) {
        Word *word = words + i;
        if (!is(word, MARK)) continue;
        /* A hyphen or a slash between two words is punctuation. */
        if (is_mark(side.text, word, "-/"))
            word->flags |= (is_operand(word - 1) || is_mark(side.text, word - 1, ")-")) &&
                           (is_operand(word + 1) || is_mark(side.text, word + 1, "(-;")) &&
                           !(is_mark(side.text, word - 1, "-") && is_mark(side.text, word + 1, "-")) ? OPERATOR : 0;
        else if (is_mark(side.text, word, "+*^=<>|&%~") ||
                 (is_mark(side.text, word, "!") && is_mark(side.text, word + 1, "=")))
            word->flags |= OPERATOR;
    }
    /* A bracket in a formula is known by the operand inside it, so that it cannot move unnoticed. */
    for (int i = 0; i < side.count; i++) {
        if (!is(words + i, MARK)) continue;
        int step = is_mark(side.text, words + i, "(") - is_mark(side.text, words + i, ")"), far = i + 2 * step;
        if (!step || far < 0 || far >= side.count || !is_operand(words + i + step) || !is(words + far, OPERATOR))
            continue;
        if (is_mark(side.text, words + far, "-/%")) { /* not (1914-1918) */
            int outer = i - step, beyond = i + 4 * step;
            if (!(outer >= 0 && outer < side.count && is(words + outer, OPERATOR)) &&
                !(beyond - 0 >= 0 && beyond + step >= 0 && beyond < side.count && beyond + step < side.count &&
                  is(words + beyond + step, OPERATOR)))
                continue;
        }
        words[i].id += words[i + step].id, words[i].flags |= OPERATOR | LITERAL;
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
        while (last < end && last < first + 4 &&
               ((has_content(last) && (!after_comma || is(last, NAME) || !is(last, KNOWN))) ||
                (last > first && is(last - 1, TITLE) && is_mark(side.text, last, "."))))
            last++;
        int whole_clause = (last == end || is(last, MARK)) && (after_comma || !is(first - 1, GRAMMAR));
        for (Word *name = first; name < last; name++)
            if (!is(name, MARK) && (whole_clause || (!after_comma && is(name, NAME))))
                name->flags = (name->flags & ~LIGHT) | NAME | LITERAL | ADDRESSEE;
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

enum { UNRELATED, SAME_WORD, OPPOSITE, UNDONE };

/* How two words that are spelt differently stand to each other. */
static int relate(Side a, const Word *x, Side b, const Word *y) {
    if (is(x, LITERAL | UNSPACED) || is(y, LITERAL | UNSPACED) || abs(x->letters - y->letters) > 4) return UNRELATED;
    const uint8_t *p = a.text.bytes, *q = b.text.bytes;
    int known = is(x, KNOWN) + is(y, KNOWN);
    if ((known == 2 && p[x->start] != q[y->start] && p[x->end - 1] != q[y->end - 1]) || x->letters >= LONGEST_WORD ||
        y->letters >= LONGEST_WORD)
        return UNRELATED;
    Letters s, t;
    s.size = t.size = 0;
    append_letters(&s, a.text, x), append_letters(&t, b.text, y);
    int shorter = MIN(s.size, t.size), longer = s.size + t.size - shorter, head = 0, tail = 0;
    while (head < shorter && s.at[head] == t.at[head]) head++;
    while (tail < shorter && s.at[s.size - 1 - tail] == t.at[t.size - 1 - tail]) tail++;
    if (tail >= 3 && longer - tail >= 2) {
        static const char prefixes[] = " un in im il ir dis non de anti mis ex en up down over under pre post ";
        int one = which_of(s.at, s.size - tail, prefixes), other = which_of(t.at, t.size - tail, prefixes);
        if (one && other) return MIN(one, other) == 1 && one + other <= 9 ? UNDONE : OPPOSITE;
    }
    /* A name is one that the lexicon lists as such: an unknown word may be a slip for any other. */
    int named = (is(x, KNOWN) && is(x, NAME)) + (is(y, KNOWN) && is(y, NAME));
    int full_name = is(x, NAME) && is(y, NAME) && beside_name(a, x) && beside_name(b, y);
    if (named) {
        int plural = head == shorter && longer == shorter + 1 && (s.size > t.size ? s : t).at[head] == 's';
        if (plural && shorter >= 5 && !full_name) return SAME_WORD;
    } else if (known && is_inflection(&s, &t, head)) return SAME_WORD;
    if (known == 2) return UNRELATED;
    int least = full_name ? 10 : named ? 7 : known ? 4 : is(x, NAME) || is(y, NAME) ? 8 : 6;
    int most = known && !named && longer >= 8 ? 2 : 1;
    if (longer < least || (!head && longer < 7)) return UNRELATED;
    return count_slips(s.at, s.size, t.at, t.size, most) <= most ? SAME_WORD : UNRELATED;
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
            if (read == &initials && (!is(whole, NAME) || free_words < initials.size || wanted.size < 3)) continue;
            for (Word *part = first; part <= last; part++) part->flags |= PAIRED;
            whole->flags |= PAIRED;
            return;
        }
    }
}

/* ---- Order ---- */

static const uint64_t SOME_WORD = 1;
typedef struct { int from[2], size; } Block;

/* Whether the words of a block could be one of two things that trade places. */
static int is_a_thing(const Word *const *words, int count) {
    for (int i = 0; i < count; i++)
        if (!is(words[i], GRAMMAR | LIGHT) || (is(words[i], GRAMMAR) && words[i]->flags >> CONTRAST_SHIFT) ||
            (is(words[i], GRAMMAR) && words[i]->letters <= 3 && !is(words[i], BE | PREPOSITION | CLITIC)))
            return 1;
    return 0;
}

/* Whether a comma, "and" or "or" lies between two words. */
static int is_list_between(Text text, const Word *left, const Word *right) {
    for (const Word *word = left + 1; word < right; word++)
        if (is(word, JOINER_WORD) || is_mark(text, word, ",;")) return 1;
    return 0;
}

/* Looks for X m Y in one text where the other has Y m X. Returns 2 if so, with X and Y of the first text in
 * `things`; else 1 if anything has moved, and 0 if nothing has. */
static int find_exchange(const Side side[2], const Word *things[2][2]) {
    const Word *words[2][LONGEST_PLACE];
    uint64_t ids[2][LONGEST_PLACE];
    int count[2] = {0}, blocks = 0;
    for (int s = 0; s < 2; s++)
        for (const Word *word = side[s].words; word < side[s].words + side[s].count; word++) {
            if (is(word, ARTICLE | COURTESY | JOINER_WORD) || (is(word, MARK) && !is(word, OPERATOR))) continue;
            int replaced = !is(word, PAIRED) && has_content(word) && !is(word, LIGHT);
            int shared = replaced;
            for (int i = 0; !shared && i < side[!s].count; i++) shared = side[!s].words[i].id == word->id;
            if (shared) words[s][count[s]] = word, ids[s][count[s]++] = replaced ? SOME_WORD : word->id;
        }
    /* Covers both sequences with their common runs, longest first, and the nearest of equals. */
    Block block[LONGEST_PLACE];
    int16_t owner[2][LONGEST_PLACE];
    for (int s = 0; s < 2; s++) memset(owner[s], -1, count[s] * sizeof **owner);
    for (;; blocks++) {
        Block best = {{0}};
        for (int i = 0; i < count[0]; i++)
            for (int j = 0; owner[0][i] < 0 && j < count[1]; j++) {
                if (ids[0][i] != ids[1][j] ||
                    (i && j && ids[0][i - 1] == ids[1][j - 1] && owner[0][i - 1] < 0 && owner[1][j - 1] < 0))
                    continue;
                int size = 0;
                while (i + size < count[0] && j + size < count[1] && ids[0][i + size] == ids[1][j + size] &&
                       owner[0][i + size] < 0 && owner[1][j + size] < 0)
                    size++;
                if (size > best.size || (size == best.size && abs(i - j) < abs(best.from[0] - best.from[1])))
                    best = (Block){{i, j}, size};
            }
        if (!best.size) break;
        block[blocks] = best;
        for (int k = 0; k < best.size; k++) owner[0][best.from[0] + k] = owner[1][best.from[1] + k] = blocks;
    }
    int16_t order[2][LONGEST_PLACE], rank[LONGEST_PLACE];
    for (int s = 0; s < 2; s++)
        for (int i = 0, n = 0; i < count[s]; i++)
            if (owner[s][i] >= 0 && block[owner[s][i]].from[s] == i) rank[owner[s][i]] = n, order[s][n++] = owner[s][i];
    int moved = 0;
    for (int k = 0; k + 1 < blocks; k++) {
        const Block *x = block + order[0][k], *next = block + order[0][k + 1];
        int step = rank[order[0][k]] - rank[order[0][k + 1]];
        moved |= step > 0;
        if (step != 1) continue;
        const Block *y = k + 2 < blocks && rank[order[0][k + 2]] == rank[order[0][k]] - 2 ? block + order[0][k + 2] : next;
        for (int s = 0; s < 2; s++) {
            const Block *left = s ? y : x, *right = s ? x : y;
            things[s][0] = words[s][left->from[s]], things[s][1] = words[s][right->from[s] + right->size - 1];
        }
        if (y == next) { /* two names side by side: an english french dictionary */
            if (things[0][0] + 1 == things[0][1] && things[1][0] + 1 == things[1][1] && is(things[0][0], NAME) &&
                is(things[0][1], NAME) && things[0][0]->id == things[1][1]->id && things[0][1]->id == things[1][0]->id)
                return 2;
            continue;
        }
        int listed = 0;
        for (int s = 0; s < 2; s++) {
            const Block *left = s ? y : x, *right = s ? x : y;
            listed |= is_list_between(side[s].text, words[s][left->from[s] + left->size - 1], words[s][next->from[s]]) &&
                      is_list_between(side[s].text, words[s][next->from[s] + next->size - 1], words[s][right->from[s]]);
        }
        if (!listed && is_a_thing(words[0] + x->from[0], x->size) && is_a_thing(words[0] + y->from[0], y->size))
            return 2;
    }
    return moved;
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

/* Whether two words follow the same word or precede it, articles apart. */
static int in_one_slot(Side a, const Word *x, Side b, const Word *y) {
    for (int step = -1; step <= 1; step += 2) {
        int i = x - a.words + step, j = y - b.words + step;
        while (i >= 0 && i < a.count && is(a.words + i, ARTICLE)) i += step;
        while (j >= 0 && j < b.count && is(b.words + j, ARTICLE)) j += step;
        int x_ends = i < 0 || i >= a.count, y_ends = j < 0 || j >= b.count;
        if (x_ends || y_ends ? x_ends != y_ends : a.words[i].id != b.words[j].id) return 0;
    }
    return 1;
}

static void pair_equal_words(const Side side[2], Unpaired left[2]) {
    Word *a = side[0].words, *b = side[1].words;
    int head = 0, n = side[0].count, m = side[1].count;
    for (; head < n && head < m && a[head].id == b[head].id; head++) a[head].flags |= PAIRED, b[head].flags |= PAIRED;
    while (n > head && m > head && a[n - 1].id == b[m - 1].id) a[--n].flags |= PAIRED, b[--m].flags |= PAIRED;
    left[0].count = left[1].count = 0;
    for (int i = head; i < n; i++) {
        int j = head;
        while (j < m && (a[i].id != b[j].id || is(b + j, PAIRED))) j++;
        if (j < m) a[i].flags |= PAIRED, b[j].flags |= PAIRED;
        else left[0].at[left[0].count++] = a + i;
    }
    for (int j = head; j < m; j++)
        if (!is(b + j, PAIRED)) left[1].at[left[1].count++] = b + j;
}

/* Whether one side is in the passive voice and the other is not: 1 + that side, or 0. */
static int lone_passive(const Side side[2], const Unpaired left[2], const Word **by) {
    for (int s = 0; s < 2; s++)
        for (int i = 0; i < left[s].count; i++)
            if (spells(side[s].text, *by = left[s].at[i], "by") || spells(side[s].text, *by, "被")) return 1 + s;
    return 0;
}

static int judge_place(Judge *judge, Side side[2]) {
    if (side[0].count > LONGEST_PLACE || side[1].count > LONGEST_PLACE) return refuse(judge, side, REWRITTEN, NULL, NULL);
    classify(judge, side[0]), classify(judge, side[1]);
    Unpaired left[2];
    pair_equal_words(side, left);

    int negations = 0;
    const Word *negation[2] = {0};
    for (int i = 0; i < left[0].count; i++)
        for (int j = 0; j < left[1].count && !is(left[0].at[i], PAIRED); j++) {
            Word *x = left[0].at[i], *y = left[1].at[j];
            if (is(y, PAIRED) || is(x, MARK | NUMBER | CLITIC) || is(y, MARK | NUMBER | CLITIC)) continue;
            uint32_t one = x->flags >> CONTRAST_SHIFT, other = y->flags >> CONTRAST_SHIFT;
            int relation = one && one == other ? SAME_WORD : UNRELATED;
            if (!relation && (has_content(x) || has_content(y))) relation = relate(side[0], x, side[1], y);
            if (relation == OPPOSITE) return refuse(judge, side, OPPOSED, x, y);
            if (relation == UNDONE) {
                int s = y->letters > x->letters;
                negation[s] = s ? y : x, negations += s ? -1 : 1;
            }
            if (!relation) continue;
            /* A misspelt word is what it was meant to be. */
            if (is(x, NEGATION) != is(y, NEGATION) && is(x, KNOWN) && is(y, KNOWN)) continue;
            x->flags |= PAIRED, y->flags |= PAIRED, y->id = x->id;
        }
    for (int s = 0; s < 2; s++)
        for (int i = 0; i < left[s].count; i++)
            if (!is(left[s].at[i], PAIRED | MARK | UNSPACED)) pair_compound(side[s], left[s].at[i], side[!s]);
    drop_paired(left);

    for (int s = 0; s < 2; s++)
        for (int i = 0; i < left[s].count; i++)
            if (is(left[s].at[i], NEGATION)) negation[s] = left[s].at[i], negations += s ? -1 : 1;
    if (negations) return refuse(judge, side, NEGATED, negation[0], negation[1]);

    const Word *x = first_with(left, OPERATOR), *y = first_with(left + 1, OPERATOR);
    if (x && y) return refuse(judge, side, OTHER_OPERATOR, x, y);
    for (int s = 0; s < 2; s++)
        for (int i = 0; i < left[s].count; i++) {
            const Word *sign = left[s].at[i];
            if (!is(sign, OPERATOR)) continue;
            int doubled = !is(sign, LITERAL) && ((is(sign - 1, OPERATOR) && is(sign - 1, PAIRED) && is(sign, GLUED)) ||
                                                 (is(sign + 1, OPERATOR) && is(sign + 1, PAIRED) && is(sign + 1, GLUED)));
            if (is(sign, LITERAL) || (doubled && is_mark(side[s].text, sign, "=!<>+&|/")))
                return refuse(judge, side, OTHER_OPERATOR, s ? NULL : sign, s ? sign : NULL);
        }

    for (int i = 0; i < left[0].count; i++)
        for (int j = 0; j < left[1].count; j++) {
            x = left[0].at[i], y = left[1].at[j];
            uint32_t one = x->flags >> CONTRAST_SHIFT, other = y->flags >> CONTRAST_SHIFT;
            if (one && one >> 3 == other >> 3 && in_one_slot(side[0], x, side[1], y))
                return refuse(judge, side, OPPOSED, x, y);
            if (is(x, NAME) && is(y, NAME) && has_content(x) && has_content(y)) return refuse(judge, side, OTHER_NAME, x, y);
        }

    /* What is left is put to the model: a word in place of another must be its synonym. */
    Place place = {.finding = SCORED, .words = judge->listed_count};
    const Word *asked[2][LONGEST_PLACE];
    int asked_count[2] = {0}, weight[2] = {0}, plain = 0, changed = 0;
    for (int s = 0; s < 2; s++) {
        for (int i = 0; i < left[s].count; i++) {
            const Word *word = left[s].at[i];
            changed += !is(word, MARK | COURTESY | ADDRESSEE);
            if (!has_content(word) || is(word, ADDRESSEE)) continue;
            int wanted = !is(word, LIGHT);
            for (int j = 0; !wanted && j < left[!s].count; j++) {
                const Word *other = left[!s].at[j];
                wanted = has_content(other) && !is(other, LIGHT) && in_one_slot(side[s], word, side[!s], other);
            }
            if (wanted) asked[s][asked_count[s]++] = word, weight[s] += is(word, UNSPACED) ? 1 : 2;
        }
        int words = 0;
        for (int i = 0; i < side[s].count; i++) words += !is(side[s].words + i, MARK | COURTESY | ADDRESSEE);
        if (words > plain) plain = words;
    }
    place.added = abs(weight[0] - weight[1]);

    /* Order matters only for a pair that could otherwise pass, and it costs more than the rest. */
    const Word *things[2][2], *by;
    int passive = lone_passive(side, left, &by), order = find_exchange(side, things);
    if (order == 2 && !passive) {
        Place exchange = {.finding = EXCHANGED};
        for (int s = 0; s < 2; s++) set_span(judge, exchange.focus, s, things[s][0], things[s][1]);
        return record(judge, side, exchange);
    }
    if (!order && passive && first_with(left + passive - 1, BE) && !first_with(left + 2 - passive, PREPOSITION) &&
        by > side[passive - 1].words && is(by - 1, PAIRED))
        return refuse(judge, side, EXCHANGED, passive == 1 ? by : NULL, passive == 2 ? by : NULL);

    for (int s = 0; s < 2; s++) {
        int own = s ^ judge->swapped;
        if (asked_count[own]) set_span(judge, place.focus, own, asked[own][0], asked[own][asked_count[own] - 1]);
        if (!asked_count[0] || !asked_count[1]) continue;
        place.unpaired[s] = asked_count[own];
        for (int i = 0; i < asked_count[own]; i++, judge->listed_count++) {
            int32_t number = list_word(judge, side[own].text, asked[own][i]);
            if (judge->listed_count < judge->room) judge->listed[judge->listed_count] = number;
        }
    }
    /* A few words alone score low for any slip, and text on one side only has nothing to be scored against. */
    int polite = first_with(left, COURTESY) || first_with(left + 1, COURTESY);
    if (!side[0].count || !side[1].count) place.finding = !changed || (polite && !place.added && plain <= 4) ? UNSCORED : CARRIED;
    else if (!changed && !order && plain <= SHORT_PLACE) place.finding = UNSCORED;
    return record(judge, side, place);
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
        if (opens == 2 || (opens && MIN(to[0] - from[0], to[1] - from[1]) > SHORT_PLACE)) break;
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
