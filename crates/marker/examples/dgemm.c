/* Brackets each call of OpenBLAS's DGEMM with exact marks.
 *
 *   cc dgemm.c $(pkg-config --cflags --libs hwtally openblas) -o dgemm
 *   hwtally run --output rec -- ./dgemm 2000 && hwtally report rec --window cblas_dgemm
 */
#include <cblas.h>
#include <hwtally.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    const char *size = argc > 1 ? argv[1] : "2000";
    const int n = atoi(size);
    const size_t cells = (size_t)n * n;
    double *a = n > 0 ? calloc(cells, 3 * sizeof *a) : NULL;
    if (!a) {
        fprintf(stderr, "dgemm: cannot make matrices of order %s\n", size);
        return 1;
    }
    double *b = a + cells, *c = b + cells;
    for (size_t i = 0; i < cells; i++) {
        a[i] = 1.0;
        b[i] = 2.0;
    }

    for (int call = 0; call < 3; call++) {
        hwtally_window window = hwtally_start("cblas_dgemm");
        const double began = now();
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1.0, a, n, b, n, 0.0, c, n);
        hwtally_value(window, "gflops", 2.0 * n * cells / (now() - began) / 1e9);
        hwtally_label(window, "n", size);
        hwtally_end(window);
    }

    printf("c[0] = %g\n", c[0]);
    free(a);
    return 0;
}
