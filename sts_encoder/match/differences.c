/* The words in which two texts differ. */
#include "differences_words.h"

/* Writes four byte offsets for each change: its start and end in `a`, and in `b`. Returns how many changes
 * there are, which is at most one more than the shorter text has bytes. */
int64_t changed_words(const uint8_t *a, int64_t a_size, const uint8_t *b, int64_t b_size, int64_t *changes) {
    Room rooms[3] = {{0}};
    Aligner *aligner = calloc(1, sizeof *aligner);
    int64_t n = read_words((Text){a, a_size}, 0, a_size, rooms);
    int64_t m = read_words((Text){b, b_size}, 0, b_size, rooms + 1), count = -1;
    const int32_t *partner = NULL;
    if (aligner && n >= 0 && m >= 0)
        partner = align_words(aligner, rooms + 2, rooms[0].data, n, rooms[1].data, m);
    if (partner) count = 0;
    for (Gap gap = {{0}}; partner && next_gap(partner, n, m, &gap); count++)
        for (int side = 0; side < 2; side++) {
            const Word *words = rooms[side].data;
            int any = gap.from[side] < gap.to[side];
            *changes++ = any ? words[gap.from[side]].start : 0;
            *changes++ = any ? words[gap.to[side] - 1].end : 0;
        }
    for (int i = 0; i < 3; i++) free(rooms[i].data);
    if (aligner) free(aligner->seen.data);
    free(aligner);
    return count;
}
