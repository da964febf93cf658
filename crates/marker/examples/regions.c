/* A DGEMM in OpenMP, with regions around the whole and inside the parallel loop.
 *
 *   cc -O2 -fopenmp regions.c $(pkg-config --cflags --libs hwtally) -o regions
 *   hwtally run -- ./regions 1000
 */
#include <hwtally.h>
#include <stdio.h>
#include <stdlib.h>

static void multiply(int n, const double *a, const double *b, double *c) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) {
        hwtally_region_start("row");
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++) c[(size_t)i * n + j] += a[(size_t)i * n + k] * b[(size_t)k * n + j];
        hwtally_region_end("row");
    }
}

int main(int argc, char **argv) {
    const int n = argc > 1 ? atoi(argv[1]) : 1000;
    const size_t cells = (size_t)n * n;
    double *a = n > 0 ? calloc(cells, 3 * sizeof *a) : NULL;
    if (!a) {
        fprintf(stderr, "regions: cannot make matrices of order %d\n", n);
        return 1;
    }
    double *b = a + cells, *c = b + cells;

    hwtally_region_start("fill");
    for (size_t i = 0; i < 2 * cells; i++) a[i] = 1.0;
    hwtally_region_end("fill");

    for (int call = 0; call < 3; call++) {
        hwtally_region_start("dgemm");
        multiply(n, a, b, c);
        hwtally_region_end("dgemm");
    }

    printf("c[0] = %g\n", c[0]);
    free(a);
    return 0;
}
