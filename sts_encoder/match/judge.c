/* The shipped judge: aligns the words of two texts, describes how each word fares, and runs the network
   that training/judge/network.py defines. Any change to a feature needs a judge trained anew. */
#include <stdlib.h>

#include "linear.h"

/* These match judge.py and judge_words.py. */
enum { MAX_WORDS = 256, WORD_FEATURES = 64, PAIR_FEATURES = 16, PHRASE_WORDS = 4, SPELLING = 64 };
enum { CLOSE, FAR, DERIVED, OPPOSITE, BROADER, NARROWER, SIBLING, RELATIONS };
/* What is known of two words. A channel for each relation follows these. */
enum { SAME, SAME_LEMMA, TOPIC, SENSE, PHRASE, SPELT, RELATION, CHANNELS = RELATION + RELATIONS };
enum { ROUNDS = 6, PARTICLE_REACH = 4 };
#define LEAST_FIT 0.18f
#define SAME_WORD 0.9f

/* Row 0 stands for every word that the glossary lacks. */
typedef struct {
    const int8_t *vectors; /* a row's topic vector, then its sense vector */
    const float *scales;   /* two a row, which bring those to unit length */
    const float *weights;
    const int32_t *lemmas;
    const int32_t *relation_offsets; /* by lemma */
    const int32_t *relations;        /* the other lemma << 8 | relation bits, sorted */
    const int64_t *phrase_keys;      /* sorted */
    const int32_t *phrase_rows;
    int64_t phrase_count, topic_size, sense_size;
} Glossary;

/* Text t is tokens[offsets[t]:offsets[t + 1]], and a token is the number of a distinct word. */
typedef struct {
    const int32_t *tokens;
    const int64_t *offsets;
    const int32_t *rows;    /* by word */
    const float *spellings; /* by word */
    const int32_t *phrases; /* by token: the row of the phrase that holds it, or else its own */
} Texts;

typedef struct {
    const float *embeddings; /* by word, and zeros after the last */
    const void *compare;
    const void *context;
    const void *combine;
    const void *decide;
    int64_t word_count, embedding, hidden, head;
} Network;

typedef struct { float value[CHANNELS], likeness, fit; } Cell;
typedef struct {
    int size, partner[MAX_WORDS], same[MAX_WORDS];
    const int32_t *words, *phrases;
    int32_t rows[MAX_WORDS];
    float weights[MAX_WORDS], total;
    int16_t *vectors; /* each word's two vectors, then its phrase's sense vector */
    float *bag, *rest; /* weighted sums of all words' vectors, and of those that the other text lacks */
    /* Word i and the other text's word j meet in cells[i * step + j * other_step]. */
    const Cell *cells;
    int step, other_step, flipped;
} Side;
typedef struct { Side sides[2]; Cell *cells; } Pair;

static inline float larger(float a, float b) { return a > b ? a : b; }
static inline float smaller(float a, float b) { return a < b ? a : b; }
static inline float squash(float count) { return count / (fabsf(count) + 3); }

static inline float total_of(vec x) {
    float sum = 0;
    for (int i = 0; i < LANES; i++) sum += x[i];
    return sum;
}

static inline float dot(const float *a, const float *b, int64_t size) {
    vec sum = splat(0);
    for (int64_t i = 0; i < size; i += LANES) sum = multiply_add(VEC(a + i), VEC(b + i), sum);
    return total_of(sum);
}

static inline float dot_shorts(const int16_t *a, const int16_t *b, int64_t size) {
    int32_t sum = 0;
    for (int64_t i = 0; i < size; i++) sum += a[i] * b[i];
    return (float)sum;
}

static inline float cosine(const float *a, const float *b, int64_t size) {
    return dot(a, b, size) / sqrtf(dot(a, a, size) * dot(b, b, size) + 1e-12f);
}

/* ---- Phrases ---- */

static inline uint64_t extend_key(uint64_t key, int32_t lemma) { return key * 0x9e3779b97f4a7c15u + (uint64_t)lemma + 2; }

