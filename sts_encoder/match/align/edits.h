/* Turns two texts into the list of edits that leads from the first to the second. */
#pragma once
#include "../../text/words.h"
#include "sequences.h"

/* Of a shared start or end, only so many bytes are read, and fewer of an earlier sentence: more than any rule
 * looks at. A full stop after a word of STOPPED_LETTERS is no abbreviation's. */
enum { CONTEXT_BYTES = 300, EARLIER_BYTES = 24, STOPPED_LETTERS = 5 };

typedef enum { ADDED, REMOVED, REPLACED, MOVED, MARKS, RECASED } EditKind;

typedef struct {
    int32_t pair, kind;
    int32_t from[2], to[2];   /* its words in each text */
    int32_t start[2], end[2]; /* and their bytes */
    int32_t words[2];         /* how many are more than a mark */
    int32_t holds[2], rules;  /* what they are, and the rules that excuse the edit; both take a lexicon */
} Edit;

typedef struct { const uint8_t *data; const int64_t *offsets, *a, *b; int64_t count; const Character *table; } Pairs;

typedef struct {
    Words text[2];
    int32_t *partner; /* for each word of the first text, its place in the second or -1 */
    Edit *edits;
    int64_t count;
    int swapped; /* the texts are aligned in the order of their bytes, so that it is the same both ways */
    Buffer ids, room;
    Matcher matcher;
} Alignment;

static void close_alignment(Alignment *al) {
    if (!al) return;
    free_words(al->text), free_words(al->text + 1);
    free(al->ids.data), free(al->room.data), free(al->matcher.seen.data), free(al);
}

static inline int has_fields(Reader text) { return text.end && text.bytes[text.end - 1] == FIELD_END; }

static inline int has_attachment(Reader text) {
    return has_fields(text) && text.end > 1 && text.bytes[text.end - 2] == ATTACHED;
}

/* How many bytes before `at` are read. */
static int64_t context_before(const uint8_t *bytes, int64_t at) {
    for (int64_t i = at - 1; i > STOPPED_LETTERS && at - i < CONTEXT_BYTES - EARLIER_BYTES; i--) {
        int ends = bytes[i] == ' ' && bytes[i - 1] == '.';
        for (int back = 0; ends && back < STOPPED_LETTERS; back++) ends = within(bytes[i - 2 - back], 'a', 'z');
        if (ends || bytes[i] == '\n' || bytes[i] == FIELD_END) return at - i + EARLIER_BYTES;
    }
    return CONTEXT_BYTES;
}

/* The first place from `at` on that lies between words, if the script has spaces. */
static int64_t context_edge(Reader text, int64_t at, int step) {
    for (int more = 0; at > 0 && at < text.end; at += step, more++)
        if (text.bytes[at] == ' ' || (more > CONTEXT_BYTES && (text.bytes[at] & 0xc0) != 0x80)) return at;
    return step < 0 ? 0 : text.end;
}

/* Leaves out most of what both texts start and end with. Returns whether the second sorts first. */
static int skip_shared_ends(Reader text[2]) {
    const uint8_t *a = text[0].bytes, *b = text[1].bytes;
    int64_t n = text[0].end, m = text[1].end, most = n < m ? n : m, head = 0, tail = 0;
    while (head + 8 <= most && !memcmp(a + head, b + head, 8)) head += 8;
    while (head < most && a[head] == b[head]) head++;
    while (head + tail + 8 <= most && !memcmp(a + n - tail - 8, b + m - tail - 8, 8)) tail += 8;
    while (head + tail < most && a[n - 1 - tail] == b[m - 1 - tail]) tail++;
    text[0].at = text[1].at = context_edge(text[0], head - context_before(a, head), -1);
    text[0].end = context_edge(text[0], n - tail + CONTEXT_BYTES, 1), text[1].end = m - (n - text[0].end);
    return head < most ? b[head] < a[head] : m < n;
}

/* Beside a text that is all one, the ends of fields are only line ends. */
static void join_fields(Words *text) {
    Word *out = text->words;
    for (int64_t i = 0; i < text->count + EDGES; i++)
        if (i >= text->count || !is(text->words + i, IS_EDGE)) *out++ = text->words[i];
    text->count = out - text->words - EDGES;
}

