/* The forward pass of `GatedBiGru` in network.py. Each text's sums run in one fixed order, so its
   vector is the same to the bit in any batch. */
#pragma once
#include <stdlib.h>

#include "narrow.h"

/* GROUP texts are stepped together: so few that their sums stay in the cache. */
enum { GROUP = 12, SIGNATURE_BITS = 64 };

typedef uint16_t half;

typedef struct {
    int64_t meaning, spelling, input, hidden, gates, head;
    const int8_t *table;
    const float *row_scales, *kind_vectors, *kind_gains; /* gains: pieces, identity, spelling */
    const void *project, *recur[2], *head_in, *head_out, *order;
    const float *scales; /* meaning, spelling, spelling floor, signature */
} Network;

typedef struct {
    int64_t count;
    const uint8_t *kinds;
    const int32_t *pieces;
    const int64_t *piece_offsets;
    const float *spellings;
} Words;

typedef struct {
    int64_t text_count;
    float **words; /* their rows from `embed` */
    const int32_t *tokens;
    const float *weights;
    const int64_t *token_offsets;
    const uint64_t *text_hashes;
    const int64_t *longest_first;
} Batch;

static inline void add_scaled(float *sum, const float *x, float scale, int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) VEC(sum + i) = multiply_add(VEC(x + i), splat(scale), VEC(sum + i));
}

static inline void rescale(float *x, float scale, int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) VEC(x + i) *= scale;
}

/* 1 / sqrt(|x|^2 + floor^2) */
static inline float inverse_length(const float *x, int64_t size, float floor) {
    return 1 / sqrtf(add_squares(fused(floor, floor, 1e-12f), x, size));
}

/* Buffers for the texts that are stepped together. A row of `pooled` is meaning, both directions'
   states, roles, then spelling; the first three are the head's input. */
typedef struct {
    Fixed fixed;
    Narrow recur[2];
    float *states, *recurrent, *forward_gates, *pooled, *head, *correction;
    int64_t count, starts[GROUP], lengths[GROUP], gate_starts[GROUP];
    float shares[GROUP]; /* of one token in its text */
    /* The forward state and gates at each token of the last group's first text. Texts that open alike go on from it. */
    float *trace;
    int64_t traced_start, traced_length, first_step;
} Group;

static int64_t head_input_size(const Network *net) { return net->meaning + 2 * net->hidden + net->gates; }
static int64_t pooled_size(const Network *net) { return head_input_size(net) + net->spelling; }
static int64_t projection_size(const Network *net) { return 6 * net->hidden + 2 * net->gates; }

/* A word's row is its projections (each direction's inputs, the gates' biases, its role filler), its meaning,
   its spelling, and that spelling's gain on a line of its own. */
static int64_t row_size(const Network *net) { return projection_size(net) + net->meaning + net->spelling + 16; }

static void word_vector(const Network *net, const Words *words, int64_t word, float *restrict x) {
    const int64_t size = net->input, *span = words->piece_offsets + word;
    const float *gains = net->kind_gains + 3 * words->kinds[word];
    float gain = gains[0] / sqrtf((float)(span[1] - span[0]));
    memset(x, 0, net->meaning * sizeof *x);
    memcpy(x + net->meaning, net->kind_vectors + words->kinds[word] * (size - net->meaning),
           (size - net->meaning) * sizeof *x);
    for (int64_t p = span[0]; p < span[1]; p++) {
        const int8_t *restrict row = net->table + words->pieces[p] * size;
        vec scale = splat(gain * net->row_scales[words->pieces[p]]);
        for (int64_t i = 0; i < size; i += LANES) VEC(x + i) = multiply_add(load_bytes(row + i), scale, VEC(x + i));
    }
    add_scaled(x, words->spellings + word * net->spelling, gains[1], net->spelling);
}

static inline float *copy(float *to, const float *from, int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) VEC(to + i) = VEC(from + i);
    return to + size;
}

int64_t word_row_size(const Network *net) { return row_size(net); }

