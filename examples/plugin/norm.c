/* A plug-in. A real one would call BLAS or CUDA here.
 *
 *   cc -shared -fPIC -I runtime/include examples/plugin/norm.c -lm -o libnorm.so
 *   wasmpi run examples/plugin norm '[3, 4]' --plugin libnorm.so
 */
#include <math.h>
#include <wasmpi_plugin.h>

/* The Euclidean norm of an array of doubles. */
WASMPI_PLUGIN(norm) {
    const double *values = call->input;
    double *norm = call->output(call, sizeof *norm);
    if (!norm || call->input_len % sizeof *values) return 1;
    *norm = 0;
    for (size_t i = 0; i < call->input_len / sizeof *values; i++) *norm = hypot(*norm, values[i]);
    return 0;
}
