/* Asks of each edit between two texts whether the rules can account for it, word by word. */
#include "../align/edits.h"
#include "order.h"
#include "phrases.h"

typedef enum {
    CASE = 1 << 0, PUNCTUATION = 1 << 1, TYPO = 1 << 2, ABBREVIATION = 1 << 3, NUMBER = 1 << 4,
    BY_COURTESY = 1 << 5, BY_GRAMMAR = 1 << 6, ORDER = 1 << 7, SYNONYM = 1 << 8,
} RuleName;

static const struct { RuleName name; Rule *step; } RULES[] = {
    {CASE, other_case},
    {ABBREVIATION, abbreviation}, {ABBREVIATION, unit},
    {PUNCTUATION, split_word}, {PUNCTUATION, mark},
    {TYPO, other_spelling}, {TYPO, typo}, {TYPO, repeated_word},
    {NUMBER, number},
    {BY_COURTESY, courtesy_phrase}, {BY_COURTESY, courtesy_to_someone}, {BY_COURTESY, filler},
    {BY_GRAMMAR, article}, {BY_GRAMMAR, agreement}, {BY_GRAMMAR, plural},
    {BY_GRAMMAR, vague_some}, {BY_GRAMMAR, copula},
    {SYNONYM, synonym},
    {ORDER, moved_phrase}, {ORDER, swapped_pair}, {ORDER, genitive}, {ORDER, late_negation},
    {ORDER, passive_voice}, {ORDER, swapped_sentences},
};

typedef enum {
    HOLDS_NAME = 1 << 0, HOLDS_NUMBER = 1 << 1, HOLDS_LITERAL = 1 << 2, HOLDS_OPERATOR = 1 << 3,
    HOLDS_NEGATION = 1 << 4, HOLDS_EDGE = 1 << 5, HOLDS_GRAMMAR = 1 << 6, HOLDS_CONTENT = 1 << 7,
} Holds;

/* A rule may begin with words that both texts share: "the" of "the storm" and "the fence". */
enum { LOOK_BACK = 4, MOST_AT_ONCE = 48, MOST_STEPS = 400 };

typedef struct { int32_t at[2], rule; } Move;
typedef struct { int32_t pair, start[2], end[2]; } Respelt;

/* A depth-first search for steps that lead through some neighbouring edits, and back to shared words. */
typedef struct {
    const Lexicon *lexicon;
    const Alignment *al;
    int64_t start, goal[2], furthest[2];
    uint64_t seen[MOST_STEPS];
    uint64_t greeted[2]; /* whom each text has addressed so far */
    Move path[MOST_STEPS + 1];
    int steps;
} Search;

static inline int is_aligned(const Alignment *al, int64_t i, int64_t j) {
    if (i == al->text[0].count ? j == al->text[1].count : al->partner[i] == j) return 1;
    return i && j && al->partner[i - 1] == j - 1;
}

/* One courtesy may be added, but "thanks" for "hello" or "Erik" for "Eric" is a change. */
static inline int may_drop(uint64_t ours, uint64_t theirs) {
    if ((ours | theirs) & NAME && ours & (NAME | ADDRESSEE) && theirs & (NAME | ADDRESSEE)) return 0;
    return !(ours & COURTESY) || !(theirs & COURTESY) || ours & theirs & COURTESY;
}

