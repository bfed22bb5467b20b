/* Runs gru.h where there is no Python. Standard input is a memory image from test_builds.py: its size, how
   many pointers it holds and where they are, then the image, which starts with the arguments. */
#include <stdio.h>

#include "kernel.c"

static void *take(size_t size) {
    void *data = aligned_alloc(64, size + 64 - size % 64);
    if (fread(data, 1, size, stdin) != size) exit(1);
    return data;
}

int main(void) {
    const int64_t *sizes = take(16), *pointers = take(8 * sizes[1]);
    char *image = take(sizes[0]);
    for (int64_t i = 0; i < sizes[1]; i++) *(uintptr_t *)(image + pointers[i]) += (uintptr_t)image;
    const Network *net = ((void **)image)[0];
    const Words *words = ((void **)image)[1];
    Batch *batch = ((void **)image)[2];
    for (int64_t i = 0; i < words->count; i++) batch->words[i] = malloc(4 * word_row_size(net));
    size_t values = batch->text_count * (net->meaning + net->spelling);
    half *out = malloc(2 * values);
    if (embed(net, words, batch->words) || encode(net, batch, malloc(4 * scratch_size(net, batch)), out)) return 1;
    return fwrite(out, 2, values, stdout) != values;
}
