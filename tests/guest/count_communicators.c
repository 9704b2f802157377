/* Preloaded into a worker, this logs + for each communicator that MPI makes and - for each that
 * it frees, through MPI's profiling interface. Every MPI's handles fit in a pointer. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Weak, since the worker's own children need not have MPI. */
__attribute__((weak)) int PMPI_Comm_create_group(void *communicator, void *group, int tag, void *made);
__attribute__((weak)) int PMPI_Comm_free(void *communicator);

static void note(char sign) {
    int log = open(getenv("COMMUNICATOR_LOG"), O_WRONLY | O_APPEND);
    if (write(log, &sign, 1) != 1) abort();
    close(log);
}

int MPI_Comm_create_group(void *communicator, void *group, int tag, void *made) {
    note('+');
    return PMPI_Comm_create_group(communicator, group, tag, made);
}

int MPI_Comm_free(void *communicator) {
    note('-');
    return PMPI_Comm_free(communicator);
}
