/* MPI without wasmpi. With no arguments it only starts and ends. Given a count of doubles and a
 * number of rounds, it prints the seconds that one all-reduce takes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc == 3) {
        int count = atoi(argv[1]), rounds = atoi(argv[2]);
        double *numbers = calloc(count, sizeof *numbers), started = 0;
        for (int round = -2; round < rounds; round++) {
            if (round == 0) started = MPI_Wtime();
            MPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        }
        if (rank == 0) printf("%g\n", (MPI_Wtime() - started) / rounds);
    } else if (rank == 0) {
        puts("0");
        fflush(stdout);
    }
    return MPI_Finalize();
}