static int32_t find_phrase(const Glossary *g, uint64_t key) {
    if (!g->phrase_count) return 0;
    const int64_t *at = g->phrase_keys;
    for (int64_t left = g->phrase_count; left > 1; left -= left / 2) at += at[left / 2] <= (int64_t)key ? left / 2 : 0;
    return *at == (int64_t)key ? g->phrase_rows[at - g->phrase_keys] : 0;
}

/* The longest phrase from each word on, or a verb and its particle a few words later: "call it off". */
int64_t find_phrases(const Glossary *g, const int32_t *rows, const int64_t *offsets, int64_t count, int32_t *phrases) {
    memcpy(phrases, rows, offsets[count] * sizeof *phrases);
    for (int64_t text = 0; text < count; text++)
        for (int64_t i = offsets[text], end = offsets[text + 1]; i < end; i++) {
            if (phrases[i] != rows[i]) continue;
            uint64_t first = extend_key(0, g->lemmas[rows[i]]), key = first;
            int32_t found = 0, row;
            int64_t last = i;
            for (int64_t j = i + 1; j < end && j < i + PHRASE_WORDS; j++)
                if ((row = find_phrase(g, key = extend_key(key, g->lemmas[rows[j]])))) found = row, last = j;
            for (int64_t j = i; found && j <= last; j++) phrases[j] = found;
            for (int64_t j = i + 2; !found && j < end && j <= i + PARTICLE_REACH; j++)
                if ((found = find_phrase(g, extend_key(extend_key(first, -1), g->lemmas[rows[j]]))))
                    phrases[i] = phrases[j] = found;
        }
    return 0;
}

/* ---- Alignment ---- */

static inline int related(const Glossary *g, int32_t row, int32_t other_row) {
    int32_t lemma = g->lemmas[row], other = g->lemmas[other_row];
    int32_t left = g->relation_offsets[lemma + 1] - g->relation_offsets[lemma];
    if (!left) return 0;
    const int32_t *at = g->relations + g->relation_offsets[lemma];
    for (; left > 1; left -= left / 2) at += at[left / 2] >> 8 <= other ? left / 2 : 0;
    return *at >> 8 == other ? *at & 255 : 0;
}

static void load_side(const Glossary *g, const Texts *texts, int64_t text, Side *side) {
    const int64_t first = texts->offsets[text], both = g->topic_size + g->sense_size;
    side->size = (int)(texts->offsets[text + 1] - first), side->total = 0;
    side->words = texts->tokens + first, side->phrases = texts->phrases + first;
    for (int i = 0; i < side->size; i++) {
        int32_t row = side->rows[i] = texts->rows[side->words[i]];
        int16_t *out = side->vectors + i * (both + g->sense_size);
        const int8_t *word = g->vectors + row * both, *phrase = g->vectors + side->phrases[i] * both + g->topic_size;
        for (int64_t k = 0; k < both; k++) out[k] = word[k];
        for (int64_t k = 0; k < g->sense_size; k++) out[both + k] = phrase[k];
        side->total += side->weights[i] = g->weights[row];
        side->partner[i] = -1;
    }
}