/* Writes each word's row. Only final values are written, so two threads may fill the same row. */
int64_t embed(const Network *net, const Words *words, float **rows) {
    const int64_t size = net->input, columns = projection_size(net);
    float *vectors = aligned_alloc(64, TILE_ROWS * (2 * size + columns) * sizeof(float)), steps[TILE_ROWS];
    if (!vectors) return -1;
    float *projections = vectors + TILE_ROWS * size;
    Fixed fixed = {(fixed_point *)(projections + TILE_ROWS * columns), steps};
    for (int64_t first = 0; first < words->count; first += TILE_ROWS) {
        int64_t count = MIN(words->count - first, TILE_ROWS), next_end = MIN(first + 2 * TILE_ROWS, words->count);
        for (int64_t i = 0; i < count; i++) word_vector(net, words, first + i, vectors + i * size);
        for (int64_t p = words->piece_offsets[first + count]; p < words->piece_offsets[next_end]; p++) {
            __builtin_prefetch(net->row_scales + words->pieces[p], 0, 2);
            for (int64_t i = 0; i < size; i += 64) __builtin_prefetch(net->table + words->pieces[p] * size + i, 0, 2);
        }
        Ahead targets = {.to = row_size(net)};
        for (int64_t r = 0; r < TILE_ROWS; r++) targets.rows[r] = rows[first + r % count];
        fix_rows(vectors, count, size, size, fixed);
        linear_fetching(fixed, count, size, net->project, projections, columns, 0, &targets);
        for (int64_t i = 0, word = first; i < count; i++, word++) {
            float *at = copy(rows[word], projections + i * columns, columns);
            at = copy(at, vectors + i * size, net->meaning);
            at = copy(at, words->spellings + word * net->spelling, net->spelling);
            *at = net->kind_gains[3 * words->kinds[word] + 2];
        }
    }
    return free(vectors), 0;
}

/* A step of the GRU comes in two halves, since a processor cannot overlap chains as long as the whole. */
static inline void open_gates(float *gates, const float *input, const float *recurrent, int64_t size) {
    for (int64_t i = 0; i < 2 * size; i += LANES) VEC(gates + i) = vec_sigmoid(VEC(input + i) + VEC(recurrent + i));
}

/* `gates` holds the reset gate and then the update gate. The new state is added to `sum`, times `share`. */
static inline void update_state(float *state, const float *gates, const float *input, const float *recurrent,
                                float *sum, float share, int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) {
        vec fresh = vec_tanh(multiply_add(VEC(gates + i), VEC(recurrent + i), VEC(input + i)));
        vec next = multiply_add(VEC(gates + size + i), VEC(state + i) - fresh, fresh);
        VEC(state + i) = next, VEC(sum + i) = multiply_add(next, splat(share), VEC(sum + i));
    }
}

/* Adds one token to its text's sums, now that both directions have spoken. `gates` is overwritten. */
static inline void pool_token(const Network *net, const float *word, float weight, float *gates,
                              const float *backward_gates, float *pooled) {
    const float *bias = word + 6 * net->hidden, *filler = bias + net->gates;
    const float *meaning = filler + net->gates, *spelling = meaning + net->meaning;
    float *roles = pooled + net->meaning + 2 * net->hidden;
    for (int64_t i = 0; i < net->gates; i += LANES) {
        VEC(gates + i) = vec_tanh(VEC(gates + i) + VEC(backward_gates + i) + VEC(bias + i));
        VEC(roles + i) = multiply_add(VEC(gates + i) * VEC(filler + i), splat(weight), VEC(roles + i));
    }
    add_scaled(pooled, meaning, weight * (1 + gates[0]), net->meaning);
    add_scaled(roles + net->gates, spelling, weight * (1 + gates[1]) * spelling[net->spelling], net->spelling);
}

static inline int64_t token_at(const Group *group, int64_t text, int64_t step, int backward) {
    return group->starts[text] + (backward ? group->lengths[text] - 1 - step : step);
}

