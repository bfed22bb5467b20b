/* Prints the candidates of seeded queries, so that builds for other processors can be compared. */
#include <stdio.h>

#include "search/signs.c"

enum { ROWS = 1000, WIDTH = 5, QUERIES = 4, ROOM = 400 };

int main(void) {
    static uint8_t signs[1024 * WIDTH], tables[QUERIES * 32 * WIDTH];
    static uint64_t found[QUERIES * ROOM];
    int64_t sizes[QUERIES], kths[QUERIES];
    uint32_t seed = 1;
    for (size_t i = 0; i < sizeof signs; i++) signs[i] = (seed = seed * 1664525 + 1013904223) >> 24;
    for (size_t i = 0; i < sizeof tables; i++) tables[i] = (seed = seed * 1664525 + 1013904223) >> 26;
    int32_t parts[QUERIES * 2 * WIDTH];
    for (int i = 0; i < QUERIES * 2 * WIDTH; i++) parts[i] = 3 * i % (2 * WIDTH);
    candidates(signs, ROWS, WIDTH, tables, parts, 2 * WIDTH, QUERIES, 3, 20, ROOM, found, sizes, kths);
    for (int q = 0; q < QUERIES; q++)
        for (int i = 0; i < sizes[q]; i++) printf("%d %llu\n", q, (unsigned long long)found[q * ROOM + i]);
    return 0;
}
