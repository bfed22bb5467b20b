/* Cuts from two normalised texts the clauses that both hold, and all but some context of a shared start or end. */
#include <stdlib.h>

#include "hash.h"

/* Within a clause nothing marks where a template ends, so a shared start or end of LONG_RUN words is taken for one. */
enum { LONG_RUN = 9, CONTEXT_WORDS = 2 };
enum { LINE_END = 1 }; /* as in meaning_frames.py */

typedef struct { uint64_t hash; int64_t start, end; int shared; } Clause;
typedef struct { uint8_t *start, *end; } Part;

static inline int is_one_of(uint8_t c, const char *marks) { return c && strchr(marks, c); }
static inline int is_blank(uint8_t c) { return c == ' ' || c == LINE_END; }
static inline int is_letter(uint8_t c) { return c >= 'a' && c <= 'z'; }

/* The bytes of the double quotation mark at `at`, straight or curly, or 0. */
static inline int quote_size(const uint8_t *text, int64_t at, int64_t size) {
    if (at < size && text[at] == '"') return 1;
    return size - at >= 3 && text[at] == 0xe2 && text[at + 1] == 0x80 && (text[at + 2] & 0xfe) == 0x9c ? 3 : 0;
}

/* A clause ends with its line, with a full stop or the like before a space, at a tag, or at the mark that closes a
   quotation which began a clause. `depth` counts the quotations open since then. */
static int64_t clause_end(const uint8_t *text, int64_t start, int64_t size, int *depth) {
    for (int64_t at = start, word = start; at < size; at++) {
        uint8_t c = text[at];
        if (c == LINE_END || (c == '<' && at > start && at + 1 < size && text[at + 1] == '/')) return at;
        if (c == '>' && at > start && is_letter(text[at - 1])) return at + 1;
        if (c == ' ') word = at + 1;
        if (*depth && quote_size(text, at, size)) {
            if (at > word && *depth == 1) return at;
            *depth += at == word ? 1 : -1;
        }
        if (c != '.' && c != '?' && c != '!' && c != ':') continue;
        int64_t after = at + 1 + (*depth ? 0 : quote_size(text, at + 1, size));
        /* Titles and initials, such as "dr." and "j.", end nothing. */
        int is_title = at - word == 2 && is_one_of(text[word], "djmsv") && is_one_of(text[word + 1], "rst");
        int is_short = c == '.' && (is_title || (at - word == 1 && is_letter(text[word])));
        if (after < size && text[after] == ' ' && !is_short) return after;
    }
    return size;
}

static int64_t cut_clauses(const uint8_t *text, int64_t size, Clause *clauses) {
    int64_t count = 0;
    int depth = 0;
    for (int64_t start = 0, end; start < size; start = end) {
        int quote = quote_size(text, start, size), closes = depth && !is_blank(text[start - 1]);
        if (quote && (closes || !depth)) {
            depth = !depth, end = start + quote;
        } else if (is_blank(text[start])) {
            end = start + 1;
        } else {
            int64_t last = end = clause_end(text, start, size, &depth);
            while (is_blank(text[last - 1])) last--;
            clauses[count++] = (Clause){hash_bytes(text + start, last - start, 0), start, last, 0};
        }
    }
    return count;
}

static int by_start(const void *a, const void *b) {
    int64_t x = ((const Clause *)a)->start, y = ((const Clause *)b)->start;
    return (x > y) - (x < y);
}

static int by_hash(const void *a, const void *b) {
    uint64_t x = ((const Clause *)a)->hash, y = ((const Clause *)b)->hash;
    return x == y ? by_start(a, b) : x > y ? 1 : -1;
}

static void mark_shared(Clause *a, int64_t a_count, Clause *b, int64_t b_count) {
    qsort(a, a_count, sizeof *a, by_hash), qsort(b, b_count, sizeof *b, by_hash);
    for (int64_t i = 0, j = 0; i < a_count && j < b_count;) {
        if (a[i].hash == b[j].hash) a[i++].shared = b[j++].shared = 1;
        else if (a[i].hash < b[j].hash) i++;
        else j++;
    }
    qsort(a, a_count, sizeof *a, by_start), qsort(b, b_count, sizeof *b, by_start);
}

static Part join_own(const uint8_t *text, const Clause *clauses, int64_t count, uint8_t *out) {
    Part part = {out, out};
    for (int64_t i = 0; i < count; i++) {
        if (clauses[i].shared) continue;
        if (part.end > out && (clauses[i - 1].shared || clauses[i - 1].end < clauses[i].start)) *part.end++ = ' ';
        memcpy(part.end, text + clauses[i].start, clauses[i].end - clauses[i].start);
        part.end += clauses[i].end - clauses[i].start;
    }
    return part;
}

/* How many of the `size` shared bytes from `at` on, which lead away from the difference, stay as its context. */
static int64_t context_size(const uint8_t *at, int64_t size, int step) {
    int64_t spaces = 0, context = size;
    for (int64_t i = 0; i < size && spaces < LONG_RUN; i++)
        if (at[i * step] == ' ' && ++spaces == CONTEXT_WORDS + 1) context = i;
    return spaces == LONG_RUN ? context : size;
}

static void trim_ends(Part *a, Part *b) {
    int64_t most = a->end - a->start < b->end - b->start ? a->end - a->start : b->end - b->start, head = 0, tail = 0;
    while (head < most && a->start[head] == b->start[head]) head++;
    while (head + tail < most && a->end[-1 - tail] == b->end[-1 - tail]) tail++;
    int64_t from = head ? head - context_size(a->start + head - 1, head, -1) : 0;
    int64_t to = tail - context_size(a->end - tail, tail, 1);
    a->start += from, b->start += from, a->end -= to, b->end -= to;
}

/* Writes the two parts of each pair that loses something, and returns how many pairs do. `out` has room for both
   texts of every pair and `longest` is the size of the longest text. */
int64_t cut_frames(const uint8_t *data, const int64_t *offsets, const int64_t *a, const int64_t *b, int64_t count,
                   int64_t longest, int64_t *cut, uint8_t *out, int64_t *out_offsets) {
    Clause *clauses = malloc(2 * (longest + 1) * sizeof *clauses);
    uint8_t *joined = malloc(2 * longest + 1);
    int64_t found = clauses && joined ? 0 : -1, used = out_offsets[0] = 0;
    for (int64_t p = 0; found >= 0 && p < count; p++) {
        const uint8_t *texts[] = {data + offsets[a[p]], data + offsets[b[p]]};
        const int64_t sizes[] = {offsets[a[p] + 1] - offsets[a[p]], offsets[b[p] + 1] - offsets[b[p]]};
        Clause *lists[] = {clauses, clauses + longest + 1};
        int64_t counts[] = {cut_clauses(texts[0], sizes[0], lists[0]), cut_clauses(texts[1], sizes[1], lists[1])};
        mark_shared(lists[0], counts[0], lists[1], counts[1]);
        Part parts[2];
        for (int s = 0; s < 2; s++) parts[s] = join_own(texts[s], lists[s], counts[s], joined + s * longest);
        trim_ends(parts, parts + 1);
        if (parts[0].end - parts[0].start == sizes[0] && parts[1].end - parts[1].start == sizes[1]) continue;
        for (int s = 0; s < 2; s++) {
            memcpy(out + used, parts[s].start, parts[s].end - parts[s].start);
            out_offsets[2 * found + s + 1] = used += parts[s].end - parts[s].start;
        }
        cut[found++] = p;
    }
    free(clauses), free(joined);
    return found;
}
