/* A task with two bugs, and with -DMENDED without them. Each call leaves a mark in /t. */
#include <math.h>
#include <stdio.h>
#include <wasmpi.h>

static volatile int is_converged;

__attribute__((noinline)) static void relax(void) {
    while (!is_converged) {} /* the endless loop */
}

WASMPI_STRUCT_TASK(scale, "", ({"field", WASMPI_NDARRAY(WASMPI_F64)}, {"total", WASMPI_F64}),
                   {"factor", WASMPI_I32}, {"mesh", WASMPI_NDARRAY(WASMPI_F64)}) {
    int factor = wasmpi_next_i32(call);
    wasmpi_ndarray mesh = wasmpi_next_ndarray(call, WASMPI_F64);
    char mark[32];
    sprintf(mark, "/t/%d", factor);
    fclose(fopen(mark, "w"));
    double *field = mesh.data, total = 0;
    for (size_t i = 0; i < mesh.shape[0] * mesh.shape[1]; i++) total += field[i] *= factor;
#ifndef MENDED
    if (factor == 7) field[4] = NAN;
    if (factor == 11) relax();
#endif
    wasmpi_return_ndarray(call, WASMPI_F64, 2, mesh.shape, field);
    wasmpi_return_f64(call, total);
}
