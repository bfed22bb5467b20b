/* Finds the places where two texts differ, and puts each to the rules. */
#include "wording_rules.h"

enum {
    CONTEXT = 12,   /* shared words on each side of a change, if its sentence goes on so far */
    ONE_PLACE = 64, /* changed sentences of more words than this are cut into places */
    REACH = 256     /* bytes to look for the start of a sentence */
};

/* Widens a change by the shared words around it, within `bounds`, and judges it. */
static int judge_change(Judge *judge, Word *const words[2], Gap change, Gap bounds) {
    const Word *a = words[0], *b = words[1];
    int64_t *from = change.from, *to = change.to;
    for (int context = 0; context < 2 * CONTEXT && from[0] > bounds.from[0] && from[1] > bounds.from[1];) {
        int opens[2];
        for (int s = 0; s < 2; s++) opens[s] = from[s] == bounds.to[s] || is(words[s] + from[s], OPENS);
        if (opens[0] && opens[1]) break;
        from[0]--, from[1]--, context += is(a + from[0], MARK) ? 0 : is(a + from[0], UNSPACED) ? 1 : 2;
        if (change.to[0] - from[0] > LONGEST_PLACE / 2) break;
    }
    for (int context = 0; context < 2 * CONTEXT && to[0] < bounds.to[0] && to[1] < bounds.to[1];) {
        /* Where one text lacks a full stop, the other's shows the end of the sentence. */
        int opens = is(a + to[0], OPENS) + is(b + to[1], OPENS);
        if (opens == 1 && MIN(to[0] - from[0], to[1] - from[1]) > SHORT_PLACE) {
            if (is(a + to[0] - 1, MARK) && is(b + to[1] - 1, MARK)) to[0]--, to[1]--; /* a comma for it */
            break;
        }
        if (opens == 2) break;
        context += is(a + to[0], MARK) ? 0 : is(a + to[0], UNSPACED) ? 1 : 2, to[0]++, to[1]++;
        if (to[0] - from[0] > 3 * LONGEST_PLACE / 4) break;
    }
    /* Neighbouring places may share words, and judging marks them. */
    Word copies[2][LONGEST_PLACE];
    Side side[2];
    for (int s = 0; s < 2; s++) {
        side[s] = (Side){judge->text[s], words[s] + from[s], to[s] - from[s]};
        if (side[s].count <= LONGEST_PLACE)
            side[s].words = memcpy(copies[s], side[s].words, side[s].count * sizeof(Word));
    }
    return judge_place(judge, side);
}

/* Judges a run of sentences that differ, given as bytes. */
static int judge_sentences(Judge *judge, Gap bytes) {
    Word *words[2];
    int64_t count[2];
    for (int s = 0; s < 2; s++) {
        count[s] = read_words(judge->text[s], bytes.from[s], bytes.to[s], judge->words + s);
        if (count[s] < 0) return judge->failed = 1, 0;
        words[s] = judge->words[s].data;
    }
    Gap bounds = {{0, 0}, {count[0], count[1]}}, change = bounds;
    int64_t *from = change.from, *to = change.to;
    while (from[0] < to[0] && from[1] < to[1] && words[0][from[0]].id == words[1][from[1]].id)
        from[0]++, from[1]++;
    while (from[0] < to[0] && from[1] < to[1] && words[0][to[0] - 1].id == words[1][to[1] - 1].id)
        to[0]--, to[1]--;
    if (from[0] == to[0] && from[1] == to[1]) return 1;
    if (to[0] - from[0] <= ONE_PLACE && to[1] - from[1] <= ONE_PLACE)
        return judge_change(judge, words, change, bounds);

    const int32_t *partner =
        align_words(&judge->aligner, &judge->word_partners, words[0], count[0], words[1], count[1]);
    if (!partner) return judge->failed = 1, 0;
    Gap gap = {{0}};
    int more = next_gap(partner, count[0], count[1], &gap);
    for (Gap around = bounds; more; around.from[0] = change.to[0], around.from[1] = change.to[1]) {
        for (change = gap; (more = next_gap(partner, count[0], count[1], &gap));) {
            int64_t shared = gap.from[0] - to[0], size = gap.to[0] - from[0] + gap.to[1] - from[1];
            int new_sentence = 0;
            for (int64_t i = 0; i <= shared && to[0] + i < count[0] && to[1] + i < count[1]; i++)
                new_sentence |= is(words[0] + to[0] + i, OPENS) && is(words[1] + to[1] + i, OPENS);
            if (new_sentence || shared >= 2 * CONTEXT || (size > 2 * ONE_PLACE && shared >= 4)) break;
            to[0] = gap.to[0], to[1] = gap.to[1];
        }
        for (int s = 0; s < 2; s++) around.to[s] = more ? gap.from[s] : count[s];
        if (!judge_change(judge, words, change, around)) return 0;
    }
    return 1;
}

