/* Every type and import of wasmpi.h. */
#include <wasmpi.h>

#define ECHO(name, type)                                          \
    WASMPI_TASK(echo_##name, "", type, {"value", type}) {         \
        wasmpi_return_##name(call, wasmpi_next_##name(call));     \
    }

ECHO(u8, WASMPI_U8)
ECHO(u16, WASMPI_U16)
ECHO(u32, WASMPI_U32)
ECHO(u64, WASMPI_U64)
ECHO(i8, WASMPI_I8)
ECHO(i16, WASMPI_I16)
ECHO(i32, WASMPI_I32)
ECHO(i64, WASMPI_I64)
ECHO(f32, WASMPI_F32)
ECHO(f64, WASMPI_F64)
ECHO(string, WASMPI_STRING)

WASMPI_TASK(scale, "", WASMPI_ARRAY(WASMPI_F64), {"negate", WASMPI_BOOL},
            {"values", WASMPI_ARRAY(WASMPI_F64)}, {"factors", WASMPI_BYTES}) {
    size_t len, count;
    bool negate = wasmpi_next_bool(call);
    double *values = wasmpi_next_block(call, WASMPI_ARRAY(WASMPI_F64), &len);
    uint8_t *factors = wasmpi_next_block(call, WASMPI_BYTES, &count);
    for (size_t i = 0; i < len / sizeof *values; i++) values[i] *= factors[i % count] * (negate ? -1 : 1);
    wasmpi_return_block(call, WASMPI_ARRAY(WASMPI_F64), values, len);
}

WASMPI_TASK(show, "", WASMPI_UNIT, {"path", WASMPI_STRING}) {
    char line[64];
    FILE *file = fopen(wasmpi_next_string(call), "r");
    if (!file || !fgets(line, sizeof line, file)) wasmpi_error("cannot read it");
    printf("%s %s", getenv("NAME"), line);
}

WASMPI_TASK(misread, "", WASMPI_UNIT, {"value", WASMPI_U8}) { wasmpi_next_f64(call); }

/* The module loads only if the host has each import, with the type that the header gives it. */
typedef void (*function)(void);
#define F(name) (function) wasmpi_##name
static volatile function imports[] = {
    F(reject), F(panic), F(rank), F(size), F(local_rank), F(pool_rank), F(processor_name),
    F(gpu_ids), F(gpus), F(comm_send), F(comm_receive), F(comm_take), F(comm_barrier),
    F(comm_broadcast), F(comm_reduce), F(comm_exchange), F(comm_fail), F(gpu_allocate),
    F(gpu_write), F(gpu_read), F(gpu_load), F(gpu_launch), F(gpu_synchronize), F(gpu_free),
    F(plugin_call), F(plugin_take), F(comm_try_receive), F(checkpoint_due), F(checkpoint_put),
    F(checkpoint_find), F(checkpoint_take), F(matrix_product), F(fft),
};

WASMPI_TASK(link_everything, "", WASMPI_BOOL) { wasmpi_return_bool(call, imports[wasmpi_rank()]); }
