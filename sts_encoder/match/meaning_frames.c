/* Cuts from two normalised texts the clauses that both hold, and all but some context of a shared start or end. */
#include <stdlib.h>

#include "hash.h"
#include "meaning_wrappers.h"

/* Within a clause nothing marks where a template ends, so a shared start or end of LONG_RUN words is taken for one. */
enum { LONG_RUN = 9, CONTEXT_WORDS = 2 };

typedef struct { uint64_t hash; int64_t start, end; int shared; } Clause;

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
    uint8_t *end = out;
    for (int64_t i = 0; i < count; i++) {
        if (clauses[i].shared) continue;
        if (end > out && (clauses[i - 1].shared || clauses[i - 1].end < clauses[i].start)) *end++ = ' ';
        memcpy(end, text + clauses[i].start, clauses[i].end - clauses[i].start);
        end += clauses[i].end - clauses[i].start;
    }
    return (Part){out, end};
}

/* How many of the `size` shared bytes from `at` on, which lead away from the difference, stay as its context. */
static int64_t context_size(const uint8_t *at, int64_t size, int step) {
    int64_t spaces = 0, context = size;
    for (int64_t i = 0; i < size && spaces < LONG_RUN; i++)
        if (at[i * step] == ' ' && ++spaces == CONTEXT_WORDS + 1) context = i;
    return spaces == LONG_RUN ? context : size;
}

static void trim_ends(Part *parts) {
    Part head, tail;
    shared_ends(parts, &head, &tail);
    int64_t from = size_of(head) ? size_of(head) - context_size(head.end - 1, size_of(head), -1) : 0;
    int64_t to = size_of(tail) - context_size(tail.start, size_of(tail), 1);
    for (int s = 0; s < 2; s++) parts[s].start += from, parts[s].end -= to;
}

/* Writes the two parts of each pair that loses something, and returns how many pairs do. `out` has room for both
   texts of every pair and `longest` is the size of the longest text. */
int64_t cut_frames(const uint8_t *data, const int64_t *offsets, const int64_t *a, const int64_t *b, int64_t count,
                   int64_t longest, int64_t *cut, uint8_t *out, int64_t *out_offsets) {
    Clause *clauses = malloc(2 * (longest + 1) * sizeof *clauses);
    uint8_t *joined = malloc(2 * longest + 1);
    int64_t found = clauses && joined ? 0 : -1, used = out_offsets[0] = 0;
    for (int64_t p = 0; found >= 0 && p < count; p++) {
        Part parts[] = {{data + offsets[a[p]], data + offsets[a[p] + 1]}, {data + offsets[b[p]], data + offsets[b[p] + 1]}};
        const int64_t sizes[] = {size_of(parts[0]), size_of(parts[1])};
        cut_wrappers(parts);
        Clause *lists[] = {clauses, clauses + longest + 1};
        int64_t counts[2];
        for (int s = 0; s < 2; s++) counts[s] = cut_clauses(parts[s].start, size_of(parts[s]), lists[s]);
        mark_shared(lists[0], counts[0], lists[1], counts[1]);
        for (int s = 0; s < 2; s++) parts[s] = join_own(parts[s].start, lists[s], counts[s], joined + s * longest);
        trim_ends(parts);
        if (size_of(parts[0]) == sizes[0] && size_of(parts[1]) == sizes[1]) continue;
        for (int s = 0; s < 2; s++) {
            memcpy(out + used, parts[s].start, size_of(parts[s]));
            out_offsets[2 * found + s + 1] = used += size_of(parts[s]);
        }
        cut[found++] = p;
    }
    free(clauses), free(joined);
    return found;
}
