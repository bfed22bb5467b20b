/* The forward pass of `GatedBiGru` in network.py. Each text's sums run in one fixed order, so its
   vector is the same to the bit in any batch. */
#include "linear.h"

/* GROUP texts are stepped together, and words are fetched AHEAD texts before they are needed. */
enum { GROUP = 48, AHEAD = 3, SIGNATURE_BITS = 64 };

typedef uint16_t half;

typedef struct {
    int64_t meaning, spelling, input, hidden, gates, head;
    const int8_t *table;
    const float *row_scales, *kind_vectors, *kind_gains; /* gains: pieces, identity, spelling */
    const void *project, *recur[2], *head_in, *head_out, *order;
    const float *scales; /* meaning, spelling, spelling floor, signature */
} Network;

typedef struct {
    int64_t word_count, text_count;
    const uint8_t *kinds;
    const int32_t *pieces;
    const int64_t *piece_offsets;
    const float *spellings;
    const int32_t *tokens;
    const float *weights;
    const int64_t *token_offsets;
    const uint64_t *text_hashes;
    const int64_t *longest_first;
} Batch;

static inline void add_scaled(float *sum, const float *x, float scale, int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) VEC(sum + i) += VEC(x + i) * scale;
}

static inline void rescale(float *x, float scale, int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) VEC(x + i) *= scale;
}

/* 1 / sqrt(|x|^2 + floor^2) */
static inline float inverse_length(const float *x, int64_t size, float floor) {
    vec squares = splat(0);
    for (int64_t i = 0; i < size; i += LANES) squares += VEC(x + i) * VEC(x + i);
    float sum = floor * floor + 1e-12f;
    for (int i = 0; i < LANES; i++) sum += squares[i];
    return 1 / sqrtf(sum);
}

/* Buffers for the texts that are stepped together. A row of `pooled` is meaning, both directions'
   states, roles, then spelling; the first three are the head's input. */
typedef struct {
    float *vectors, *projections; /* one row per distinct word of the batch */
    Fixed fixed;
    float *states, *recurrent, *forward_gates, *pooled, *head, *correction;
    int64_t count, starts[GROUP], lengths[GROUP], gate_starts[GROUP];
    float shares[GROUP]; /* of one token in its text */
} Group;

static int64_t head_input_size(const Network *net) { return net->meaning + 2 * net->hidden + net->gates; }
static int64_t pooled_size(const Network *net) { return head_input_size(net) + net->spelling; }
static int64_t projection_size(const Network *net) { return 6 * net->hidden + 2 * net->gates; }

/* Each distinct word's vector, and from it the GRU's inputs, its gates' biases and its role filler. */
static void embed_words(const Network *net, const Batch *batch, Group *group) {
    const int64_t size = net->input, columns = projection_size(net);
    for (int64_t first = 0; first < batch->word_count; first += GROUP) {
        int64_t count = batch->word_count - first < GROUP ? batch->word_count - first : GROUP;
        for (int64_t word = first; word < first + count; word++) {
            float *restrict x = group->vectors + word * size;
            const float *gains = net->kind_gains + 3 * batch->kinds[word];
            const int64_t *span = batch->piece_offsets + word;
            float gain = gains[0] / sqrtf((float)(span[1] - span[0]));
            memset(x, 0, net->meaning * sizeof *x);
            memcpy(x + net->meaning, net->kind_vectors + batch->kinds[word] * (size - net->meaning),
                   (size - net->meaning) * sizeof *x);
            for (int64_t p = span[0]; p < span[1]; p++) {
                const int8_t *restrict row = net->table + batch->pieces[p] * size;
                float scale = gain * net->row_scales[batch->pieces[p]];
                for (int64_t i = 0; i < size; i++) x[i] += row[i] * scale;
            }
            add_scaled(x, batch->spellings + word * net->spelling, gains[1], net->spelling);
        }
        fix_rows(group->vectors + first * size, count, size, size, group->fixed);
        linear(group->fixed, count, size, net->project, group->projections + first * columns, columns);
    }
}

static inline void prefetch(const float *row, int64_t size) {
    for (int64_t i = 0; i < size; i += 16) __builtin_prefetch(row + i);
}

static inline void gru_step(float *state, const float *input, const float *recurrent, int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) {
        vec reset = vec_sigmoid(VEC(input + i) + VEC(recurrent + i));
        vec update = vec_sigmoid(VEC(input + size + i) + VEC(recurrent + size + i));
        vec fresh = vec_tanh(VEC(input + 2 * size + i) + reset * VEC(recurrent + 2 * size + i));
        VEC(state + i) = fresh + update * (VEC(state + i) - fresh);
    }
}

/* Adds one token to its text's sums, now that both directions have spoken. `gates` is overwritten. */
static inline void pool_token(const Network *net, const Batch *batch, const Group *group, int64_t token,
                              float *gates, const float *backward_gates, float *pooled) {
    int64_t word = batch->tokens[token];
    float weight = batch->weights[token], *roles = pooled + net->meaning + 2 * net->hidden;
    const float *bias = group->projections + word * projection_size(net) + 6 * net->hidden;
    const float *filler = bias + net->gates;
    for (int64_t i = 0; i < net->gates; i += LANES) {
        VEC(gates + i) = vec_tanh(VEC(gates + i) + VEC(backward_gates + i) + VEC(bias + i));
        VEC(roles + i) += VEC(gates + i) * VEC(filler + i) * weight;
    }
    float spelling_gain = net->kind_gains[3 * batch->kinds[word] + 2];
    add_scaled(pooled, group->vectors + word * net->input, weight * (1 + gates[0]), net->meaning);
    add_scaled(roles + net->gates, batch->spellings + word * net->spelling,
               weight * (1 + gates[1]) * spelling_gain, net->spelling);
}

