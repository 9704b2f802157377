// Tasks in C++. Try: wasmpi run . calc 21
#include <wasmpi.h>

#include <algorithm>
#include <numeric>

WASMPI_TASK(calc, "Returns its argument.", WASMPI_I64, {"i", WASMPI_I64}) {
    wasmpi_return_i64(call, wasmpi_next_i64(call));
}

WASMPI_STRUCT_TASK(summary, "The sum of some numbers, and the numbers in order.",
                   ({"sum", WASMPI_F64}, {"sorted", WASMPI_ARRAY(WASMPI_F64)}),
                   {"numbers", WASMPI_ARRAY(WASMPI_F64)}) {
    size_t bytes;
    auto *first = static_cast<double *>(wasmpi_next_block(call, WASMPI_ARRAY(WASMPI_F64), &bytes));
    auto *end = first + bytes / sizeof *first;
    std::sort(first, end);
    wasmpi_return_f64(call, std::accumulate(first, end, 0.0));
    wasmpi_return_block(call, WASMPI_ARRAY(WASMPI_F64), first, bytes);
}
