/* Tells a phrase that has moved from two things that have traded roles. */
#pragma once
#include "wording_words.h"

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

/* Whether two words are items of one list: a comma, "and" or "or" follows the first and precedes the second.
 */
static int are_listed(const Word *left, const Word *right) {
    while (right - 1 > left && is(right - 1, ARTICLE | PREPOSITION)) right--;
    return is(left + 1, JOINER_WORD) && is(right - 1, JOINER_WORD);
}

/* The words that give a place its order, and the runs of them that both sides have. */
typedef struct {
    const Word *words[2][LONGEST_PLACE];
    uint64_t ids[2][LONGEST_PLACE];
    int count[2], block_count;
    Block blocks[LONGEST_PLACE];                          /* in the first side's order */
    int16_t owner[2][LONGEST_PLACE], rank[LONGEST_PLACE]; /* a block's position on the second side */
} Order;

static int by_start(const void *a, const void *b) {
    return ((const Block *)a)->from[0] - ((const Block *)b)->from[0];
}

/* Covers both sides with their common runs: the longest first, and the nearest among equals. */
static void read_order(const Side side[2], Order *order) {
    for (int s = 0; s < 2; s++) {
        int count = 0;
        for (const Word *word = side[s].words; word < side[s].words + side[s].count; word++) {
            if (is(word, ARTICLE | COURTESY | JOINER_WORD) || (is(word, MARK) && !is(word, OPERATOR)))
                continue;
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
                if (a[i] != b[j] || (i && j && a[i - 1] == b[j - 1] && !a_used[i - 1] && !b_used[j - 1]))
                    continue;
                int size = 0;
                while (i + size < n && j + size < m && a[i + size] == b[j + size] && !a_used[i + size] &&
                       !b_used[j + size])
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

static inline const Word *first_of(const Order *order, int s, const Block *block) {
    return order->words[s][block->from[s]];
}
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
    if (!holds_thing(order->words[0] + x->from[0], x->size) ||
        !holds_thing(order->words[0] + y->from[0], y->size))
        return 0;
    int clauses = 0;
    for (int s = 0; s < 2; s++) {
        if (are_listed(last_of(order, s, s ? y : x), first_of(order, s, s ? x : y))) return 0;
        clauses |= has_between(first_of(order, s, s ? y : x), last_of(order, s, s ? x : y), JOINER_WORD);
    }
    const Word *link = first_of(order, 0, middle);
    /* Items that begin or end alike: "cola zero and cola light", "red wine and white wine". */
    const uint64_t *ids = order->ids[0], *links = ids + middle->from[0];
    int size = middle->size, before = x->from[0] - size, after = y->from[0] + y->size;
    int conjoined = has_between(last_of(order, 0, x), link, JOINER_WORD),
        rejoined = has_between(last_of(order, 0, middle), first_of(order, 0, y), JOINER_WORD);
    if (conjoined && before >= 0 && !memcmp(ids + before, links, size * sizeof *ids)) return 0;
    if (rejoined && after + size <= order->count[0] && !memcmp(ids + after, links, size * sizeof *ids))
        return 0;
    if (middle->size == 1) {
        if (link->id == id_at(order, 0, x->from[0] - 1)) return 0; /* in cork in 1961 */
        int definite = spells(side[0].text, link + 1, "the") ||
                       spells(side[1].text, first_of(order, 1, middle) + 1, "the");
        if (is(link, BE) && definite) return 0; /* anna is the host */
    }
    if (middle->size > 2 && (is_replaced(order, x) || is_replaced(order, y))) return 0;
    /* Two whole clauses may change places around a pronoun that both have. */
    return (x->size <= 3 && y->size <= 3) ||
           (!clauses && (middle->size > 1 || !is(link, GRAMMAR) || is(link, PREPOSITION | BE)));
}

/* The first group of contrasts holds the words that open a condition or a cause. */
static inline int is_conjunction(const Word *word) { return word->flags >> CONTRAST_SHIFT >> 3 == 1; }

/* Two neighbours that change places: "an english french dictionary", "fed the snake a mouse", or the clauses
 * after "if". */
static int trade_side_by_side(const Order *order, const Block *x) {
    int names = x->size == 1 && x[1].size == 1, objects = 1, clauses = 1;
    for (int s = 0; s < 2; s++) {
        const Word *left = last_of(order, s, x + s), *right = first_of(order, s, x + !s);
        clauses &= x[s].from[s] > 0 && is_conjunction(order->words[s][x[s].from[s] - 1]) &&
                   has_between(left, right, JOINER_WORD) && x[s].size > 1 && is(left + 1, MARK);
        names &= is(left, PAIRED) && is(right, PAIRED) &&
                 (right == left + 1 ? is(left, NAME) && is(right, NAME)
                                    : right == left + 2 && is(left + 1, ARTICLE) && has_content(left) &&
                                          has_content(right));
        objects &= right == left + 2 && is(left + 1, ARTICLE) && has_content(first_of(order, s, x + s)) &&
                   has_content(right) && x[s].size <= 2 && x[s].from[s] > 0 &&
                   is(first_of(order, s, x + s) - 1, ARTICLE);
    }
    return names || objects || clauses;
}

/* Two words that each stand between the other's neighbours, however much else has moved. */
static int trade_slots(const Order *order, const Block *x, const Block *y) {
    int alike = 0;
    for (int s = 0; s < 2; s++) {
        const Block *left = s ? y : x, *right = s ? x : y;
        if (left->from[s] + left->size >= right->from[s] ||
            are_listed(last_of(order, s, left), first_of(order, s, right)))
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
        const Word *word = first_of(order, s, block),
                   *owner = owners[s] = neighbour(side[s], last_of(order, s, block), 1);
        if (block->size > 2 || !has_content(word) || !is(word, PAIRED) || is(word, LIGHT | UNSPACED) ||
            !has_content(owner) || !is(owner, PAIRED) || is(owner, LIGHT) ||
            !is(neighbour(side[s], word, -1), ARTICLE | PREPOSITION) ||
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

/* Whether words have moved, or things have traded roles. `things` then gets each side's first and last word
 * of them. */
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
                !(j == i + 2 && rank[i] == rank[j] + 2 && rank[i + 1] == rank[j] + 1 &&
                  trade_around(side, &order, x)) &&
                !trade_slots(&order, x, y) && !changes_owner(side, &order, x) &&
                !changes_owner(side, &order, y))
                continue;
            for (int s = 0; s < 2; s++)
                things[s][0] = first_of(&order, s, s ? y : x), things[s][1] = last_of(&order, s, s ? x : y);
            return TRADED;
        }
    return result;
}
