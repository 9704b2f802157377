#include <mpi.h>

/* A macro whose value differs between MPIs. */
void *const wasmpi_in_place = MPI_IN_PLACE;
