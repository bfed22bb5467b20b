/* Picks rows one by one, each time the one that lies farthest from those picked. Behind spread.py.
 *
 * A row's gain only falls, so it is brought up to date only when it stands at the top of the heap. */
#include "l1.h"

typedef struct {
    const half *vectors;
    const int64_t *groups;     /* a row is compared with the picks of its group */
    const int64_t *neighbours; /* and with these of any group: `width` for each row, or -1 */
    const uint64_t *hashes;    /* settle ties */
    const double *penalties;
    double *gains;
    int64_t *seen;         /* how many picks of its group each row has met; -1 once it is picked */
    int64_t *heap;         /* the rows that are left */
    int64_t *picks;        /* group by group */
    const int64_t *starts; /* of each group's picks */
    int64_t *counts;       /* of each group's picks */
    int64_t dimensions, width;
} Spread;

static inline int is_better(const Spread *s, int64_t a, int64_t b) {
    return s->gains[a] != s->gains[b] ? s->gains[a] > s->gains[b] : s->hashes[a] < s->hashes[b];
}

static void sift_down(Spread *s, int64_t size) {
    int64_t row = s->heap[0], at = 0;
    for (int64_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && is_better(s, s->heap[child + 1], s->heap[child]);
        if (!is_better(s, s->heap[child], row)) break;
        s->heap[at] = s->heap[child];
    }
    s->heap[at] = row;
}

static inline int is_lowered_by(Spread *s, int64_t row, int64_t pick) {
    const int64_t d = s->dimensions;
    double gain = exact_distance(s->vectors + row * d, s->vectors + pick * d, d) - s->penalties[row];
    if (gain >= s->gains[row]) return 0;
    return s->gains[row] = gain, 1;
}

static int is_lowered(Spread *s, int64_t row) {
    const int64_t group = s->groups[row], *picks = s->picks + s->starts[group];
    int lowered = 0;
    for (const int64_t *n = s->neighbours + row * s->width, *end = n + s->width; n < end; n++)
        if (*n >= 0 && s->seen[*n] < 0) lowered |= is_lowered_by(s, row, *n);
    while (!lowered && s->seen[row] < s->counts[group]) lowered = is_lowered_by(s, row, picks[s->seen[row]++]);
    return lowered;
}

/* Takes up to `wanted` of the `size` rows in the heap, in at most `steps`. Returns how many it took. */
int64_t pick(Spread *s, int64_t size, int64_t wanted, int64_t steps, int64_t *out) {
    int64_t taken = 0;
    for (; taken < wanted && size && steps; steps--) {
        int64_t row = s->heap[0], group = s->groups[row];
        if (!is_lowered(s, row)) {
            out[taken++] = s->picks[s->starts[group] + s->counts[group]++] = row;
            s->seen[row] = -1;
            s->heap[0] = s->heap[--size];
        }
        sift_down(s, size);
    }
    return taken;
}
