/* Tasks in C that use several ranks.
 *
 *     clang --target=wasm32-wasi -mexec-model=reactor -O2 -msimd128 -I guest-sdk/include \
 *         -Wl,--stack-first,-z,stack-size=1048576 \
 *         examples/integrate/integrate.c -o integrate.wasm
 *     wasmpi run integrate.wasm pi 1000000 --ranks 2
 */
#include <wasmpi.h>

WASMPI_TASK(pi, "Integrates 4 / (1 + x^2) from 0 to 1.", WASMPI_F64, {"steps", WASMPI_U64}) {
    uint64_t steps = wasmpi_next_u64(call);
    if (steps == 0) wasmpi_error("steps must be at least 1");
    double sum = 0;
    for (uint64_t i = wasmpi_rank(); i < steps; i += wasmpi_size()) {
        double x = ((double)i + 0.5) / (double)steps;
        sum += 4 / (1 + x * x);
    }
    wasmpi_comm_reduce(WASMPI_ANY, WASMPI_SUM, WASMPI_F64, &sum, sizeof sum);
    wasmpi_return_f64(call, sum / (double)steps);
}

WASMPI_TASK(from_left, "Each rank passes its own number to the next, in a ring.", WASMPI_U32) {
    uint32_t own = wasmpi_rank(), size = wasmpi_size(), received;
    wasmpi_status status;
    wasmpi_comm_send((own + 1) % size, 0, WASMPI_TEXT("u32"), &own, sizeof own);
    wasmpi_comm_receive((own + size - 1) % size, 0, WASMPI_TEXT("u32"), sizeof received, &status);
    wasmpi_comm_take(&received, status.len);
    wasmpi_return_u32(call, received);
}
