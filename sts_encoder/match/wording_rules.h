/* The rules for one place. They refuse it where the words alone show that two texts say different things, and
 * otherwise record what wording.py is to ask the model. docs/wording.md describes them. */
#pragma once
#include "wording_order.h"
#include "wording_spelling.h"

/* `Finding` in wording.py. */
enum { SCORED, CARRIED, UNSCORED, OTHER_NAME, OTHER_OPERATOR, NEGATED, OPPOSED, EXCHANGED, REWRITTEN };

/* Spans are bytes of the pair's first and second text: the place, and the words in it that matter most.
 * Its unpaired words are listed from `words` on, the first text's and then the second's. `added` weighs those
 * in excess, and `respelt` says that a number is written otherwise. */
typedef struct { int32_t pair, finding, span[4], focus[4], words, unpaired[2], added, respelt; } Place;
typedef struct { int64_t start, end, hash, is_ideograph; } Spelling;
typedef struct { uint64_t id; int64_t index; } Listed;

typedef struct {
    Lexicon lexicon;
    int failed;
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

/* The number under which a word is listed for the model, the same for all its uses in a batch. */
static int32_t list_word(Judge *judge, Text text, const Word *word) {
    if (2 * judge->spelling_count >= judge->distinct_mask) {
        Room old = judge->distinct, grown = {0};
        int64_t mask = 4 * judge->distinct_mask + 3;
        Listed *slots = reserve(&grown, (mask + 1) * sizeof(Listed));
        if (!slots) return judge->failed = 1, 0;
        for (const Listed *entry = old.data; entry && entry <= (Listed *)old.data + judge->distinct_mask;
             entry++) {
            uint64_t at = entry->id;
            while (entry->index && slots[at & mask].index) at++;
            if (entry->index) slots[at & mask] = *entry;
        }
        free(old.data), judge->distinct = grown, judge->distinct_mask = mask;
    }
    uint64_t id = hash_bytes(text.bytes + word->start, word->end - word->start, 0), at = id;
    Listed *slots = judge->distinct.data, *slot;
    while ((slot = slots + (at++ & judge->distinct_mask))->index && slot->id != id) {
    }
    if (!slot->index) {
        int64_t base = text.bytes - judge->data;
        if (judge->spelling_count < judge->room)
            judge->spellings[judge->spelling_count] =
                (Spelling){base + word->start, base + word->end, id,
                           is(word, UNSPACED) && first_byte(text, word) >= 0xe4};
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

/* Pairs equal words: first those in the same order, so that what is left over is left in its own position.
 * Returns whether any are out of order. */
static int pair_equal_words(Aligner *aligner, const Side side[2], Unpaired left[2]) {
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
    int moved = 0;
    for (int i = 0; i < left[0].count; i++)
        for (int j = 0; j < left[1].count; j++) {
            Word *x = left[0].at[i], *y = left[1].at[j];
            if (x->id != y->id || is(y, PAIRED)) continue;
            x->flags |= PAIRED, y->flags |= PAIRED, moved |= !is(x, MARK | ARTICLE) || is(x, OPERATOR);
            break;
        }
    drop_paired(left);
    return moved;
}

/* Whether one side is in the passive voice and the other is not: 1 + that side, or 0. */
static int lone_passive(const Side side[2], const Unpaired left[2], const Word **by) {
    for (int s = 0; s < 2; s++)
        for (int i = 0; i < left[s].count; i++)
            if (spells(side[s].text, *by = left[s].at[i], "by") || spells(side[s].text, *by, "被"))
                return 1 + s;
    return 0;
}

/* One place, as its rules are applied in turn. Each rule returns whether the pair may still pass. */
typedef struct {
    Side side[2];
    Unpaired left[2];
    int negations; /* how many more the first side has */
    const Word *negation[2];
    int reworded, order; /* whether it differs in more than spelling, and what has moved */
} Trial;

/* Pairs the words that differ only in spelling, ending or case. */
static int pair_variants(Judge *judge, Trial *trial) {
    const Side *side = trial->side;
    Unpaired *left = trial->left;
    for (int i = 0; i < left[0].count; i++)
        for (int j = 0; j < left[1].count && !is(left[0].at[i], PAIRED | MARK | NUMBER | CLITIC); j++) {
            Word *x = left[0].at[i], *y = left[1].at[j];
            if (is(y, PAIRED | MARK | NUMBER | CLITIC)) continue;
            if (is(x, KNOWN) && is(y, KNOWN) && ((x->flags | y->flags) & (NEGATION | RARE)) == NEGATION)
                continue;
            uint32_t member = is(x, COURTESY) ? 0 : x->flags >> CONTRAST_SHIFT;
            int relation = member && member == y->flags >> CONTRAST_SHIFT ? INFLECTED : UNRELATED;
            if (!relation && (has_content(x) || has_content(y))) relation = relate(side[0], x, side[1], y);
            if (!relation) continue;
            if (relation == OPPOSITE) return refuse(judge, side, OPPOSED, x, y);
            if (relation == NAMESAKE && has_content(x) && has_content(y))
                return refuse(judge, side, OTHER_NAME, x, y);
            if (relation == NAMESAKE) continue;
            if (relation == UNDONE) {
                int s = y->letters > x->letters;
                trial->negation[s] = s ? y : x, trial->negations += s ? -1 : 1;
            }
            trial->reworded |=
                relation != MISSPELT || (is(x, KNOWN) && is(y, KNOWN) && (is(x, NAME) || is(y, NAME))),
                trial->order = MOVED; /* for all we know */
            /* A slip counts as the word that was meant. */
            Word *meant = is(y, KNOWN) && (!is(x, KNOWN) || is(x, RARE)) ? y : x, *other = meant == x ? y : x;
            if (relation == MISSPELT)
                other->flags = (other->flags & (FIRST_FREE_FLAG - 1)) | (meant->flags & -FIRST_FREE_FLAG);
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
        for (const Word *q = y + 1;
             has_content(p) && is(p, PAIRED) && q < b.words + b.count && !is(q, JOINER_WORD | OPENS); q++) {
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
            int or_not = spells(side[s].text, neighbour(side[s], word, -1), "or") &&
                         is(neighbour(side[s], word, 1), MARK);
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

static int holds(Side side, uint32_t flags) {
    return side.count && (is(side.words, flags) || has_between(side.words, side.words + side.count, flags));
}

static int check_names_and_contrasts(Judge *judge, Trial *trial) {
    const Side *side = trial->side;
    for (int i = 0; i < trial->left[0].count; i++)
        for (int j = 0; j < trial->left[1].count; j++) {
            const Word *x = trial->left[0].at[i], *y = trial->left[1].at[j];
            uint32_t group = x->flags >> CONTRAST_SHIFT >> 3;
            int contrast =
                group && group == y->flags >> CONTRAST_SHIFT >> 3 && (x->flags ^ y->flags) >> CONTRAST_SHIFT;
            if (contrast && (in_one_slot(side[0], x, side[1], y) ||
                             (is(x, COURTESY) && x == side[0].words && y == side[1].words)))
                return refuse(judge, side, OPPOSED, x, y);
            int names = is(x, NAME) + is(y, NAME);
            if (!names || !has_content(x) || !has_content(y)) continue;
            /* A surname may be an ordinary word too. */
            if (names == 2 ||
                (beside_name(side[0], x) && beside_name(side[1], y) && in_one_slot(side[0], x, side[1], y)))
                return refuse(judge, side, OTHER_NAME, x, y);
        }
    /* A greeting by name may be left out, but not be made out to somebody else or to everybody. */
    const Word *x = first_with(trial->left, ADDRESSEE), *y = first_with(trial->left + 1, ADDRESSEE);
    if ((x && holds(side[1], SALUTE)) || (y && holds(side[0], SALUTE)))
        return refuse(judge, side, OTHER_NAME, x, y);
    return 1;
}

/* In the passive voice things must trade places, and otherwise they must not. */
static int check_order(Judge *judge, Trial *trial) {
    const Side *side = trial->side;
    const Word *things[2][2], *by;
    int passive = lone_passive(side, trial->left, &by);
    if (trial->order == MOVED) trial->order = compare_order(side, things);
    if (trial->order == TRADED && !passive) {
        Place place = {.finding = EXCHANGED};
        for (int s = 0; s < 2; s++) set_span(judge, place.focus, s, things[s][0], things[s][1]);
        return record(judge, side, place);
    }
    if (trial->order == IN_ORDER && passive && first_with(trial->left + passive - 1, BE) &&
        !first_with(trial->left + 2 - passive, PREPOSITION) &&
        is(neighbour(side[passive - 1], by, -1), PAIRED))
        return refuse(judge, side, EXCHANGED, passive == 1 ? by : NULL, passive == 2 ? by : NULL);
    return 1;
}

/* Whether the model must find a synonym for an unpaired word: always if it has content of its own, and
 * otherwise if it stands in the place of a word that has some. */
static int needs_partner(const Trial *trial, int s, const Word *word) {
    enum { NO_PARTNER = MARK | NUMBER | COURTESY | CLITIC | ADDRESSEE | ARTICLE | BE | NEGATION };
    if (is(word, NO_PARTNER)) return 0;
    if (!is(word, LIGHT | GRAMMAR)) return 1;
    for (int j = 0; j < trial->left[!s].count; j++) {
        const Word *other = trial->left[!s].at[j];
        if ((has_content(other) || (is(word, LIGHT) && !is(other, NO_PARTNER))) &&
            in_one_slot(trial->side[s], word, trial->side[!s], other))
            return 1;
    }
    return 0;
}

/* What a word weighs if it is added, in halves. A name weighs more, unless it is a repeat or a middle name,
 * and so does a word that makes another name of one: new york. */
static int added_weight(Side side, const Word *word, Side other) {
    const Word *before = neighbour(side, word, -1), *after = neighbour(side, word, 1);
    if (is(word, UNSPACED)) return 1;
    if (is(word, LIGHT | GRAMMAR) || word->letters == 1) return 2;
    for (int i = 0; i < other.count; i++)
        if (other.words[i].id == word->id) return 2;
    int is_middle = (is(before, NAME) || !is(before, KNOWN | MARK | NUMBER)) &&
                    (is(after, NAME) || !is(after, KNOWN | MARK | NUMBER));
    return is_middle || !((is(word, NAME) && word->letters > 3) || is(after, NAME) ||
                          (is(before, NAME) && word->letters <= 4))
               ? 2
               : 6;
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
            if (needs_partner(trial, s, word))
                asked[s][count[s]++] = word, weight[s] += added_weight(side[s], word, side[!s]);
        }
        int words = 0;
        for (int i = 0; i < side[s].count; i++) words += !is(side[s].words + i, MARK | COURTESY | ADDRESSEE);
        if (words > longest) longest = words;
    }
    int replaced = count[0] && count[1];
    place.respelt = first_with(trial->left, NUMBER) || first_with(trial->left + 1, NUMBER);
    place.added =
        !replaced ? weight[0] + weight[1] : abs(count[0] - count[1]) * (is(asked[0][0], UNSPACED) ? 1 : 2);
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
    if (side[0].count > LONGEST_PLACE || side[1].count > LONGEST_PLACE)
        return refuse(judge, side, REWRITTEN, NULL, NULL);
    Trial trial;
    trial.negations = trial.reworded = 0;
    for (int s = 0; s < 2; s++)
        trial.side[s] = side[s], trial.negation[s] = NULL, classify(&judge->lexicon, side[s]);
    trial.order = pair_equal_words(&judge->aligner, side, trial.left);
    return pair_variants(judge, &trial) && check_names_and_contrasts(judge, &trial) &&
           check_negations(judge, &trial) && check_operators(judge, &trial) && check_order(judge, &trial) &&
           refer(judge, &trial);
}
