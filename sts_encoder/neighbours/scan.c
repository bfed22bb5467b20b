/* Compares queries with the rows of their buckets. Behind buckets.py and pairs.py. */
#include "l1.h"

#define FIT_ROWS 16
#define AHEAD 6 /* rows are fetched so many before they are coded */

typedef struct {
    const half *vectors;
    const int64_t *rows;
    const int32_t *places; /* where each row is among the vectors, if those are only some; or NULL */
} Side;

/* Positions in the two sides' `rows`: every query of the span meets every base row of it. */
typedef struct {
    int64_t query_start, query_end, base_start, base_end;
} Span;

typedef struct {
    uint32_t query, base;
    float distance;
} Match;

/* Takes either all matches within `radius`, up to `limit` a query, or the `k` nearest in `heaps`. */
typedef struct {
    float radius;
    int64_t limit, size, capacity, k;
    int32_t *counts;
    Match *matches;
    uint64_t *heaps;
    uint8_t *locks;
    int skip_self, failed;
} Collector;

/* How far a row may lie and still interest this query; negative once the query has had enough. */
static inline float reach_of(const Collector *c, int64_t query) {
    if (!c->heaps) return __atomic_load_n(c->counts + query, __ATOMIC_RELAXED) > c->limit ? -1 : c->radius;
    uint32_t bits = __atomic_load_n(c->heaps + query * c->k, __ATOMIC_RELAXED) >> 32;
    float distance;
    return memcpy(&distance, &bits, 4), distance;
}

/* Puts `entry` in place of the largest of a max-heap. Other threads may read the top meanwhile. */
static inline void replace_top(uint64_t *heap, int64_t size, uint64_t entry) {
    int64_t at = 0;
    for (int64_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && heap[child + 1] > heap[child];
        if (heap[child] <= entry) break;
        __atomic_store_n(heap + at, heap[child], __ATOMIC_RELAXED);
    }
    __atomic_store_n(heap + at, entry, __ATOMIC_RELAXED);
}

static void keep_nearest(Collector *c, Match match) {
    uint32_t bits;
    memcpy(&bits, &match.distance, 4);
    uint64_t entry = (uint64_t)bits << 32 | match.base, *heap = c->heaps + match.query * c->k;
    while (__atomic_test_and_set(c->locks + match.query, __ATOMIC_ACQUIRE)) {}
    if (entry < heap[0]) replace_top(heap, c->k, entry);
    __atomic_clear(c->locks + match.query, __ATOMIC_RELEASE);
}

static void keep_match(Collector *c, Match match) {
    if (c->skip_self && match.query == match.base) return;
    if (__atomic_add_fetch(c->counts + match.query, 1, __ATOMIC_RELAXED) > c->limit) return;
    if (c->size == c->capacity) {
        Match *grown = realloc(c->matches, (2 * c->size + 1024) * sizeof(Match));
        c->failed |= !grown;
        if (!grown) return;
        c->matches = grown, c->capacity = 2 * c->size + 1024;
    }
    c->matches[c->size++] = match;
}

static inline const half *row_at(Side side, int64_t at, int64_t dimensions) {
    return side.vectors + (side.places ? side.places[side.rows[at]] : side.rows[at]) * dimensions;
}

/* Returns whether the row was near enough. */
static inline int rescore(Collector *c, Side queries, int64_t q, Side base, int64_t b, int64_t dimensions) {
    float distance = exact_distance(row_at(queries, q, dimensions), row_at(base, b, dimensions), dimensions);
    if (!(distance <= reach_of(c, queries.rows[q]))) return 0;
    (c->heaps ? keep_nearest : keep_match)(c, (Match){queries.rows[q], base.rows[b], distance});
    return 1;
}

static void fit_to_span(const Collector *c, Grid *grid, Side queries, Side base, Span span) {
    const half *rows[FIT_ROWS];
    float reach = c->radius, typical = 0;
    for (int i = 0; i < FIT_ROWS; i += 2) {
        int64_t q = span.query_start + (span.query_end - span.query_start) * i / FIT_ROWS;
        int64_t b = span.base_end - 1 - (span.base_end - span.base_start) * i / FIT_ROWS;
        rows[i] = row_at(queries, q, grid->dimensions), rows[i + 1] = row_at(base, b, grid->dimensions);
        prefetch_row(rows[i], grid->dimensions), prefetch_row(rows[i + 1], grid->dimensions);
        reach = fmaxf(reach, reach_of(c, queries.rows[q]));
    }
    for (int i = 0; i < FIT_ROWS; i += 2) typical += exact_distance(rows[i], rows[i + 1], grid->dimensions);
    fold_grid(grid, typical / (FIT_ROWS / 2), reach);
    fit_grid(grid, rows, FIT_ROWS);
}

/* The query's reach on the grid, or -1. Another thread may shorten it unseen, which only costs time. */
static inline int32_t steps_of(const Collector *c, const Grid *grid, int64_t query) {
    float reach = reach_of(c, query);
    return reach < 0 ? -1 : to_steps(grid, reach);
}

