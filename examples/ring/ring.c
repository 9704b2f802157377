/* An ordinary MPI program, which knows nothing of wasmpi.
 *
 *     wasmpi cc -O2 examples/ring/ring.c -o ring.wasm
 *     wasmpi exec --ranks 2 ring.wasm 1000
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size, token = 0, laps = argc > 1 ? atoi(argv[1]) : 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int lap = 0; lap < laps; lap++) {
        token += rank;
        MPI_Sendrecv_replace(&token, 1, MPI_INT, (rank + 1) % size, 0, (rank + size - 1) % size, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    int total;
    MPI_Reduce(&token, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%d laps on %d ranks gathered %d\n", laps, size, total);
    return MPI_Finalize();
}
