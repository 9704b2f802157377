/* Tasks whose results depend on how they were linked. This is both C and C++. */
#include <wasmpi.h>

static volatile uint8_t table[300000];
static volatile uint32_t answer;

__attribute__((constructor)) static void work_out_answer(void) { answer = 42; }

WASMPI_TASK(constructed, "Gives 42 if constructors have run.", WASMPI_U32) {
    wasmpi_return_u32(call, answer);
}

WASMPI_TASK(spoiled, "Fills some stack, and counts the globals that changed.", WASMPI_U32,
            {"bytes", WASMPI_U32}) {
    uint32_t bytes = wasmpi_next_u32(call), changed = 0;
    volatile uint8_t *local = (uint8_t *)__builtin_alloca(bytes);
    for (uint32_t i = 0; i < bytes; i++) local[i] = 1;
    for (size_t i = 0; i < sizeof table; i++) changed += table[i];
    wasmpi_return_u32(call, changed);
}

WASMPI_TASK(echo, "Gives its text back.", WASMPI_STRING, {"text", WASMPI_STRING}) {
    wasmpi_return_string(call, wasmpi_next_string(call));
}
