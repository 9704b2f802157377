/* The MPI library as one unit, so that a program sees no names of it but MPI's own. */
#include "internal.h"

#include "errors.c"
#include "attributes.c"
#include "info.c"
#include "datatypes.c"
#include "type_constructors.c"
#include "packing.c"
#include "operations.c"
#include "groups.c"
#include "transfers.c"
#include "requests.c"
#include "messages.c"
#include "agreement.c"
#include "exchanges.c"
#include "reductions.c"
#include "communicators.c"
#include "cartesian.c"
#include "environment.c"

#pragma clang diagnostic ignored "-Wc2x-extensions"
#define WASMPI_FUNCTION(result, name, parameters) \
    result PMPI_##name parameters { end_task("MPI_" #name " is not in wasmpi's MPI"); }
#include <mpi/absent.h>
#undef WASMPI_FUNCTION

/* Weak, so that a profiler or a program may define any of them itself. */
#define WASMPI_FUNCTION(result, name, parameters) \
    result MPI_##name parameters __attribute__((weak, alias("PMPI_" #name)));
#include <mpi/absent.h>
#include <mpi/present.h>