static void compare_words(const Glossary *g, const Texts *texts, const Side *a, int i, const Side *b, int j, Cell *cell) {
    const int64_t topic = g->topic_size, sense = g->sense_size, width = topic + 2 * sense;
    const int16_t *x = a->vectors + i * width, *y = b->vectors + j * width;
    const int32_t row = a->rows[i], other = b->rows[j], phrase = a->phrases[i], other_phrase = b->phrases[j];
    const float *scales = g->scales;
    float *v = cell->value;
    memset(cell, 0, sizeof *cell);
    int bits = 0;
    if (a->words[i] == b->words[j]) {
        v[SAME] = v[SAME_LEMMA] = v[TOPIC] = v[SENSE] = v[SPELT] = 1;
    } else {
        v[SAME_LEMMA] = row && g->lemmas[row] == g->lemmas[other];
        v[TOPIC] = dot_shorts(x, y, topic) * scales[2 * row] * scales[2 * other];
        v[SENSE] = dot_shorts(x + topic, y + topic, sense) * scales[2 * row + 1] * scales[2 * other + 1];
        v[SPELT] = dot(texts->spellings + a->words[i] * SPELLING, texts->spellings + b->words[j] * SPELLING, SPELLING);
        bits = related(g, row, other);
    }
    v[PHRASE] = v[SENSE];
    if (phrase != row || other_phrase != other) {
        v[PHRASE] = dot_shorts(x + topic + sense, y + topic + sense, sense) * scales[2 * phrase + 1] *
                    scales[2 * other_phrase + 1];
        bits |= related(g, phrase, other_phrase);
    }
    if (bits)
        for (int k = 0; k < RELATIONS; k++) v[RELATION + k] = bits >> k & 1;
    const float *r = v + RELATION;
    float likeness = 0.35f * (v[TOPIC] + larger(v[SENSE], v[PHRASE])) + 0.25f * r[CLOSE] + 0.2f * r[DERIVED] +
                     0.1f * (r[FAR] + r[OPPOSITE] + r[BROADER] + r[NARROWER]);
    likeness = smaller(larger(likeness, 1.2f * v[SPELT] - 0.3f), 0.85f);
    cell->likeness = v[SAME] ? 1 : v[SAME_LEMMA] ? SAME_WORD : larger(likeness, 0);
}

static inline const Cell *cell_of(const Side *side, int i, int j) { return side->cells + i * side->step + j * side->other_step; }

/* The ends of two texts count as a pair of equal words. */
static inline float likeness_at(const Side *side, const Side *other, int i, int j) {
    int outside = i < 0 || i >= side->size, other_outside = j < 0 || j >= other->size;
    return outside || other_outside ? outside && other_outside : cell_of(side, i, j)->likeness;
}

static inline float place(const Side *side, int i) { return (i + 0.5f) / side->size; }

static int best_free(const Side *side, const Side *other, int i) {
    int best = -1;
    float most = LEAST_FIT;
    for (int j = 0; j < other->size; j++)
        if (other->partner[j] < 0 && cell_of(side, i, j)->fit > most) most = cell_of(side, i, j)->fit, best = j;
    return best;
}

static void sum_bags(const Glossary *g, Side *side) {
    const int64_t topic = g->topic_size, both = topic + g->sense_size;
    memset(side->bag, 0, 2 * both * sizeof(float));
    for (int i = 0; i < side->size; i++) {
        side->same[i] = side->partner[i] >= 0 && cell_of(side, i, side->partner[i])->likeness >= SAME_WORD;
        const int16_t *vector = side->vectors + i * (both + g->sense_size);
        const float *scales = g->scales + 2 * side->rows[i];
        const float topic_weight = side->weights[i] * scales[0], sense_weight = side->weights[i] * scales[1];
        float *sum = side->same[i] ? side->bag : side->rest;
        for (int64_t k = 0; k < topic; k++) sum[k] += topic_weight * vector[k];
        for (int64_t k = topic; k < both; k++) sum[k] += sense_weight * vector[k];
    }
    for (int64_t k = 0; k < both; k++) side->bag[k] += side->rest[k];
}

/* Words that are each other's best fit become partners, in rounds. */
static void align(const Glossary *g, const Texts *texts, int64_t text_a, int64_t text_b, Pair *pair) {
    Side *a = pair->sides, *b = a + 1;
    load_side(g, texts, text_a, a), load_side(g, texts, text_b, b);
    a->cells = b->cells = pair->cells;
    a->step = b->other_step = b->size, a->other_step = b->step = 1, a->flipped = 0, b->flipped = 1;
    for (int i = 0; i < a->size; i++)
        for (int j = 0; j < b->size; j++) compare_words(g, texts, a, i, b, j, pair->cells + i * b->size + j);
    for (int i = 0; i < a->size; i++)
        for (int j = 0; j < b->size; j++) {
            Cell *cell = pair->cells + i * b->size + j;
            float neighbours = likeness_at(a, b, i - 1, j - 1) + likeness_at(a, b, i + 1, j + 1);
            cell->fit = cell->likeness + 0.1f * neighbours - 0.03f * fabsf(place(a, i) - place(b, j));
        }
    for (int round = 0, found = 1; round < ROUNDS && found; round++) {
        found = 0;
        for (int i = 0, j; i < a->size; i++)
            if (a->partner[i] < 0 && (j = best_free(a, b, i)) >= 0 && best_free(b, a, j) == i)
                a->partner[i] = j, b->partner[j] = i, found = 1;
    }
    sum_bags(g, a), sum_bags(g, b);
}