static int64_t common_prefix(const uint8_t *a, const uint8_t *b, int64_t most) {
    int64_t size = 0;
    while (size + 32 <= most && !memcmp(a + size, b + size, 32)) size += 32;
    while (size < most && a[size] == b[size]) size++;
    return size;
}

static int64_t common_suffix(const uint8_t *a_end, const uint8_t *b_end, int64_t most) {
    int64_t size = 0;
    while (size + 32 <= most && !memcmp(a_end - size - 32, b_end - size - 32, 32)) size += 32;
    while (size < most && a_end[-size - 1] == b_end[-size - 1]) size++;
    return size;
}

/* Whether both texts may be cut here: at a sentence, or failing that at a word or at last a character. */
static inline int may_cut(const Text text[2], int64_t a, int64_t b, int64_t looked) {
    if (looked < REACH || a == 0 || a == text[0].size)
        return starts_sentence(text[0], a) && starts_sentence(text[1], b);
    return text[0].bytes[a - 1] == ' ' || (looked > 2 * REACH && (text[0].bytes[a] & 0xc0) != 0x80);
}

/* The bytes that are left without the sentences that both texts begin and end with. */
static Gap trim(const Text text[2], int64_t head) {
    int64_t n = text[0].size, m = text[1].size;
    for (int64_t looked = 0; !may_cut(text, head, head, looked); looked++) head--;
    int64_t tail = common_suffix(text[0].bytes + n, text[1].bytes + m, MIN(n, m) - head);
    for (int64_t looked = 0; !may_cut(text, n - tail, m - tail, looked); looked++) tail--;
    return (Gap){{head, head}, {n - tail, m - tail}};
}

/* Fills the starts and hashes of one side's sentences. Returns how many, or -1 when out of memory. */
static int64_t read_sentences(Judge *judge, int s, int64_t at, int64_t end) {
    Text text = judge->text[s];
    for (int64_t count = 0;; count++) {
        int64_t *starts = reserve(judge->starts + s, (count + 1) * sizeof *starts);
        uint64_t *hashes = reserve(judge->hashes + s, (count + 1) * sizeof *hashes);
        if (!starts || !hashes) return -1;
        if ((starts[count] = at) == end) return count;
        do at++;
        while (at < end && !starts_sentence(text, at));
        hashes[count] =
            hash_bytes(text.bytes + starts[count], at - starts[count] - (text.bytes[at - 1] == ' '), 0);
    }
}

/* A hash of the sentences of a gap that has them on one side only, signed by that side; else 0. Labels and
 * short answers do not count: they belong to their neighbours. */
static int64_t moved_key(const Judge *judge, const Gap *gap) {
    int s = gap->from[0] == gap->to[0];
    if (gap->from[!s] != gap->to[!s]) return 0;
    const int64_t *starts = judge->starts[s].data;
    int64_t start = starts[gap->from[s]], end = starts[gap->to[s]];
    if (end - start < 16 || ends_with(judge->text[s].bytes, end, ": ")) return 0;
    int64_t key = hash_run((uint64_t *)judge->hashes[s].data + gap->from[s], gap->to[s] - gap->from[s]) >> 1;
    return s ? -key : key;
}

