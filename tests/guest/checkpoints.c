/* An MPI program that sums numbers in steps, and gives up once at the step in its argument. */
#include <mpi.h>
#include <wasmpi.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    struct {
        int step, sum;
    } state = {0, rank};
    bool has_resumed = wasmpi_checkpoint_load("step and sum", &state, sizeof state);
    int first = state.step;
    while (state.step < 10) {
        if (!has_resumed && state.step == atoi(argv[1])) return 3;
        int all;
        MPI_Allreduce(&state.sum, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        state.sum = all + rank + ++state.step;
        if (wasmpi_checkpoint_due()) wasmpi_checkpoint_save("step and sum", &state, sizeof state);
    }
    if (rank == 0) printf("%d from step %d", state.sum, first);
    return MPI_Finalize();
}