static int search_from(Search *s, int depth, int64_t i, int64_t j, const uint64_t dropped[2]) {
    const Word *next[] = {s->al->text[0].words + i, s->al->text[1].words + j};
    if (depth == MOST_STEPS || i - s->start >= MOST_STEPS || s->seen[i - s->start] >> j % 64 & 1) return 0;
    s->seen[i - s->start] |= 1ull << j % 64, s->path[depth] = (Move){{i, j}};
    if (i + j > s->furthest[0] + s->furthest[1]) s->furthest[0] = i, s->furthest[1] = j;
    if (i >= s->goal[0] && j >= s->goal[1] && is_aligned(s->al, i, j))
        return s->steps = depth, s->greeted[0] = dropped[0] & ~COURTESY, s->greeted[1] = dropped[1] & ~COURTESY, 1;
    if (next[0]->id && next[0]->id == next[1]->id && next[0]->capitals == next[1]->capitals) {
        uint64_t kept = is(next[0], IS_MARK) ? ~0ull : ~COURTESY;
        if (search_from(s, depth + 1, i + 1, j + 1, (uint64_t[]){dropped[0] & kept, dropped[1] & kept})) return 1;
    }
    for (size_t rule = 0; rule < sizeof RULES / sizeof *RULES; rule++)
        for (int side = 0; side < 2; side++) {
            if (is(next[side], IS_EDGE)) continue;
            Step step = RULES[rule].step(s->lexicon, next[side], next[!side]);
            uint64_t now[] = {dropped[0], dropped[1]};
            if (!step.a || !may_drop(now[side] |= step.courtesy, now[!side])) continue;
            /* A step of `order` may span a sentence, and a prompt's quotes around that must change nothing. */
            int swaps_words = RULES[rule].name & ~(CASE | PUNCTUATION | ORDER);
            if (swaps_words && (is_quoted(next[side], step.a) || is_quoted(next[!side], step.b))) continue;
            if (RULES[rule].name == CASE) now[0] &= ~COURTESY, now[1] &= ~COURTESY;
            s->path[depth].rule = RULES[rule].name;
            if (search_from(s, depth + 1, i + (side ? step.b : step.a), j + (side ? step.a : step.b), now)) return 1;
        }
    return 0;
}

static int32_t what_it_holds(const Word *word, const Word *end) {
    int32_t holds = 0;
    for (; word < end; word++)
        holds |= is(word, IS_EDGE)                                     ? HOLDS_EDGE
                 : is(word, IS_NUMBER) || has(word, NUMERAL | ORDINAL) ? HOLDS_NUMBER
                 : is(word, IS_MARK) ? (is_mark(word, "+-*/^<>=&|!()") && !is_prose_mark(word)) * HOLDS_OPERATOR
                 : is(word, LITERAL | CASED) && !has(word, BRAND) ? HOLDS_LITERAL
                 : has(word, NEGATION)                            ? HOLDS_NEGATION
                 : has(word, GRAMMAR) && is_ordinary(word)        ? (has(word, ARTICLE) ? 0 : HOLDS_GRAMMAR)
                 : has(word, NAME) || !is_ordinary(word) || (is(word, CAPITALISED) && !has(word, KNOWN))
                     ? HOLDS_NAME
                     : HOLDS_CONTENT;
    return holds;
}

/* Where the numbers go that the `number` rule took for the same. Those beyond `room` are only counted. */
typedef struct { Respelt *found; int64_t room, count; } Numbers;

static void note_number(Numbers *numbers, const Alignment *al, int64_t pair, const Move *move) {
    if (numbers->count++ >= numbers->room) return;
    Respelt *found = numbers->found + numbers->count - 1;
    for (int side = 0; side < 2; side++) {
        const Word *words = al->text[side].words;
        found->pair = pair, found->start[side ^ al->swapped] = words[move[0].at[side]].start;
        found->end[side ^ al->swapped] = words[move[1].at[side] - 1].end;
    }
}

static inline int drops_same(const Search *s, const Move *from_a, const Move *from_b) {
    return from_a[1].at[1] == from_a->at[1] && from_b[1].at[0] == from_b->at[0] &&
           from_a[1].at[0] == from_a->at[0] + 1 &&
           s->al->text[0].words[from_a->at[0]].id == s->al->text[1].words[from_b->at[1]].id;
}

/* A greeting brings its comma, and the word after it loses its capital. Those need no name of their own,
 * nor does a word that the search dropped from both texts. */