static int by_value(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* Whether three letters of a word occur in a stretch of text. */
static int is_echoed(Text text, const Word *word, Text other, int64_t from, int64_t to) {
    const uint8_t *letters = text.bytes + word->start, *at = other.bytes + from, *end = other.bytes + to;
    for (; end - at > 2 && (at = memchr(at, *letters, end - at - 2)); at++)
        if (at[1] == letters[1] && at[2] == letters[2]) return 1;
    return 0;
}

/* A short cut for the rows of a template, which are many and all alike: the texts part ways at two names, and
 * neither turns up nearby in the other text. Returns whether the pair may still pass. */
static int check_first_difference(Judge *judge, int64_t at) {
    const Text *text = judge->text;
    for (int64_t limit = at - LONGEST_WORD; at && text[0].bytes[at - 1] != ' '; at--)
        if (at == limit) return 1;
    Word words[2];
    Side side[2];
    int unknown = 0;
    for (int s = 0; s < 2; s++) {
        if (at == text[s].size || text[s].bytes[at] == ' ') return 1;
        words[s] = read_word(text[s], at, text[s].size), side[s] = (Side){text[s], words + s, 1};
        const Known *known = known_slot(&judge->lexicon, words[s].id);
        if (words[s].flags || words[s].letters < 4 ||
            (known->flags && (known->flags & ~RARE) != (KNOWN | NAME)))
            return 1;
        words[s].flags = known->flags | NAME, unknown += !known->flags;
        if (known->flags) words[s].id = known->id;
    }
    if (words[0].id == words[1].id || unknown == 2 || relate(side[0], words, side[1], words + 1) % NAMESAKE)
        return 1;
    for (int s = 0; s < 2; s++)
        if (is_echoed(text[s], words + s, text[!s], at, MIN(text[!s].size, at + REACH))) return 1;
    return refuse(judge, side, OTHER_NAME, words, words + 1);
}

static int judge_pair(Judge *judge) {
    Text *text = judge->text;
    int64_t head = common_prefix(text[0].bytes, text[1].bytes, MIN(text[0].size, text[1].size));
    judge->swapped = 0;
    if (!check_first_difference(judge, head)) return 0;
    Gap core = trim(text, head);
    int64_t size[2] = {core.to[0] - core.from[0], core.to[1] - core.from[1]}, count[2];
    int order = memcmp(text[0].bytes + core.from[0], text[1].bytes + core.from[1], MIN(size[0], size[1]));
    if ((judge->swapped = order ? order > 0 : size[0] > size[1])) {
        Text first = text[1];
        text[1] = text[0], text[0] = first;
        core = (Gap){{core.from[1], core.from[0]}, {core.to[1], core.to[0]}};
    }
    for (int s = 0; s < 2; s++)
        if ((count[s] = read_sentences(judge, s, core.from[s], core.to[s])) < 0) return judge->failed = 1, 0;
    int32_t *partner = reserve(&judge->sentence_partners, count[0] * sizeof *partner);
    int64_t *moves = reserve(&judge->moves, (count[0] + 1) * sizeof *moves), move_count = 0;
    if (!partner || !moves ||
        !align(&judge->aligner, judge->hashes[0].data, count[0], judge->hashes[1].data, count[1], 1, partner))
        return judge->failed = 1, 0;
    for (Gap gap = {{0}}; next_gap(partner, count[0], count[1], &gap);)
        moves[move_count++] = moved_key(judge, &gap);
    qsort(moves, move_count, sizeof *moves, by_value);
    for (Gap gap = {{0}}, bytes; next_gap(partner, count[0], count[1], &gap);) {
        int64_t arrival = -moved_key(judge, &gap);
        if (arrival && bsearch(&arrival, moves, move_count, sizeof *moves, by_value)) continue;
        for (int s = 0; s < 2; s++) {
            const int64_t *starts = judge->starts[s].data;
            bytes.from[s] = starts[gap.from[s]], bytes.to[s] = starts[gap.to[s]];
        }
        if (!judge_sentences(judge, bytes)) return 0;
    }
    return 1;
}

static uint64_t spelling_of(const uint8_t *data, const int64_t *span) {
    uint64_t hash = 1;
    for (int64_t at = span[0]; at < span[1];)
        hash = add_letter(hash, plain_char(read_char(data, &at, span[1])));
    return mix64(hash);
}

/* A word that is entered again takes its new class, and stays a name only if that class says nothing. */
int64_t add_words(Known *table, int64_t slots, const uint8_t *words, const int64_t *word_offsets,
                  const uint8_t *readings, const int64_t *reading_offsets, const uint32_t *classes,
                  int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t spelling = spelling_of(words, word_offsets + i);
        Known *slot = (Known *)known_slot(&(Lexicon){table, slots}, spelling);
        uint64_t name = classes[i] == KNOWN ? slot->flags & NAME : 0;
        *slot = (Known){spelling, spelling_of(readings, reading_offsets + i), classes[i] | name};
    }
    return 0;
}