static void scan_span(Collector *c, Side queries, Side base, Span span, Grid *grid, uint8_t *codes, int32_t *steps,
                      uint8_t *panel) {
    fit_to_span(c, grid, queries, base, span);
    const int64_t d = grid->dimensions, width = grid->width, asking = span.query_end - span.query_start;
    for (int64_t i = 0, q = span.query_start; i < asking; i++, q++) {
        steps[i] = steps_of(c, grid, queries.rows[q]);
        if (queries.places) __builtin_prefetch(queries.places + queries.rows[q], 0, 2);
    }
    for (int64_t i = 0, q = span.query_start; i < asking; i++, q++) {
        if (i + AHEAD < asking) prefetch_row(row_at(queries, q + AHEAD, d), d);
        write_query(grid, row_at(queries, q, d), codes + i * width);
    }
    for (int64_t start = span.base_start; start < span.base_end; start += PANEL) {
        for (int64_t b = start; b < MIN(start + PANEL, span.base_end); b++) {
            if (b + AHEAD < span.base_end) prefetch_row(row_at(base, b + AHEAD, d), d);
            write_slot(grid, row_at(base, b, d), panel, b - start);
        }
        uint32_t slots = slots_between(start, start, span.base_end);
        for (int64_t i = 0; i < asking; i++) {
            if (steps[i] < 0) continue;
            uint64_t sums[PANEL];
            uint32_t near = scan_panel(panel, slots, codes + i * width, width, steps[i], 1, sums);
            for (int64_t q = span.query_start + i; near; near &= near - 1) {
                int slot = __builtin_ctz(near);
                if ((int64_t)sums[slot] > steps[i] + width) continue;
                if (rescore(c, queries, q, base, start + slot, d)) steps[i] = steps_of(c, grid, queries.rows[q]);
            }
        }
    }
}

static void scan(Collector *c, Side queries, Side base, int64_t dimensions, const Span *spans,
                 int64_t count) {
    int64_t most = 1;
    for (const Span *s = spans; s < spans + count; s++)
        if (s->query_end - s->query_start > most) most = s->query_end - s->query_start;
    Grid grid = new_grid(dimensions);
    uint8_t *codes = malloc(most * grid.width), *panel = new_panels(&grid, 0);
    int32_t *steps = malloc(most * sizeof *steps);
    c->failed = !grid.chunks || !codes || !panel || !steps;
    for (const Span *s = spans; s < spans + count && !c->failed; s++) {
        int64_t asking = s->query_end - s->query_start, held = s->base_end - s->base_start;
        if (asking * held > 64 + 5 * asking + 2 * held) { /* or coding costs more than it saves */
            scan_span(c, queries, base, *s, &grid, codes, steps, panel);
            continue;
        }
        for (int64_t b = s->base_start; b < s->base_end; b++) {
            if (b + AHEAD < s->base_end) prefetch_row(row_at(base, b + AHEAD, dimensions), dimensions);
            for (int64_t q = s->query_start; q < s->query_end; q++) rescore(c, queries, q, base, b, dimensions);
        }
    }
    free(grid.chunks), free(codes), free(panel), free(steps);
}

/* Returns the number of matches, which wait at `*handle` for take_matches. */
int64_t within(const Side *queries, const Side *base, int64_t dimensions, const Span *spans, int64_t count,
               double radius, int64_t limit, int32_t *counts, Match **handle) {
    Collector c = {.radius = radius, .limit = limit, .counts = counts, .skip_self = queries->vectors == base->vectors};
    scan(&c, *queries, *base, dimensions, spans, count);
    if (c.failed) return free(c.matches), -1;
    *handle = c.matches;
    return c.size;
}

int64_t take_matches(Match **handle, int64_t size, Match *out) {
    if (size) memcpy(out, *handle, size * sizeof(Match));
    free(*handle);
    return 0;
}

/* Each query has a max-heap of k entries: a distance's bits above a base row. */
int64_t nearest(const Side *queries, const Side *base, int64_t dimensions, const Span *spans, int64_t count,
                int64_t k, uint64_t *heaps, uint8_t *locks) {
    Collector c = {.k = k, .heaps = heaps, .locks = locks};
    scan(&c, *queries, *base, dimensions, spans, count);
    return -c.failed;
}

/* Marks the spans' query rows, or their base rows. Returns how many had no mark. */
int64_t mark_rows(const int64_t *rows, const Span *spans, int64_t count, int64_t of_base, uint8_t *marks) {
    int64_t added = 0;
    for (const Span *s = spans; s < spans + count; s++)
        for (int64_t at = of_base ? s->base_start : s->query_start; at < (of_base ? s->base_end : s->query_end); at++)
            added += !marks[rows[at]], marks[rows[at]] = 1;
    return added;
}

int64_t distances(const half *a, const int64_t *rows_a, const half *b, const int64_t *rows_b,
                  int64_t dimensions, int64_t count, float *out) {
    for (int64_t i = 0; i < count; i++)
        out[i] = exact_distance(a + rows_a[i] * dimensions, b + rows_b[i] * dimensions, dimensions);
    return 0;
}

int64_t gather(const half *vectors, const int64_t *rows, int64_t count, int64_t dimensions, half *out) {
    for (int64_t i = 0; i < count; i++) {
        if (i + AHEAD < count) prefetch_row(vectors + rows[i + AHEAD] * dimensions, dimensions);
        memcpy(out + i * dimensions, vectors + rows[i] * dimensions, dimensions * sizeof(half));
    }
    return 0;
}

/* A stable counting sort of rows by bucket number. `next` starts as each bucket's first position. */
int64_t sort_by_bucket(const int64_t *rows, const int32_t *buckets, int64_t count, int64_t *next,
                       int64_t *out) {
    for (int64_t i = 0; i < count; i++) out[next[buckets[i]]++] = rows[i];
    return 0;
}

int64_t widen_rows(const half *vectors, int64_t count, int64_t dimensions, float *out) {
    half spare[CHUNK];
    floats wide[PARTS];
    for (int64_t from = 0, size = count * dimensions; from < size; from += CHUNK) {
        const half *some = chunk_of(vectors, from, size, spare);
        for (int i = 0; i < PARTS; i++) wide[i] = widen(some + FLOATS * i);
        from + CHUNK <= size ? memcpy(out + from, wide, sizeof wide) : memcpy(out + from, wide, (size - from) * sizeof *out);
    }
    return 0;
}