static inline int64_t token_at(const Group *group, int64_t text, int64_t step, int backward) {
    return group->starts[text] + (backward ? group->lengths[text] - 1 - step : step);
}

/* One product a step gives both the next step's recurrent term and this token's share of the gates.
   A lone text may go on from a `state`, which is then updated. */
static void run_direction(const Network *net, const Batch *batch, Group *group, int backward, float *state) {
    const int64_t size = net->hidden, columns = 3 * size + net->gates, stride = projection_size(net);
    const float *inputs = group->projections + backward * 3 * size;
    int64_t active = group->count;
    memset(group->states, 0, active * size * sizeof(float));
    if (state) memcpy(group->states, state, size * sizeof *state);
    fix_row(group->states, size, 1, group->fixed, 0);
    linear(group->fixed, 1, size, net->recur[backward], group->recurrent, columns);
    for (int64_t step = 0;; step++) {
        while (active && group->lengths[active - 1] <= step) active--;
        if (!active) break;
        for (int64_t i = 0; i < active; i++) {
            const float *input = inputs + batch->tokens[token_at(group, i, step, backward)] * stride;
            if (i + AHEAD < active)
                prefetch(inputs + batch->tokens[token_at(group, i + AHEAD, step, backward)] * stride, 3 * size);
            /* Before the first step all states are zero, and share the one row computed above. */
            gru_step(group->states + i * size, input, group->recurrent + (step ? i * columns : 0), size);
            fix_row(group->states + i * size, size, 1, group->fixed, i);
        }
        linear(group->fixed, active, size, net->recur[backward], group->recurrent, columns);
        for (int64_t i = 0; i < active; i++) {
            int64_t token = token_at(group, i, step, backward), position = token - group->starts[i];
            if (backward && i + AHEAD < active) {
                int64_t word = batch->tokens[token_at(group, i + AHEAD, step, backward)];
                prefetch(group->projections + word * stride + 6 * size, 2 * net->gates);
                prefetch(group->vectors + word * net->input, net->meaning);
                prefetch(batch->spellings + word * net->spelling, net->spelling);
            }
            float *pooled = group->pooled + i * pooled_size(net);
            float *gates = group->forward_gates + (group->gate_starts[i] + position) * net->gates;
            const float *own_gates = group->recurrent + i * columns + 3 * size;
            add_scaled(pooled + net->meaning + backward * size, group->states + i * size, group->shares[i], size);
            if (backward) pool_token(net, batch, group, token, gates, own_gates, pooled);
            else memcpy(gates, own_gates, net->gates * sizeof *gates);
        }
    }
    if (state) memcpy(state, group->states, size * sizeof *state);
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
    for (int i = 0; i < SIGNATURE_BITS; i++) spelling[i] += (float)(int)(text_hash >> i & 1) * net->scales[3];
    for (int64_t i = 0; i < net->meaning; i++) out[i] = to_half(pooled[i]);
    for (int64_t i = 0; i < net->spelling; i++) out[net->meaning + i] = to_half(spelling[i]);
}

/* Takes the next texts, which are of about one length, and returns how many tokens they hold. */
static int64_t fill_group(const Batch *batch, int64_t first, Group *group) {
    int64_t tokens = 0;
    group->count = batch->text_count - first < GROUP ? batch->text_count - first : GROUP;
    for (int64_t i = 0; i < group->count; i++) {
        const int64_t *span = batch->token_offsets + batch->longest_first[first + i];
        group->starts[i] = span[0], group->lengths[i] = span[1] - span[0], group->gate_starts[i] = tokens;
        group->shares[i] = 1.0f / group->lengths[i], tokens += group->lengths[i];
    }
    return tokens;
}

/* Points the group's buffers into `scratch`, if there is one, and returns how many floats they take. */
static int64_t lay_out(const Network *net, const Batch *batch, float *scratch, Group *group) {
    float *fixed_values;
    struct { float **buffer; int64_t size; } parts[] = {
        {&group->vectors, batch->word_count * net->input},
        {&group->projections, batch->word_count * projection_size(net)},
        {&group->states, GROUP * net->hidden},
        {&group->recurrent, GROUP * (3 * net->hidden + net->gates)},
        {&group->forward_gates, fill_group(batch, 0, group) * net->gates}, /* the first group is the largest */
        {&group->pooled, GROUP * pooled_size(net)},
        {&group->head, GROUP * net->head},
        {&group->correction, GROUP * net->meaning},
        {&group->fixed.steps, GROUP},
        {&fixed_values, GROUP * (net->input + net->head + head_input_size(net))}, /* room for any layer's input */
    };
    int64_t total = 0;
    for (unsigned i = 0; i < sizeof parts / sizeof *parts; total += parts[i++].size)
        *parts[i].buffer = scratch ? scratch + total : NULL;
    group->fixed.values = (int16_t *)fixed_values;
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
    embed_words(net, batch, &group);
    for (int64_t first = 0; first < batch->text_count; first += GROUP) {
        fill_group(batch, first, &group);
        memset(group.pooled, 0, group.count * pooled_size(net) * sizeof(float));
        run_direction(net, batch, &group, 0, NULL);
        run_direction(net, batch, &group, 1, NULL);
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
    embed_words(net, window, &group);
    group.shares[0] = 1.0f / length;
    memcpy(group.pooled, sums, bytes);
    run_direction(net, window, &group, 0, forward);
    if (backward) {
        memcpy(group.pooled, sums, bytes);
        run_direction(net, window, &group, 1, backward);
    }
    memcpy(sums, group.pooled, bytes);
    if (out) run_head(net, &group), write_vector(net, group.pooled, window->text_hashes[0], out);
    return 0;
}