/* Writes the places of each pair in turn; a refused pair keeps only the place that refused it. The three
 * outputs have `room` entries each. `counts` gets how many of each there are, which may be more. */
int64_t find_places(const uint8_t *data, const int64_t *offsets, const int64_t *a, const int64_t *b,
                    int64_t pairs, const Known *known, int64_t slots, int64_t knows_names, int64_t room,
                    Place *places, int32_t *listed, Spelling *spellings, int64_t *counts) {
    Judge *judge = calloc(1, sizeof *judge);
    if (!judge) return -1;
    judge->lexicon = (Lexicon){known, slots, knows_names}, judge->data = data;
    judge->places = places, judge->listed = listed, judge->spellings = spellings, judge->room = room;
    for (int64_t pair = 0; pair < pairs && !judge->failed; pair++) {
        judge->pair = pair;
        judge->text[0] = (Text){data + offsets[a[pair]], offsets[a[pair] + 1] - offsets[a[pair]]};
        judge->text[1] = (Text){data + offsets[b[pair]], offsets[b[pair] + 1] - offsets[b[pair]]};
        int64_t first = judge->place_count;
        if (judge_pair(judge) || judge->failed || judge->place_count > room) continue;
        places[first] = places[judge->place_count - 1], judge->place_count = first + 1;
    }
    counts[0] = judge->place_count, counts[1] = judge->listed_count, counts[2] = judge->spelling_count;
    Room *rooms[] = {judge->words,
                     judge->words + 1,
                     judge->starts,
                     judge->starts + 1,
                     judge->hashes,
                     judge->hashes + 1,
                     &judge->sentence_partners,
                     &judge->word_partners,
                     &judge->moves,
                     &judge->aligner.seen,
                     &judge->distinct};
    for (size_t i = 0; i < sizeof rooms / sizeof *rooms; i++) free(rooms[i]->data);
    int failed = judge->failed;
    free(judge);
    return failed ? -1 : 0;
}

/* For each place, how far its worst replaced word lies from the nearest of the words that replace it. Each
 * word of the side that has fewer needs a partner. `worst` gets those two words, as positions in `listed`. */
int64_t replacement_distances(const Place *places, int64_t count, const int32_t *listed,
                              const Spelling *spellings, const half *vectors, int64_t dimensions,
                              float *distances, int32_t *worst) {
    for (int64_t p = 0; p < count; p++) {
        const int32_t *size = places[p].unpaired, first[2] = {places[p].words, places[p].words + size[0]};
        distances[p] = 0;
        for (int s = 0; s < 2; s++)
            for (int i = first[s]; size[s] <= size[!s] && i < first[s] + size[s]; i++) {
                float nearest = INFINITY;
                int partner = 0;
                for (int j = first[!s]; j < first[!s] + size[!s] && nearest > distances[p]; j++) {
                    float distance = exact_distance(vectors + listed[i] * dimensions,
                                                    vectors + listed[j] * dimensions, dimensions);
                    /* An ideograph is half a word, and lies nearer to any other than two words do. */
                    if (spellings[listed[i]].is_ideograph && spellings[listed[j]].is_ideograph)
                        distance *= 1.6f;
                    if (distance < nearest) nearest = distance, partner = j;
                }
                if (nearest > distances[p])
                    distances[p] = nearest, worst[2 * p + s] = i, worst[2 * p + !s] = partner;
            }
    }
    return 0;
}

/* Copies spans of `data` end to end. */
int64_t gather(const uint8_t *data, const int64_t *starts, const int64_t *offsets, int64_t count,
               uint8_t *out) {
    for (int64_t i = 0; i < count; i++)
        memcpy(out + offsets[i], data + starts[i], offsets[i + 1] - offsets[i]);
    return 0;
}

int64_t pair_distances(const half *vectors, int64_t dimensions, const int64_t *rows, int64_t count,
                       float *distances) {
    for (int64_t i = 0; i < count; i++)
        distances[i] = exact_distance(vectors + rows[2 * i] * dimensions,
                                      vectors + rows[2 * i + 1] * dimensions, dimensions);
    return 0;
}
