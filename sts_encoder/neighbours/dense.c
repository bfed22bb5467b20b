/* Passes over dense rows that never list all their pairs. Behind dense.py. */
#include "l1.h"

#define FIT_ROWS 64

/* Rows in numbered slots, with their codes. */
typedef struct {
    const half *vectors;
    const Grid *grid;
    int64_t *rows;
    uint8_t *panels;
} Shelf;

static Grid grid_for(const half *vectors, int64_t dimensions, const int64_t *rows, int64_t count) {
    Grid grid = new_grid(dimensions);
    const half *sample[FIT_ROWS];
    for (int i = 0; i < FIT_ROWS; i++) sample[i] = vectors + rows[count * i / FIT_ROWS] * dimensions;
    if (grid.chunks) fit_grid(&grid, sample, FIT_ROWS);
    return grid;
}

static Shelf new_shelf(const half *vectors, const Grid *grid, int64_t slots) {
    return (Shelf){vectors, grid, malloc(slots * sizeof(int64_t)), new_panels(grid, slots)};
}

static void shelve(Shelf shelf, int64_t slot, int64_t row) {
    shelf.rows[slot] = row;
    write_slot(shelf.grid, shelf.vectors + row * shelf.grid->dimensions, shelf.panels, slot);
}

static inline float distance_to(Shelf shelf, int64_t slot, int64_t row) {
    int64_t d = shelf.grid->dimensions;
    return exact_distance(shelf.vectors + row * d, shelf.vectors + shelf.rows[slot] * d, d);
}

/* The slots of [first, end), in the panel at slot `start`, that may lie within `reach` of a code. */
static inline uint32_t candidates(Shelf shelf, int64_t start, int64_t first, int64_t end, const uint8_t *code,
                                  float reach) {
    uint64_t sums[PANEL];
    int64_t width = shelf.grid->width;
    return scan_panel(shelf.panels + start * width, slots_between(start, first, end), code, width,
                      to_steps(shelf.grid, reach), 1, sums);
}

/* The row in slots [first, end) nearest to `row` within `reach`, the first of equals, or else -1. */
static int64_t find_match(Shelf shelf, int64_t first, int64_t end, int64_t row, const uint8_t *code,
                          float reach, int any_will_do) {
    int64_t best = -1;
    for (int64_t start = first / PANEL * PANEL; start < end; start += PANEL)
        for (uint32_t near = candidates(shelf, start, first, end, code, reach); near; near &= near - 1) {
            int64_t slot = start + __builtin_ctz(near);
            float distance = distance_to(shelf, slot, row);
            if (distance < reach || (distance == reach && best < 0))
                best = shelf.rows[slot], reach = distance;
            if (any_will_do && best >= 0) return best;
        }
    return best;
}

/* Visits `rows` in order, and keeps each that matches no kept row. Listed pairs come as the `earlier`
 * positions of each position; dense rows meet the kept dense rows of their key, which fill the slots from
 * `first_slots` on (-1 for other rows). `matches` gets each dense row's nearest such keeper, or -1.
 * `kept` starts with the rows that may be kept. */
int64_t match_keepers(const half *vectors, int64_t dimensions, const int64_t *dense, int64_t dense_count,
                      const int64_t *rows, const int64_t *first_slots, int64_t count, const int64_t *starts,
                      const int64_t *earlier, uint8_t *kept, double radius, int64_t *matches) {
    Grid grid = grid_for(vectors, dimensions, dense, dense_count);
    Shelf keepers = new_shelf(vectors, &grid, dense_count);
    uint8_t *code = malloc(grid.width);
    int64_t *filled = calloc(dense_count, sizeof(int64_t));
    int failed = !grid.chunks || !keepers.rows || !keepers.panels || !code || !filled;
    for (int64_t at = 0; at < count && !failed; at++) {
        int64_t first = first_slots[at];
        matches[at] = -1;
        if (first >= 0) {
            write_query(&grid, vectors + rows[at] * dimensions, code);
            matches[at] = find_match(keepers, first, first + filled[first], rows[at], code, radius, 0);
        }
        kept[at] &= matches[at] < 0;
        for (int64_t i = starts[at]; i < starts[at + 1] && kept[at]; i++) kept[at] = !kept[earlier[i]];
        if (kept[at] && first >= 0) shelve(keepers, first + filled[first]++, rows[at]);
    }
    free(grid.chunks), free(keepers.rows), free(keepers.panels), free(code), free(filled);
    return -failed;
}

static inline int64_t root_of(int64_t *parents, int64_t star) {
    while (parents[star] != star) star = parents[star] = parents[parents[star]];
    return star;
}

/* Star s is rows[starts[s] .. starts[s + 1]): a leader, then rows within extents[s] of it. Writes one match
 * for every two stars of a key (the first is first_stars[s]) that touch and are not connected yet.
 * By the triangle inequality, only a row within radius + extent of a leader can touch its star. */
int64_t link_stars(const half *vectors, int64_t dimensions, const int64_t *rows, const int64_t *starts,
                   const float *extents, const int64_t *first_stars, int64_t stars, double radius,
                   int64_t *links) {
    const float rounding = 1.0001f;
    Grid grid = grid_for(vectors, dimensions, rows, starts[stars]);
    Shelf leaders = new_shelf(vectors, &grid, stars), members = new_shelf(vectors, &grid, starts[stars]);
    uint8_t *code = malloc(grid.width);
    int64_t *parents = malloc(stars * sizeof(int64_t)), found = 0;
    int failed = !grid.chunks || !leaders.rows || !leaders.panels || !members.rows || !members.panels ||
                 !code || !parents;
    for (int64_t star = 0; star < stars && !failed; star++) {
        parents[star] = star;
        shelve(leaders, star, rows[starts[star]]);
        for (int64_t at = starts[star], first = first_stars[star]; at < starts[star + 1]; at++) {
            int64_t row = rows[at];
            shelve(members, at, row);
            write_query(&grid, vectors + row * dimensions, code);
            for (int64_t start = first / PANEL * PANEL; start < star; start += PANEL) {
                uint32_t near = candidates(leaders, start, first, star, code, 2 * radius * rounding);
                for (; near; near &= near - 1) {
                    int64_t other = start + __builtin_ctz(near);
                    if (root_of(parents, other) == root_of(parents, star)) continue;
                    if (distance_to(leaders, other, row) > (radius + extents[other]) * rounding) continue;
                    int64_t from = starts[other], to = starts[other + 1];
                    int64_t match = find_match(members, from, to, row, code, radius, 1);
                    if (match < 0) continue;
                    parents[root_of(parents, star)] = root_of(parents, other);
                    links[2 * found] = row, links[2 * found++ + 1] = match;
                }
            }
        }
    }
    free(grid.chunks), free(leaders.rows), free(leaders.panels), free(members.rows), free(members.panels);
    free(code), free(parents);
    return failed ? -1 : found;
}