/* ---- Features ---- */

/* The partner's channels, the best of each among all words, and among those without an equal partner. */
static float *describe_matches(const Side *side, const Side *other, int i, float *out) {
    float *own = out, *any = own + CHANNELS, *loose = any + CHANNELS;
    for (int j = 0; j < other->size; j++) {
        const float *value = cell_of(side, i, j)->value;
        if (j == side->partner[i]) memcpy(own, value, CHANNELS * sizeof *own);
        if (side->same[i]) continue;
        for (int k = 0; k < CHANNELS; k++) any[k] = larger(any[k], value[k]);
        if (!other->same[j])
            for (int k = 0; k < CHANNELS; k++) loose[k] = larger(loose[k], value[k]);
    }
    for (float *v = own + RELATION; side->flipped && v < loose + CHANNELS; v += CHANNELS) {
        float broader = v[BROADER];
        v[BROADER] = v[NARROWER], v[NARROWER] = broader;
    }
    return loose + CHANNELS;
}

/* Whether the word kept its neighbours and its order among the others. */
static float *describe_order(const Side *side, const Side *other, int i, float *out) {
    const int j = side->partner[i];
    if (j < 0) return out + 9;
    float crossed = 0, heaviest = 0, kin = 0;
    for (int k = 0; k < side->size; k++)
        if (side->partner[k] >= 0 && (k < i) != (side->partner[k] < j)) {
            crossed += side->weights[k], heaviest = larger(heaviest, side->weights[k]);
            kin = larger(kin, cell_of(side, i, side->partner[k])->likeness);
        }
    *out++ = cell_of(side, i, j)->likeness;
    *out++ = i ? side->partner[i - 1] == j - 1 && j : !j;
    *out++ = i + 1 < side->size ? side->partner[i + 1] == j + 1 : j + 1 == other->size;
    *out++ = likeness_at(side, other, i - 1, j - 1);
    *out++ = likeness_at(side, other, i + 1, j + 1);
    *out++ = place(side, i) - place(other, j);
    *out++ = crossed / side->total, *out++ = heaviest, *out++ = kin;
    return out;
}

/* The stretch between the nearest equal words, here and in the other text. */
static float *describe_gap(const Side *side, const Side *other, int i, float *out) {
    int left = i - 1, right = i + 1;
    while (left >= 0 && !side->same[left]) left--;
    while (right < side->size && !side->same[right]) right++;
    int from = left < 0 ? -1 : side->partner[left], to = right == side->size ? other->size : side->partner[right];
    *out++ = squash(right - left - 2);
    *out++ = squash(to - from - 1);
    *out++ = from < side->partner[i] && side->partner[i] < to;
    *out++ = right - left == 2 && to - from == 2;
    *out++ = to - from == 1;
    return out;
}

static void describe_side(const Glossary *g, const Side *side, const Side *other, float *features) {
    const int64_t topic = g->topic_size, sense = g->sense_size;
    const float *bags[] = {other->bag, other->rest, side->bag};
    float lengths[3];
    for (int k = 0; k < 3; k++) lengths[k] = sqrtf(dot(bags[k], bags[k], topic) + 1e-12f);
    memset(features, 0, side->size * WORD_FEATURES * sizeof *features);
    for (int i = 0; i < side->size; i++) {
        float *out = features + i * WORD_FEATURES, vector[topic];
        const int j = side->partner[i];
        *out++ = side->weights[i] / side->total;
        *out++ = side->weights[i];
        *out++ = j >= 0;
        *out++ = j >= 0 ? other->weights[j] : 0;
        *out++ = !i, *out++ = i + 1 == side->size, *out++ = side->phrases[i] != side->rows[i], *out++ = !side->rows[i];
        for (int64_t k = 0; k < topic; k++) vector[k] = side->vectors[i * (topic + 2 * sense) + k];
        for (int k = 0; k < 3; k++) *out++ = dot(vector, bags[k], topic) * g->scales[2 * side->rows[i]] / lengths[k];
        describe_gap(side, other, i, describe_order(side, other, i, describe_matches(side, other, i, out)));
    }
}