static int32_t rules_on_path(const Search *s) {
    int32_t named = 0, implied = 0;
    for (const Move *move = s->path; move < s->path + s->steps; move++) {
        const Word *a = s->al->text[0].words + move->at[0], *b = s->al->text[1].words + move->at[1];
        int by_courtesy = (move > s->path && move[-1].rule == BY_COURTESY) || move[1].rule == BY_COURTESY;
        int is_implied = move->rule == CASE ? is(a, OPENS) != is(b, OPENS) : move->rule == PUNCTUATION && by_courtesy;
        for (const Move *other = s->path; other < s->path + s->steps; other++)
            is_implied |= drops_same(s, move, other) || drops_same(s, other, move);
        *(is_implied ? &implied : &named) |= move->rule;
    }
    return named ? named : implied ? implied : PUNCTUATION;
}

/* Sets the edits' `rules`, and returns all of them together; 0 stands for an edit that no rule excuses. Unless
 * `goes_on`, the first such edit ends the work and the result is -1. */
static int32_t excuse_edits(Search *s, Alignment *al, Numbers *numbers, int goes_on) {
    Edit *edit = al->edits, *end = edit + al->count;
    int64_t at[2] = {0};
    int32_t all = 0;
    s->al = al, s->greeted[0] = s->greeted[1] = 0;
    while (edit < end) {
        const Edit *last = edit;
        while (last + 1 < end && last[1].from[0] - last->to[0] <= LOOK_BACK &&
               last->to[0] - edit->from[0] < MOST_AT_ONCE)
            last++;
        if (edit->from[0] - at[0] > LOOK_BACK) at[0] = edit->from[0] - LOOK_BACK, at[1] = edit->from[1] - LOOK_BACK;
        for (int side = 0; side < 2; side++) s->goal[side] = last->to[side], s->furthest[side] = at[side];
        s->start = at[0], memset(s->seen, 0, sizeof s->seen);
        if (search_from(s, 0, at[0], at[1], (uint64_t[]){s->greeted[0], s->greeted[1]})) {
            for (const Move *move = s->path; move < s->path + s->steps; move++)
                if (move->rule == NUMBER) note_number(numbers, al, edit->pair, move);
            int32_t rules = rules_on_path(s);
            all |= rules;
            at[0] = s->path[s->steps].at[0], at[1] = s->path[s->steps].at[1];
            for (; edit < end && edit->to[0] <= at[0] && edit->to[1] <= at[1]; edit++) edit->rules = rules;
            continue;
        }
        if (!goes_on) return -1;
        /* The edits before the one at which the search stuck are as good as excused. */
        for (; edit < last && edit->to[0] <= s->furthest[0] && edit->to[1] <= s->furthest[1]; edit++)
            edit->rules = PUNCTUATION;
        at[0] = edit->to[0], at[1] = edit->to[1], edit++;
    }
    return all;
}

/* Writes each pair's rules, or -1 if an edit has none. With `edits`, lists those of all pairs too. `counts` has
 * the room of `respelt` and of `edits`, and gets how many of each there are. */
int64_t check_pairs(const Lexicon *lexicon, const Pairs *pairs, int32_t *rules, Respelt *respelt, Edit *edits,
                    int64_t *counts) {
    Alignment *al = calloc(1, sizeof *al);
    Search search = {.lexicon = lexicon};
    Numbers numbers = {respelt, counts[0]};
    int64_t pair = 0, used = 0;
    for (; al && pair < pairs->count && align_pair(al, pairs, pair); pair++) {
        look_up(lexicon, al->text), look_up(lexicon, al->text + 1);
        int64_t before = numbers.count;
        if ((rules[pair] = excuse_edits(&search, al, &numbers, edits != NULL)) < 0) numbers.count = before;
        if (!edits) continue;
        for (Edit *edit = al->edits; edit < al->edits + al->count; edit++)
            for (int side = 0; side < 2; side++)
                edit->holds[side] =
                    what_it_holds(al->text[side].words + edit->from[side], al->text[side].words + edit->to[side]);
        used = list_edits(al, edits, used, counts[1]);
    }
    close_alignment(al);
    counts[0] = numbers.count, counts[1] = used;
    return pair < pairs->count ? -1 : 0;
}
