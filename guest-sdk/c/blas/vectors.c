/* The routines on vectors of `Real`, which memory holds back more than WebAssembly does. */

/* Does something for each index `i` of x and `j` of y. The first loop can be vectorised. */
#define FOR_EACH_PAIR(statement)                                                                    \
    if (incx == 1 && incy == 1)                                                                     \
        for (int i = 0, j = 0; i < n; i++, j++) statement;                                          \
    else                                                                                            \
        for (ptrdiff_t left = n, i = start_of(n, incx), j = start_of(n, incy); left > 0;            \
             left--, i += incx, j += incy)                                                          \
            statement

ROUTINE void NAMED(cblas_, axpy)(int n, Real alpha, const Real *x, int incx, Real *y, int incy) {
    if (alpha == 0) return;
    FOR_EACH_PAIR(y[j] += alpha * x[i]);
}

ROUTINE void NAMED(cblas_, copy)(int n, const Real *x, int incx, Real *y, int incy) {
    FOR_EACH_PAIR(y[j] = x[i]);
}

ROUTINE void NAMED(cblas_, swap)(int n, Real *x, int incx, Real *y, int incy) {
    Real kept;
    FOR_EACH_PAIR((kept = x[i], x[i] = y[j], y[j] = kept));
}

ROUTINE Real NAMED(cblas_, dot)(int n, const Real *x, int incx, const Real *y, int incy) {
#pragma clang fp reassociate(on)
    Real sum = 0;
    FOR_EACH_PAIR(sum += x[i] * y[j]);
    return sum;
}

ROUTINE void NAMED(cblas_, scal)(int n, Real alpha, Real *x, int incx) {
    for (int i = 0; i < n && incx > 0; i++) x[i * incx] *= alpha;
}

ROUTINE Real NAMED(cblas_, asum)(int n, const Real *x, int incx) {
    Real sum = 0;
    for (int i = 0; i < n && incx > 0; i++) sum += fabs(x[i * incx]);
    return sum;
}

ROUTINE CBLAS_INDEX NAMED(cblas_i, amax)(int n, const Real *x, int incx) {
    int largest = 0;
    for (int i = 1; i < n && incx > 0; i++)
        if (fabs(x[i * incx]) > fabs(x[largest * incx])) largest = i;
    return largest;
}

ROUTINE Real NAMED(cblas_, nrm2)(int n, const Real *x, int incx) {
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

ROUTINE void NAMED(, axpy_)(const int *n, const Real *alpha, const Real *x, const int *incx, Real *y,
                            const int *incy) {
    NAMED(cblas_, axpy)(*n, *alpha, x, *incx, y, *incy);
}

ROUTINE void NAMED(, copy_)(const int *n, const Real *x, const int *incx, Real *y, const int *incy) {
    NAMED(cblas_, copy)(*n, x, *incx, y, *incy);
}

ROUTINE void NAMED(, swap_)(const int *n, Real *x, const int *incx, Real *y, const int *incy) {
    NAMED(cblas_, swap)(*n, x, *incx, y, *incy);
}

ROUTINE Real NAMED(, dot_)(const int *n, const Real *x, const int *incx, const Real *y, const int *incy) {
    return NAMED(cblas_, dot)(*n, x, *incx, y, *incy);
}

ROUTINE void NAMED(, scal_)(const int *n, const Real *alpha, Real *x, const int *incx) {
    NAMED(cblas_, scal)(*n, *alpha, x, *incx);
}

ROUTINE Real NAMED(, asum_)(const int *n, const Real *x, const int *incx) {
    return NAMED(cblas_, asum)(*n, x, *incx);
}

ROUTINE Real NAMED(, nrm2_)(const int *n, const Real *x, const int *incx) {
    return NAMED(cblas_, nrm2)(*n, x, *incx);
}

ROUTINE int NAMED(i, amax_)(const int *n, const Real *x, const int *incx) {
    return *n > 0 && *incx > 0 ? (int)NAMED(cblas_i, amax)(*n, x, *incx) + 1 : 0;
}
