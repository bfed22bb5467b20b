/* Estimates distances from one bit a dimension, by table look-ups in registers. Behind signs.py.
 * All builds give the same candidates. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK 256 /* rows, stored byte by byte */
#define FAR 255   /* where a sum stops growing */

#ifdef __AVX512F__
#include <immintrin.h>
typedef __m512i bytes;
static inline bytes table_at(const uint8_t *t) { return _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)t)); }
static inline bytes add_entry(bytes sum, bytes table, bytes at) { return _mm512_adds_epu8(sum, _mm512_shuffle_epi8(table, at)); }
static inline uint64_t at_most(bytes sums, int limit) { return _mm512_cmple_epu8_mask(sums, _mm512_set1_epi8(limit)); }
#elif defined(__AVX2__)
#include <immintrin.h>
typedef __m256i bytes;
static inline bytes table_at(const uint8_t *t) { return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)t)); }
static inline bytes add_entry(bytes sum, bytes table, bytes at) { return _mm256_adds_epu8(sum, _mm256_shuffle_epi8(table, at)); }
static inline uint64_t at_most(bytes sums, int limit) {
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(sums, _mm256_min_epu8(sums, _mm256_set1_epi8(limit))));
}
#elif defined(USE_NEON)
#include <arm_neon.h>
typedef uint8x16_t bytes;
static inline bytes table_at(const uint8_t *t) { return vld1q_u8(t); }
static inline bytes add_entry(bytes sum, bytes table, bytes at) { return vqaddq_u8(sum, vqtbl1q_u8(table, at)); }
static inline uint64_t at_most(bytes sums, int limit) {
    bytes bits = vcleq_u8(sums, vdupq_n_u8(limit)) & (bytes){1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    return vaddv_u8(vget_low_u8(bits)) | vaddv_u8(vget_high_u8(bits)) << 8;
}
#else
typedef uint8_t bytes;
static inline const uint8_t *table_at(const uint8_t *t) { return t; }
static inline bytes add_entry(bytes sum, const uint8_t *table, bytes at) { return sum + table[at] < FAR ? sum + table[at] : FAR; }
static inline uint64_t at_most(bytes sums, int limit) { return sums <= limit; }
#endif

#define AT_ONCE (sizeof(bytes) < 64 ? 8 : 4) /* registers of sums */

/* `kth` is the k-th least estimate so far, and `nearer` counts the rows under it. */
typedef struct {
    int64_t size, kth, nearer, limit, counts[FAR];
    uint64_t *found; /* a row above its estimate */
} Query;

static void drop_far(Query *q) {
    int64_t size = 0;
    for (int64_t i = 0; i < q->size; i++)
        if ((uint8_t)q->found[i] <= q->limit) q->found[size++] = q->found[i];
    q->size = size;
}

/* A query with too many candidates gets a negative limit. */
static void offer(Query *q, uint64_t row, int estimate, int64_t k, int64_t margin, int64_t room) {
    if (estimate > q->limit) return;
    q->found[q->size++] = row << 8 | estimate;
    q->counts[estimate]++;
    for (q->nearer += estimate < q->kth; q->nearer >= k;) q->nearer -= q->counts[--q->kth];
    if (q->kth + margin < q->limit) q->limit = q->kth + margin;
    if (q->size < room) return;
    drop_far(q);
    if (2 * q->size > room) q->limit = -1;
}

/* Lists for each query the rows whose estimate is within `margin` of its k-th least, which goes to `kths`.
 * A query has `used` tables, and `parts` says for which four bits of a row each is.
 * `found` has `room` for each. A size of -1 says that the estimates cannot tell, and all rows must be read. */
int64_t candidates(const uint8_t *signs, int64_t rows, int64_t width, const uint8_t *tables, const int32_t *parts,
                   int64_t used, int64_t count, int64_t k, int64_t margin, int64_t room, uint64_t *found, int64_t *sizes,
                   int64_t *kths) {
    Query *queries = calloc(count + 1, sizeof(Query));
    uint8_t *nibbles = aligned_alloc(64, 2 * width * BLOCK);
    if (!queries || !nibbles) return free(queries), free(nibbles), -1;
    for (int64_t i = 0; i < count; i++) queries[i].kth = FAR, queries[i].limit = FAR - 1, queries[i].found = found + i * room;
    for (int64_t start = 0; start < rows; start += BLOCK) {
        for (uint8_t *restrict out = nibbles; out < nibbles + 2 * width * BLOCK; out += 2 * BLOCK, signs += BLOCK)
            for (int i = 0; i < BLOCK; i++) out[i] = signs[i] & 15, out[BLOCK + i] = signs[i] >> 4;
        for (Query *q = queries; q < queries + count; q++)
            for (int64_t first = 0; first < BLOCK && q->limit >= 0; first += AT_ONCE * sizeof(bytes)) {
                const uint8_t *table = tables + (q - queries) * used * 16;
                const int32_t *part = parts + (q - queries) * used;
                bytes sums[AT_ONCE] = {0};
#pragma GCC unroll 8
                for (int64_t t = 0; t < used; t++)
#pragma GCC unroll 8
                    for (size_t i = 0; i < AT_ONCE; i++)
                        sums[i] = add_entry(sums[i], table_at(table + 16 * t), ((bytes *)(nibbles + (int64_t)part[t] * BLOCK + first))[i]);
#pragma GCC unroll 8
                for (size_t i = 0; i < AT_ONCE; i++)
                    for (uint64_t near = at_most(sums[i], q->limit); near; near &= near - 1) {
                        uint8_t estimates[sizeof(bytes)];
                        bytes own = sums[i];
                        memcpy(estimates, &own, sizeof own);
                        int64_t slot = __builtin_ctzll(near), row = start + first + i * sizeof(bytes) + slot;
                        if (row < rows) offer(q, row, estimates[slot], k, margin, room);
                    }
            }
    }
    for (int64_t i = 0; i < count; i++) {
        Query *q = queries + i;
        drop_far(q);
        sizes[i] = q->limit == q->kth + margin ? q->size : -1, kths[i] = q->kth;
    }
    return free(queries), free(nibbles), 0;
}
