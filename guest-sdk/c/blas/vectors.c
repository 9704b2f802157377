/* The routines on vectors of `Real`. Memory holds them back, so the host would be no quicker.
 *
 * Each is one static function under its two names, since a program may define either by the other. */

/* Does something for each index `i` of x and `j` of y. The first loop can be vectorised. */
#define FOR_EACH_PAIR(statement)                                                                    \
    if (incx == 1 && incy == 1)                                                                     \
        for (int i = 0, j = 0; i < n; i++, j++) statement;                                          \
    else                                                                                            \
        for (ptrdiff_t left = n, i = start_of(n, incx), j = start_of(n, incy); left > 0;            \
             left--, i += incx, j += incy)                                                          \
            statement

/* A routine's C name and its Fortran name, each with its parameters and what it passes on of them. */
#define EXPORT(Result, name, c_parameters, c_arguments, fortran_parameters, fortran_arguments)      \
    ROUTINE Result NAMED(cblas_, name) c_parameters { return NAMED(, name) c_arguments; }           \
    ROUTINE Result NAMED(, name##_) fortran_parameters { return NAMED(, name) fortran_arguments; }
#define EXPORT_OF_ONE(name)                                                                         \
    EXPORT(Real, name, (int n, const Real *x, int incx), (n, x, incx),                              \
           (const int *n, const Real *x, const int *incx), (*n, x, *incx))
#define EXPORT_OF_TWO(Result, name, X, Y)                                                           \
    EXPORT(Result, name, (int n, X *x, int incx, Y *y, int incy), (n, x, incx, y, incy),            \
           (const int *n, X *x, const int *incx, Y *y, const int *incy), (*n, x, *incx, y, *incy))

static void NAMED(, axpy)(int n, Real alpha, const Real *x, int incx, Real *y, int incy) {
    if (alpha == 0) return;
    FOR_EACH_PAIR(y[j] += alpha * x[i]);
}
EXPORT(void, axpy, (int n, Real alpha, const Real *x, int incx, Real *y, int incy),
       (n, alpha, x, incx, y, incy),
       (const int *n, const Real *alpha, const Real *x, const int *incx, Real *y, const int *incy),
       (*n, *alpha, x, *incx, y, *incy))

static void NAMED(, copy)(int n, const Real *x, int incx, Real *y, int incy) {
    FOR_EACH_PAIR(y[j] = x[i]);
}
EXPORT_OF_TWO(void, copy, const Real, Real)

static void NAMED(, swap)(int n, Real *x, int incx, Real *y, int incy) {
    Real kept;
    FOR_EACH_PAIR((kept = x[i], x[i] = y[j], y[j] = kept));
}
EXPORT_OF_TWO(void, swap, Real, Real)

static Real NAMED(, dot)(int n, const Real *x, int incx, const Real *y, int incy) {
#pragma clang fp reassociate(on)
    Real sum = 0;
    FOR_EACH_PAIR(sum += x[i] * y[j]);
    return sum;
}
EXPORT_OF_TWO(Real, dot, const Real, const Real)

static void NAMED(, scal)(int n, Real alpha, Real *x, int incx) {
    for (int i = 0; i < n && incx > 0; i++) x[i * incx] *= alpha;
}
EXPORT(void, scal, (int n, Real alpha, Real *x, int incx), (n, alpha, x, incx),
       (const int *n, const Real *alpha, Real *x, const int *incx), (*n, *alpha, x, *incx))

static Real NAMED(, asum)(int n, const Real *x, int incx) {
    Real sum = 0;
    for (int i = 0; i < n && incx > 0; i++) sum += fabs(x[i * incx]);
    return sum;
}
EXPORT_OF_ONE(asum)

static Real NAMED(, nrm2)(int n, const Real *x, int incx) {
    if (n <= 0) return 0;
    x += start_of(n, incx);
    double sum = 0;
    for (int i = 0; i < n; i++) sum += (double)x[i * incx] * x[i * incx];
    if (isnan(sum) || (isfinite(sum) && sum > 0x1p-900)) return sqrt(sum);
    /* Some squares were out of range. */
    double norm = 0;
    for (int i = 0; i < n; i++) norm = hypot(norm, x[i * incx]);
    return norm;
}
EXPORT_OF_ONE(nrm2)

static int NAMED(i, amax)(int n, const Real *x, int incx) {
    int largest = 0;
    for (int i = 1; i < n && incx > 0; i++)
        if (fabs(x[i * incx]) > fabs(x[largest * incx])) largest = i;
    return largest;
}

ROUTINE CBLAS_INDEX NAMED(cblas_i, amax)(int n, const Real *x, int incx) { return NAMED(i, amax)(n, x, incx); }

ROUTINE int NAMED(i, amax_)(const int *n, const Real *x, const int *incx) {
    return *n > 0 && *incx > 0 ? NAMED(i, amax)(*n, x, *incx) + 1 : 0;
}

/* A product whose B is one column. It goes through A as that lies, by its rows or by its columns. */
static void NAMED(, multiply_column)(const wasmpi_product *product, Real alpha, Real beta) {
    const Real *a = product->a.first, *x = product->b.first;
    Real *y = (Real *)product->c.first;
    int m = product->m, k = product->k, down = product->a.row_stride, across = product->a.column_stride;
    int incx = product->b.row_stride, incy = product->c.row_stride;
    for (int i = 0; i < m; i++) y[i * incy] = beta == 0 ? 0 : beta * y[i * incy];
    if (alpha == 0) return;
    if (across == 1)
        for (int i = 0; i < m; i++)
            y[i * incy] += alpha * NAMED(, dot)(k, a + i * down, 1, x - start_of(k, incx), incx);
    else
        for (int j = 0; j < k; j++) {
            Real scale = alpha * x[j * incx];
            for (int i = 0; i < m; i++) y[i * incy] += scale * a[j * across + i];
        }
}