/* The words that `step_texts` reads in its next call, or else any. */
static inline Ahead next_words(const Network *net, const Batch *batch, const Group *group, int64_t first,
                               int64_t step, int backward) {
    Ahead ahead = {.from = backward * 3 * net->hidden, .to = backward ? row_size(net) : 3 * net->hidden};
    first += TILE_ROWS;
    if (first >= group->count || group->lengths[first] <= step) first = 0, step++;
    for (int64_t r = 0, i = first; r < TILE_ROWS; r++, i++) {
        int goes_on = i < group->count && step < group->lengths[i];
        ahead.rows[r] = batch->words[goes_on ? batch->tokens[token_at(group, i, step, backward)] : 0];
    }
    return ahead;
}

/* One product gives both the next step's recurrent term and this token's share of the gates. */
static inline void step_texts(const Network *restrict net, const Batch *restrict batch, const Group *restrict group,
                              int64_t first, int64_t count, int64_t step, int backward) {
    const int64_t size = net->hidden, columns = 3 * size + net->gates;
    /* Before the first step all states are equal, and share one row past the group's. */
    const float *words[TILE_ROWS], *before = group->recurrent + (step > group->first_step ? first : GROUP) * columns;
    float *states = group->states + first * size, *recurrent = group->recurrent + first * columns;
    float *pooled = group->pooled + first * pooled_size(net);
    const int64_t stride = step > group->first_step ? columns : 0, inputs = backward * 3 * size;
    for (int64_t r = 0; r < count; r++) {
        words[r] = batch->words[batch->tokens[token_at(group, first + r, step, backward)]];
        open_gates(recurrent + r * columns, words[r] + inputs, before + r * stride, size);
    }
    for (int64_t r = 0; r < count; r++)
        update_state(states + r * size, recurrent + r * columns, words[r] + inputs + 2 * size,
                     before + r * stride + 2 * size, pooled + r * pooled_size(net) + net->meaning + backward * size,
                     group->shares[first + r], size);
    for (int64_t r = 0; r < count; r++) fix_row(states + r * size, size, 1, group->fixed, r);
    Ahead ahead = next_words(net, batch, group, first, step, backward);
    int is_last = step == group->lengths[first] - 1; /* for the tile's longest text: only the gates matter then */
    narrow_linear(group->recur + backward, group->fixed, count, is_last ? 3 * size : 0, recurrent, &ahead);
    if (!backward && !first) copy(copy(group->trace + step * (size + net->gates), states, size), recurrent + 3 * size, net->gates);
    for (int64_t r = 0, i = first; r < count; r++, i++) {
        int64_t token = token_at(group, i, step, backward), position = token - group->starts[i];
        float *gates = group->forward_gates + (group->gate_starts[i] + position) * net->gates;
        const float *own_gates = recurrent + r * columns + 3 * size;
        if (backward) pool_token(net, words[r], batch->weights[token], gates, own_gates, pooled + r * pooled_size(net));
        else copy(gates, own_gates, net->gates);
    }
}

/* The texts go on from `first_step` and the `state` before it, if there is one. */
static inline void step_all(const Network *net, const Batch *batch, Group *group, int backward, int64_t first_step,
                            const float *state) {
    const int64_t size = net->hidden, columns = 3 * size + net->gates;
    memset(group->states, 0, group->count * size * sizeof(float));
    for (int64_t i = 0; state && i < group->count; i++) copy(group->states + i * size, state, size);
    group->first_step = first_step;
    fix_row(group->states, size, 1, group->fixed, 0);
    linear(group->fixed, 1, size, net->recur[backward], group->recurrent + GROUP * columns, columns);
    for (int64_t step = first_step, active = group->count; active; step++) {
        while (active && group->lengths[active - 1] <= step) active--;
        for (int64_t i = 0; i < active; i += TILE_ROWS)
            step_texts(net, batch, group, i, MIN(active - i, TILE_ROWS), step, backward);
    }
}

/* Knowing the shipped models' sizes, the compiler unrolls the loops of a step, which saves a twelfth of its time. */
static __attribute__((flatten, noinline)) void run_direction(const Network *net, const Batch *batch, Group *group,
                                                             int backward, int64_t first_step, const float *state) {
    const Network shipped = {.meaning = 192, .spelling = 128, .hidden = 64, .gates = 64,
                             .recur = {net->recur[0], net->recur[1]}};
    if (net->meaning != shipped.meaning || net->spelling != shipped.spelling || net->hidden != shipped.hidden ||
        net->gates != shipped.gates)
        step_all(net, batch, group, backward, first_step, state);
    else if (backward) step_all(&shipped, batch, group, 1, first_step, state);
    else step_all(&shipped, batch, group, 0, first_step, state);
}