static int add_edit(Alignment *al, int64_t pair, const int64_t from[2], const int64_t to[2], int recased) {
    if (!(al->edits = reserve(&al->room, (al->count + 1) * sizeof(Edit)))) return 0;
    Edit *edit = al->edits + al->count++;
    *edit = (Edit){.pair = pair};
    for (int side = 0; side < 2; side++) {
        const Word *words = al->text[side].words;
        edit->from[side] = from[side], edit->to[side] = to[side];
        edit->start[side] = edit->end[side] = words[from[side]].start;
        for (int64_t i = from[side]; i < to[side]; i++)
            edit->words[side] += !is(words + i, IS_MARK), edit->end[side] = words[i].end;
    }
    edit->kind = recased          ? RECASED
                 : edit->words[0] ? (edit->words[1] ? REPLACED : REMOVED)
                 : edit->words[1] ? ADDED
                                  : MARKS;
    return 1;
}

/* Aligns one of the pairs. Returns 0 when out of memory. */
static int align_pair(Alignment *al, const Pairs *pairs, int64_t pair) {
    Reader text[2];
    for (int side = 0; side < 2; side++) {
        const int64_t *bounds = pairs->offsets + (side ? pairs->b : pairs->a)[pair];
        text[side] = (Reader){pairs->table, pairs->data + bounds[0], 0, bounds[1] - bounds[0]};
    }
    int fields_count =
        (has_fields(text[0]) && has_fields(text[1])) || has_attachment(text[0]) || has_attachment(text[1]);
    al->swapped = skip_shared_ends(text), al->count = 0;
    for (int side = 0; side < 2; side++) {
        if (!read_words(text[side ^ al->swapped], al->text + side)) return 0;
        if (!fields_count) join_fields(al->text + side);
    }
    const Word *a = al->text[0].words, *b = al->text[1].words;
    int64_t n = al->text[0].count, m = al->text[1].count;
    uint64_t *ids = reserve(&al->ids, (2 * n + m) * sizeof *ids);
    if (!ids) return 0;
    for (int64_t i = 0; i < n + m; i++) ids[i] = i < n ? a[i].id : b[i - n].id;
    int32_t *partner = al->partner = (int32_t *)(ids + n + m);
    if (!align_ids(&al->matcher, ids, n, ids + n, m, 4, partner)) return 0;
    for (int64_t i = 0, j = 0; i < n || j < m;) {
        const int64_t from[] = {i, j};
        while (i < n && partner[i] == j && a[i].capitals != b[j].capitals) i++, j++;
        int recased = i > from[0];
        if (!recased && i < n && partner[i] == j) {
            i++, j++;
            continue;
        }
        while (!recased && i < n && partner[i] < 0) i++;
        if (!recased) j = i < n ? partner[i] : m;
        if (!add_edit(al, pair, from, (int64_t[]){i, j}, recased)) return 0;
    }
    return 1;
}

static int by_value(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* An edit is a move if the other text has each of its words in an edit too. */
static void mark_moves(Alignment *al) {
    uint64_t *ids[] = {al->ids.data, (uint64_t *)al->ids.data + al->text[0].count};
    int64_t count[2] = {0};
    for (int side = 0; side < 2; side++) {
        for (const Edit *edit = al->edits; edit < al->edits + al->count; edit++)
            for (int i = edit->from[side]; edit->kind < MOVED && i < edit->to[side]; i++)
                ids[side][count[side]++] = al->text[side].words[i].id;
        qsort(ids[side], count[side], sizeof(uint64_t), by_value);
    }
    for (Edit *edit = al->edits; edit < al->edits + al->count; edit++) {
        int moved = edit->kind < MOVED;
        for (int side = 0; side < 2; side++)
            for (const Word *word = al->text[side].words + edit->from[side];
                 moved && word < al->text[side].words + edit->to[side]; word++)
                moved = is(word, IS_MARK) || bsearch(&word->id, ids[!side], count[!side], sizeof(uint64_t), by_value);
        if (moved) edit->kind = MOVED;
    }
}

/* Appends the edits, with the texts in the caller's order. Those that `out` has no room for are only counted. */
static int64_t list_edits(Alignment *al, Edit *out, int64_t used, int64_t room) {
    if (!al->count) return used;
    mark_moves(al);
    for (int64_t i = 0; i < al->count && used + i < room; i++) {
        const Edit *edit = al->edits + i;
        Edit *copy = memcpy(out + used + i, edit, sizeof *edit);
        if (!al->swapped) continue;
        for (int side = 0; side < 2; side++) {
            copy->from[side] = edit->from[!side], copy->to[side] = edit->to[!side];
            copy->start[side] = edit->start[!side], copy->end[side] = edit->end[!side];
            copy->words[side] = edit->words[!side], copy->holds[side] = edit->holds[!side];
        }
        if (edit->kind <= REMOVED) copy->kind = ADDED + REMOVED - edit->kind;
    }
    return used + al->count;
}
