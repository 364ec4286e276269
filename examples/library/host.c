// Calls a library that was compiled ahead of time. It needs neither tdc nor LLVM to run.
//
//   tdc compile image.td -o libimage.so
//   cc host.c -I. -L. -limage -Wl,-rpath,'$ORIGIN' -o host
//   ./host
#include "image.h"

#include <stdio.h>
#include <stdlib.h>

enum { HEIGHT = 5, WIDTH = 8 };

static void check(td_status status) {
    if (status == TD_OK) return;
    fputs(td_last_error(), stderr);
    exit(1);
}

int main(void) {
    uint8_t picture[HEIGHT][WIDTH];
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) picture[y][x] = x < WIDTH / 2 ? 10 : 250;
    }

    // The dense form takes plain memory: the arguments, their sizes, and room for the result.
    float edges[HEIGHT - 2][WIDTH - 2];
    check(image_edges(&picture[0][0], 0.5f, HEIGHT, WIDTH, &edges[0][0]));
    for (int x = 0; x < WIDTH - 2; x++) printf("%g%c", edges[0][x], x < WIDTH - 3 ? ' ' : '\n');

    // Handles serve a result whose size depends on the data. NULL takes `limit`'s default.
    td_value *wrapped, *strong;
    const int64_t shape[] = {HEIGHT - 2, WIDTH - 2};
    check(td_tensor_wrap(edges, TD_F32, 2, shape, NULL, td_cpu(), TD_READ_ONLY, &wrapped));
    check(image_strongest_call(wrapped, NULL, &strong));
    printf("%d pixels lie on an edge\n", (int)td_tensor_shape(strong)[0]);
    td_value_release(strong);
    td_value_release(wrapped);
    return 0;
}
