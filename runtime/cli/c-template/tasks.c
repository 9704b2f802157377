/* Tasks in C. Try: wasmpi run . calc 21 */
#include <mpi.h>
#include <wasmpi.h>

WASMPI_TASK(calc, "Returns its argument.", WASMPI_I64, {"i", WASMPI_I64}) {
    wasmpi_return_i64(call, wasmpi_next_i64(call));
}

WASMPI_TASK(mean, "The mean of x plus each rank's number. Try --ranks 2.", WASMPI_F64,
            {"x", WASMPI_F64}) {
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double sum = wasmpi_next_f64(call) + rank;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    wasmpi_return_f64(call, sum / size);
}