/* Takes from the trace the tokens with which all the group's texts open, such as a prompt's, and steps the others. */
static void run_forward(const Network *net, const Batch *batch, Group *group) {
    const int64_t size = net->hidden, width = size + net->gates;
    const int32_t *traced = batch->tokens + group->traced_start;
    int64_t shared = MIN(group->traced_length, group->lengths[group->count - 1]);
    for (int64_t i = 0; i < group->count; i++)
        for (int64_t step = 0; step < shared; step++)
            if (batch->tokens[group->starts[i] + step] != traced[step]) shared = step;
    for (int64_t i = 0; i < group->count; i++)
        for (int64_t step = 0; step < shared; step++) {
            add_scaled(group->pooled + i * pooled_size(net) + net->meaning, group->trace + step * width, group->shares[i], size);
            copy(group->forward_gates + (group->gate_starts[i] + step) * net->gates, group->trace + step * width + size, net->gates);
        }
    run_direction(net, batch, group, 0, shared, shared ? group->trace + (shared - 1) * width : NULL);
    group->traced_start = group->starts[0], group->traced_length = group->lengths[0];
}

/* Adds a linear function of `inputs` to each text's meaning, and scales the sum to `length`. */
static void correct_meanings(const Network *net, Group *group, const float *inputs, int64_t stride, int64_t depth,
                             const void *layer, float length) {
    fix_rows(inputs, group->count, stride, depth, group->fixed);
    linear(group->fixed, group->count, depth, layer, group->correction, net->meaning);
    for (int64_t i = 0; i < group->count; i++) {
        float *row = group->pooled + i * pooled_size(net);
        add_scaled(row, group->correction + i * net->meaning, 1, net->meaning);
        rescale(row, inverse_length(row, net->meaning, 0) * length, net->meaning);
    }
}

/* Turns each row of `pooled` into the meaning block of its text's vector, in place. */
static void run_head(const Network *net, Group *group) {
    const int64_t size = net->meaning, stride = pooled_size(net), count = group->count;
    const int64_t roles_at = size + 2 * net->hidden;
    for (int64_t i = 0; i < count; i++) {
        float *row = group->pooled + i * stride, scale = inverse_length(row, size, 0);
        rescale(row, scale, size);
        rescale(row + roles_at, scale, net->gates);
    }
    fix_rows(group->pooled, count, stride, head_input_size(net), group->fixed);
    linear(group->fixed, count, head_input_size(net), net->head_in, group->head, net->head);
    for (int64_t i = 0; i < count * net->head; i += LANES)
        VEC(group->head + i) = vec_max(VEC(group->head + i), splat(0));
    correct_meanings(net, group, group->head, net->head, net->head, net->head_out, 1);
    correct_meanings(net, group, group->pooled + roles_at, stride, net->gates, net->order, net->scales[0]);
}

static void write_vector(const Network *net, float *pooled, uint64_t text_hash, half *out) {
    float *spelling = pooled + head_input_size(net);
    rescale(spelling, inverse_length(spelling, net->spelling, net->scales[2]) * net->scales[1], net->spelling);
    for (int start = 0; start < SIGNATURE_BITS; start += 32)
        for (uint32_t i = 0, bits = (uint32_t)(text_hash >> start); i < 32; i++)
            spelling[start + i] += (float)(int32_t)(bits >> i & 1) * net->scales[3];
    for (int64_t i = 0; i < net->meaning; i += LANES) store_halves(out + i, VEC(pooled + i));
    for (int64_t i = 0; i < net->spelling; i += LANES) store_halves(out + net->meaning + i, VEC(spelling + i));
}

