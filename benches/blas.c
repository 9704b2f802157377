/* Prints the seconds that `cblas_dgemm` or `dgemm_` takes at a size, as the benchmarks in Rust do. */
#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *,
            const double *, const int *, const double *, const int *, const double *, double *, const int *);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double batch(int is_fortran, int runs, int n, const double *a, double *c) {
    const double one = 1, zero = 0, started = now();
    for (int run = 0; run < runs; run++)
        if (is_fortran) dgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, c, &n);
        else cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, a, n, 0, c, n);
    return now() - started;
}

int main(int count, char **words) {
    if (count != 3) return 2;
    int is_fortran = strcmp(words[1], "dgemm_") == 0, n = atoi(words[2]), runs = 1;
    double *a = malloc(sizeof *a * n * n), *c = malloc(sizeof *c * n * n), quickest = 1e9;
    for (int at = 0; at < n * n; at++) a[at] = at % 101 / 101.0 - 0.5;
    while (batch(is_fortran, runs, n, a, c) < 0.005) runs *= 2;
    for (int turn = 0; turn < 5; turn++) {
        double seconds = batch(is_fortran, runs, n, a, c) / runs;
        if (seconds < quickest) quickest = seconds;
    }
    printf("%g\n", quickest);
}
