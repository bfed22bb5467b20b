/* Cuts what wraps two texts alike: quotation marks, brackets and a template's markers, with all that lies outside them. */
#pragma once
#include <stdint.h>
#include <string.h>

enum { LINE_END = 1 }; /* as in meaning_frames.py */
/* A word or two in quotes are spoken of, not used: to ask what "glad" means is not to ask what "happy" means. */
enum { LEAST_WRAPPED_WORDS = 3 };
enum { QUOTE_KINDS = 5, MARK_KINDS = 8, DEEPEST = 8, LONGEST_MARKER = 32 };

typedef struct { const uint8_t *start, *end; } Part;
/* The marks that stay open in a shared start or end, outermost first, and the bytes that go with each. */
typedef struct { int count, kinds[DEEPEST]; int64_t cuts[DEEPEST]; } Open;

static const char *const MARKS[MARK_KINDS][2] = {{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"},
                                                 {"«", "»"},   {"(", ")"}, {"[", "]"}, {"{", "}"}};

static inline int is_one_of(uint8_t c, const char *marks) { return c && strchr(marks, c); }
static inline int is_blank(uint8_t c) { return c == ' ' || c == LINE_END; }
static inline int is_letter(uint8_t c) { return c >= 'a' && c <= 'z'; }
static inline int64_t size_of(Part part) { return part.end - part.start; }

static void shared_ends(const Part *parts, Part *head, Part *tail) {
    const Part a = parts[0], b = parts[1];
    int64_t most = size_of(a) < size_of(b) ? size_of(a) : size_of(b), first = 0, last = 0;
    while (first < most && a.start[first] == b.start[first]) first++;
    while (first + last < most && a.end[-1 - last] == b.end[-1 - last]) last++;
    *head = (Part){a.start, a.start + first}, *tail = (Part){a.end - last, a.end};
}

/* Takes so many bytes from the start and the end of both parts, if enough words are left. */
static void unwrap(Part *parts, int64_t head, int64_t tail) {
    if (!head && !tail) return;
    for (int s = 0; s < 2; s++) {
        int words = 0;
        for (const uint8_t *start = parts[s].start + head, *at = start; at < parts[s].end - tail; at++)
            words += !is_blank(*at) && (at == start || is_blank(at[-1]));
        if (words < LEAST_WRAPPED_WORDS) return;
    }
    for (int s = 0; s < 2; s++) parts[s].start += head, parts[s].end -= tail;
}

/* The bytes of a mark at `at` that opens (side 0) or closes (side 1) something, or 0. Beyond the `shared` stretch
   lies the end of the text on the `outer` side, and on the other a word. */
static int64_t mark_size(Part shared, int outer, const uint8_t *at, int kind, int side) {
    if (*at != (uint8_t)MARKS[kind][side][0]) return 0;
    int64_t size = strlen(MARKS[kind][side]);
    if (shared.end - at < size || memcmp(at, MARKS[kind][side], size)) return 0;
    if (kind >= QUOTE_KINDS && side != outer) return size;
    if (side ? at + size == shared.end : at == shared.start) return side == outer ? size : 0;
    uint8_t beside = side ? at[size] : at[-1];
    return is_blank(beside) || is_one_of(beside, side ? ".,;:?!)]}<" : ":=,([{>") ? size : 0;
}

/* Reads a shared start (`outer` is 0) or end (1) from the outside inwards. */
static Open open_marks(Part shared, int outer) {
    Open open = {0};
    for (int64_t i = 0, size; i < size_of(shared); i++) {
        const uint8_t *at = outer ? shared.end - 1 - i : shared.start + i;
        if (is_letter(*at) || *at == ' ') continue;
        if (open.count && mark_size(shared, outer, at, open.kinds[open.count - 1], !outer)) {
            open.count--;
            continue;
        }
        for (int kind = 0; kind < MARK_KINDS && open.count < DEEPEST; kind++)
            if ((size = mark_size(shared, outer, at, kind, outer)))
                open.kinds[open.count] = kind, open.cuts[open.count++] = i + (outer ? 1 : size);
    }
    return open;
}

/* The bytes of a marker at `at`, such as "[INST]", "<|user|>", or "###" or "-" as a word of its own; or 0. */
static int64_t marker_size(Part shared, int outer, const uint8_t *at) {
    const uint8_t *end = at + 1;
    if (*at == '[' || *at == '<') {
        while (end < shared.end && end - at < LONGEST_MARKER && (is_letter(*end) || is_one_of(*end, "/|_"))) end++;
        return end - at > 2 && end < shared.end && *end == (*at == '[' ? ']' : '>') ? end + 1 - at : 0;
    }
    if (shared.end - at >= 3 && !memcmp(at, "```", 3)) return 3;
    if (is_letter(*at) || (at == shared.start ? outer : !is_blank(at[-1]))) return 0;
    for (end = at; end < shared.end && is_one_of(*end, "#*=-_|`~>");) end++;
    if (shared.end - at >= 3 && (!memcmp(at, "–", 3) || !memcmp(at, "—", 3))) end = at + 3;
    return (end == shared.end ? outer : is_blank(*end)) ? end - at : 0;
}

static void cut_wrappers(Part *parts) {
    Part head, tail;
    shared_ends(parts, &head, &tail);
    const Open opened = open_marks(head, 0), closed = open_marks(tail, 1);
    for (int i = 0; i < opened.count && i < closed.count && opened.kinds[i] == closed.kinds[i]; i++)
        unwrap(parts, head.start + opened.cuts[i] - parts[0].start, parts[0].end - (tail.end - closed.cuts[i]));

    shared_ends(parts, &head, &tail);
    int64_t from = 0, to = 0, size;
    for (const uint8_t *at = head.start; at < head.end; at++)
        if ((size = marker_size(head, 0, at))) from = at + size - head.start;
    for (const uint8_t *at = tail.start; at < tail.end && !to; at++)
        if (marker_size(tail, 1, at)) to = tail.end - at;
    unwrap(parts, from, to);
}
