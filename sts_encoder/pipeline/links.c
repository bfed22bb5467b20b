/* The two linkages over an edge list; see links.py. Nodes are numbered in keep order. */
#include <stdint.h>
#include <stdlib.h>

typedef struct { int64_t *starts, *edges; const int64_t *a, *b; const float *score; } Graph;

/* Lists the edges at each node. Returns 0 when out of memory. */
static int build(Graph *g, int64_t nodes, int64_t edges) {
    g->starts = calloc(nodes + 2 + 2 * edges, sizeof(int64_t));
    if (!g->starts) return 0;
    g->edges = g->starts + nodes + 2;
    for (int64_t e = 0; e < edges; e++) g->starts[g->a[e] + 2]++, g->starts[g->b[e] + 2]++;
    for (int64_t node = 2; node < nodes + 2; node++) g->starts[node] += g->starts[node - 1];
    for (int64_t e = 0; e < edges; e++)
        g->edges[g->starts[g->a[e] + 1]++] = e, g->edges[g->starts[g->b[e] + 1]++] = e;
    return 1;
}

/* Makes `other` the node's match if it scores higher than the present one, or the same and is earlier. */
static inline void offer(int64_t node, int64_t other, float offered, int64_t *via, float *score) {
    if (via[node] == node || offered > score[node] || (offered == score[node] && other < via[node]))
        via[node] = other, score[node] = offered;
}

/* On entry every node is its own `keeper`. */
int64_t link_keepers(int64_t nodes, int64_t edges, const int64_t *a, const int64_t *b,
                     const float *edge_score, int64_t *keeper, float *score) {
    Graph g = {.a = a, .b = b, .score = edge_score};
    if (!build(&g, nodes, edges)) return -1;
    for (int64_t node = 0; node < nodes; node++)
        for (int64_t i = g.starts[node]; i < g.starts[node + 1]; i++) {
            int64_t e = g.edges[i], other = a[e] + b[e] - node;
            if (other < node && keeper[other] == other) offer(node, other, g.score[e], keeper, score);
        }
    free(g.starts);
    return 0;
}

/* On entry every node is its own `keeper` and `via`. Searches breadth first from each component's keeper. */
int64_t link_components(int64_t nodes, int64_t edges, const int64_t *a, const int64_t *b,
                        const float *edge_score, int64_t *keeper, int64_t *via, float *score) {
    Graph g = {.a = a, .b = b, .score = edge_score};
    int64_t *queue = calloc(2 * nodes + 1, sizeof(int64_t));
    if (!queue || !build(&g, nodes, edges)) return free(queue), -1;
    int64_t *depth = queue + nodes;
    for (int64_t root = 0; root < nodes; root++) {
        if (depth[root]) continue;
        int64_t size = 1;
        queue[0] = root, depth[root] = 1;
        for (int64_t next = 0; next < size; next++) {
            int64_t node = queue[next];
            for (int64_t i = g.starts[node]; i < g.starts[node + 1]; i++) {
                int64_t e = g.edges[i], other = a[e] + b[e] - node;
                if (!depth[other])
                    depth[other] = depth[node] + 1, keeper[other] = root, queue[size++] = other;
                if (depth[other] == depth[node] + 1) offer(other, node, g.score[e], via, score);
            }
        }
    }
    free(queue), free(g.starts);
    return 0;
}
