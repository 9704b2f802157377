/* A plain MPI program for 2 ranks, which is built both natively and by `wasmpi cc`.
 * It prints the seconds of one step: `ping-pong BYTES STEPS`, or `stencil SIDE STEPS`. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, side;
static double *old, *next;

static void ping_pong(void) {
    if (rank == 0) MPI_Send(old, side, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(old, side, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(old, side, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void relax(double *restrict to, const double *restrict from, int width) {
    for (int x = 1; x < width - 1; x++)
        to[x] = 0.25 * (from[x - 1] + from[x + 1] + from[x - width] + from[x + width]);
}

/* One step of Jacobi's method on half of a square, with a row of halo above and below. */
static void stencil(void) {
    int rows = side / 2, own = rank ? 1 : rows, halo = rank ? 0 : rows + 1;
    MPI_Sendrecv(old + own * side, side, MPI_DOUBLE, 1 - rank, 0, old + halo * side, side, MPI_DOUBLE,
                 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int y = 1; y <= rows; y++) relax(next + y * side, old + y * side, side);
    double *swapped = old;
    old = next;
    next = swapped;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    void (*step)(void) = strcmp(argv[1], "stencil") ? ping_pong : stencil;
    side = atoi(argv[2]);
    int steps = atoi(argv[3]), count = step == stencil ? (side / 2 + 2) * side : side / 8;
    old = malloc(count * sizeof *old);
    next = malloc(count * sizeof *next);
    for (int i = 0; i < count; i++) old[i] = next[i] = 1 + i % 7;
    for (int i = 0; i <= steps / 10; i++) step();
    double start = MPI_Wtime();
    for (int i = 0; i < steps; i++) step();
    if (rank == 0) printf("%g\n", (MPI_Wtime() - start) / steps);
    return MPI_Finalize();
}