static void describe_pair(const Glossary *g, const Pair *pair, float score, float *out) {
    const Side *a = pair->sides, *b = a + 1;
    const int64_t topic = g->topic_size, sense = g->sense_size;
    float sides[2][5] = {0};
    for (int s = 0; s < 2; s++) {
        const Side *side = pair->sides + s;
        float *v = sides[s];
        for (int i = 0; i < side->size; i++) {
            float likeness = side->partner[i] < 0 ? 0 : cell_of(side, i, side->partner[i])->likeness;
            v[0] += side->weights[i] * likeness / side->total;
            v[1] += side->weights[i] * side->same[i] / side->total;
            v[2] += side->weights[i] * (1 - likeness);
        }
        v[2] = squash(v[2]), v[3] = side->size / (side->size + 12.f), v[4] = squash(side->total);
    }
    *out++ = score;
    *out++ = smaller(a->total, b->total) / larger(a->total, b->total);
    *out++ = cosine(a->bag, b->bag, topic), *out++ = cosine(a->bag + topic, b->bag + topic, sense);
    *out++ = cosine(a->rest, b->rest, topic), *out++ = cosine(a->rest + topic, b->rest + topic, sense);
    for (int k = 0; k < 5; k++) *out++ = smaller(sides[0][k], sides[1][k]), *out++ = larger(sides[0][k], sides[1][k]);
}

/* Room for texts of up to `longest` words, in one block that starts with the Pair. */
static Pair *new_pair(const Glossary *g, int64_t longest) {
    const int64_t both = g->topic_size + g->sense_size, shorts = longest * (both + g->sense_size);
    Pair *pair = malloc(sizeof *pair + longest * longest * sizeof(Cell) + 4 * both * sizeof(float) + 4 * shorts);
    if (!pair) return NULL;
    pair->cells = (Cell *)(pair + 1);
    float *bags = (float *)(pair->cells + longest * longest);
    for (int s = 0; s < 2; s++) {
        pair->sides[s].bag = bags + 2 * s * both, pair->sides[s].rest = bags + (2 * s + 1) * both;
        pair->sides[s].vectors = (int16_t *)(bags + 4 * both) + s * shorts;
    }
    return pair;
}

/* For training and for explanations: the words of a[0], b[0], a[1] and so on, each with its features and
   its partner's word or -1. Every text has from 1 to `longest` words, and `longest` is at most MAX_WORDS. */
int64_t describe(const Glossary *g, const Texts *texts, const int64_t *a, const int64_t *b, const float *scores,
                 int64_t count, int64_t longest, float *word_features, int32_t *partners, float *pair_features) {
    Pair *pair = new_pair(g, longest);
    if (!pair) return -1;
    for (int64_t p = 0; p < count; p++) {
        align(g, texts, a[p], b[p], pair);
        describe_pair(g, pair, scores[p], pair_features + p * PAIR_FEATURES);
        for (int s = 0; s < 2; s++) {
            const Side *side = pair->sides + s, *other = pair->sides + !s;
            describe_side(g, side, other, word_features);
            word_features += side->size * WORD_FEATURES;
            for (int i = 0; i < side->size; i++) *partners++ = side->partner[i] < 0 ? -1 : other->words[side->partner[i]];
        }
    }
    free(pair);
    return 0;
}

/* ---- The network ---- */

