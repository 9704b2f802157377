/* A task with several results and shaped arrays, in what is both C and C++. */
#include <mpi.h>
#include <wasmpi.h>

WASMPI_STRUCT_TASK(transposed, "", ({"name", WASMPI_STRING}, {"matrix", WASMPI_NDARRAY(WASMPI_I16)}, {"ranks", WASMPI_I32}),
                   {"matrix", WASMPI_NDARRAY(WASMPI_I16)}) {
    wasmpi_ndarray given = wasmpi_next_ndarray(call, WASMPI_I16);
    size_t rows = given.shape[0], columns = given.shape[1], shape[] = {columns, rows};
    int16_t *data = (int16_t *)calloc(rows * columns, sizeof *data);
    for (size_t i = 0; i < rows * columns; i++)
        data[i % columns * rows + i / columns] = ((int16_t *)given.data)[i];
    int ranks = 1;
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    wasmpi_return_string(call, "t");
    wasmpi_return_ndarray(call, WASMPI_I16, 2, shape, data);
    wasmpi_return_i32(call, ranks);
}

WASMPI_STRUCT_TASK(forgetful, "", ({"a", WASMPI_U8}, {"b", WASMPI_U8})) { wasmpi_return_u8(call, 1); }

WASMPI_TASK(aborts, "", WASMPI_UNIT) { MPI_Abort(MPI_COMM_WORLD, 3); }