/* Takes the next texts, which are of about one length, and returns how many tokens they hold. */
static int64_t fill_group(const Batch *batch, int64_t first, Group *group) {
    int64_t tokens = 0;
    group->count = MIN(batch->text_count - first, GROUP);
    for (int64_t i = 0; i < group->count; i++) {
        const int64_t *span = batch->token_offsets + batch->longest_first[first + i];
        group->starts[i] = span[0], group->lengths[i] = span[1] - span[0], group->gate_starts[i] = tokens;
        group->shares[i] = 1.0f / group->lengths[i], tokens += group->lengths[i];
    }
    return tokens;
}

/* Points the group's buffers into `scratch`, if there is one, and returns how many floats they take. */
static int64_t lay_out(const Network *net, const Batch *batch, float *scratch, Group *group) {
    const int64_t columns = 3 * net->hidden + net->gates, tokens = fill_group(batch, 0, group); /* the largest */
    float *fixed_values, *starts[2];
    struct { float **buffer; int64_t size; } parts[] = {
        {&group->states, GROUP * net->hidden},
        {&group->recurrent, (GROUP + 1) * columns},
        {starts, 2 * columns},
        {starts + 1, 2 * columns},
        {&group->forward_gates, tokens * net->gates},
        {&group->trace, (tokens ? group->lengths[0] : 0) * (net->hidden + net->gates)},
        {&group->pooled, GROUP * pooled_size(net)},
        {&group->head, GROUP * net->head},
        {&group->correction, GROUP * net->meaning},
        {&group->fixed.steps, GROUP},
        {&fixed_values, GROUP * (net->head + head_input_size(net))}, /* room for any layer's input */
    };
    int64_t total = 0;
    for (unsigned i = 0; i < sizeof parts / sizeof *parts; total += parts[i++].size)
        *parts[i].buffer = scratch ? scratch + total : NULL;
    group->fixed.values = (fixed_point *)fixed_values, group->traced_start = group->traced_length = 0;
    for (int i = 0; i < 2 && scratch; i++) {
        group->recur[i] = (Narrow){net->recur[i], net->hidden, columns, 0, (int16_t *)starts[i]};
        fit_narrow(group->recur + i);
    }
    return total;
}

int64_t scratch_size(const Network *net, const Batch *batch) {
    Group group;
    return lay_out(net, batch, NULL, &group);
}

/* Writes float16 vectors; a text without tokens gets zeros. */
int64_t encode(const Network *net, const Batch *batch, void *scratch, half *out) {
    const int64_t dimensions = net->meaning + net->spelling;
    Group group;
    lay_out(net, batch, scratch, &group);
    for (int64_t first = 0; first < batch->text_count; first += GROUP) {
        fill_group(batch, first, &group);
        memset(group.pooled, 0, group.count * pooled_size(net) * sizeof(float));
        run_forward(net, batch, &group);
        run_direction(net, batch, &group, 1, 0, NULL);
        run_head(net, &group);
        for (int64_t i = 0; i < group.count; i++) {
            int64_t text = batch->longest_first[first + i];
            if (group.lengths[i])
                write_vector(net, group.pooled + i * pooled_size(net), batch->text_hashes[text], out + text * dimensions);
            else memset(out + text * dimensions, 0, dimensions * sizeof *out);
        }
    }
    return 0;
}

/* Adds a window of a text of `length` tokens to `sums`, a row of `pooled`. The windows go first to last
   without `backward`, then last to first with it, each from the `forward` state that it first had.
   `out` is written after the very last. */
int64_t encode_window(const Network *net, const Batch *window, void *scratch, int64_t length, float *forward,
                      float *backward, float *sums, half *out) {
    const size_t bytes = pooled_size(net) * sizeof *sums;
    Group group;
    lay_out(net, window, scratch, &group);
    group.shares[0] = 1.0f / length;
    memcpy(group.pooled, sums, bytes);
    run_direction(net, window, &group, 0, 0, forward), copy(forward, group.states, net->hidden);
    if (backward) {
        memcpy(group.pooled, sums, bytes);
        run_direction(net, window, &group, 1, 0, backward), copy(backward, group.states, net->hidden);
    }
    memcpy(sums, group.pooled, bytes);
    if (out) run_head(net, &group), write_vector(net, group.pooled, window->text_hashes[0], out);
    return 0;
}