static void layer(const float *in, int64_t rows, int64_t stride, int64_t depth, const void *weights, Fixed fixed,
                  float *out, int64_t columns) {
    fix_rows(in, rows, stride, depth, fixed);
    linear(fixed, rows, depth, weights, out, columns);
    for (int64_t i = 0; i < rows * columns; i += LANES) VEC(out + i) = vec_max(VEC(out + i), splat(0));
}

typedef struct { float *features, *inputs, *states, *contexts, *pooled, *combined, *hidden; Fixed fixed; } Work;

/* The weighted mean and the peak of a side's word states. */
static void read_side(const Network *net, const Side *side, const Side *other, Work w, float *pooled) {
    const int64_t size = net->embedding, hidden = net->hidden, depth = WORD_FEATURES + 3 * size;
    for (int i = 0; i < side->size; i++) {
        const int j = side->partner[i];
        const float *own = net->embeddings + side->words[i] * size;
        const float *partner = net->embeddings + (j < 0 ? net->word_count : other->words[j]) * size;
        float *row = w.inputs + i * depth, *out = row + WORD_FEATURES;
        memcpy(row, w.features + i * WORD_FEATURES, WORD_FEATURES * sizeof *row);
        for (int64_t k = 0; k < size; k++)
            out[k] = own[k], out[size + k] = partner[k], out[2 * size + k] = fabsf(own[k] - partner[k]);
    }
    /* With a row of zeros at each end, rows that overlap make a convolution over three words. */
    layer(w.inputs, side->size, depth, depth, net->compare, w.fixed, w.states + hidden, hidden);
    memset(w.states + (side->size + 1) * hidden, 0, hidden * sizeof(float));
    layer(w.states, side->size, hidden, 3 * hidden, net->context, w.fixed, w.contexts, hidden);
    memset(pooled, 0, 2 * hidden * sizeof *pooled);
    for (int i = 0; i < side->size; i++)
        for (int64_t k = 0; k < hidden; k += LANES) {
            vec state = VEC(w.states + (i + 1) * hidden + k) + VEC(w.contexts + i * hidden + k);
            VEC(pooled + k) += state * w.features[i * WORD_FEATURES];
            VEC(pooled + hidden + k) = vec_max(VEC(pooled + hidden + k), state);
        }
}

/* Each pair's logit; `verdict` holds the last layer's weights and bias. The texts are as for `describe`. */
int64_t judge(const Glossary *g, const Texts *texts, const Network *net, const int64_t *a, const int64_t *b,
              const float *scores, int64_t count, int64_t longest, const float *verdict, float *logits) {
    const int64_t hidden = net->hidden, combined = 4 * hidden + PAIR_FEATURES;
    const int64_t widest = WORD_FEATURES + 3 * net->embedding + combined + net->head, room = (longest + 2) * widest;
    Pair *pair = new_pair(g, longest);
    float *block = calloc(9 * room, sizeof *block);
    int allocated = pair && block;
    for (int64_t p = 0; allocated && p < count; p++) {
        Work w = {block,            block + room,     block + 2 * room, block + 3 * room,
                  block + 4 * room, block + 5 * room, block + 6 * room, {(int16_t *)(block + 7 * room), block + 8 * room}};
        align(g, texts, a[p], b[p], pair);
        for (int s = 0; s < 2; s++) {
            describe_side(g, pair->sides + s, pair->sides + !s, w.features);
            read_side(net, pair->sides + s, pair->sides + !s, w, w.pooled + 2 * s * hidden);
        }
        for (int64_t k = 0; k < 2 * hidden; k++) {
            w.combined[k] = smaller(w.pooled[k], w.pooled[2 * hidden + k]);
            w.combined[2 * hidden + k] = larger(w.pooled[k], w.pooled[2 * hidden + k]);
        }
        describe_pair(g, pair, scores[p], w.combined + 4 * hidden);
        layer(w.combined, 1, combined, combined, net->combine, w.fixed, w.hidden, net->head);
        layer(w.hidden, 1, net->head, net->head, net->decide, w.fixed, w.combined, net->head);
        logits[p] = dot(w.combined, verdict, net->head) + verdict[net->head];
    }
    free(pair), free(block);
    return allocated ? 0 : -1;
}
