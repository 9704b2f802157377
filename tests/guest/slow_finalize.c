/* Preloaded into a worker, it is an MPI that takes very long to end. */
#include <unistd.h>

int MPI_Finalize(void) {
    for (;;) pause();
}
