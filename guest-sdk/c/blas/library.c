/* All of BLAS that there is, as one object. It is weak, so that a program's own routines win. */
#include <cblas.h>
#include <math.h>
#include <wasmpi.h>

#define ROUTINE __attribute__((weak))

/* Where the first element of a vector is. With a negative step that is its far end. */
static ptrdiff_t start_of(int n, int step) { return step < 0 && n > 0 ? (ptrdiff_t)(1 - n) * step : 0; }

#define Real float
#define NAMED(before, after) before##s##after
#include "vectors.c"
#undef Real
#undef NAMED

#define Real double
#define NAMED(before, after) before##d##after
#include "vectors.c"

#include "products.c"
