/* gemm and gemv, as products. The host computes all but those of a real matrix and a vector. */

static void require(bool is_met, const char *routine, const char *what) {
    char message[200];
    if (is_met) return;
    snprintf(message, sizeof message, "%s: %s", routine, what);
    wasmpi_fail(message, strlen(message));
}

static bool is_transposed(CBLAS_TRANSPOSE op) { return op == CblasTrans || op == CblasConjTrans; }

/* A matrix that has so many rows and columns after `op`. `too_small` is the error for its `ld`. */
static wasmpi_matrix matrix(const char *routine, CBLAS_ORDER order, CBLAS_TRANSPOSE op, int rows,
                            int columns, const void *first, int ld, const char *too_small) {
    require(order == CblasRowMajor || order == CblasColMajor, routine,
            "the order is neither CblasRowMajor nor CblasColMajor");
    require(op >= CblasNoTrans && op <= CblasConjNoTrans, routine, "a transposition is none of N, T and C");
    require(rows >= 0 && columns >= 0, routine, "a size is negative");
    bool is_by_rows = (order == CblasRowMajor) != is_transposed(op);
    require(ld >= (is_by_rows ? columns : rows), routine, too_small);
    return (wasmpi_matrix){first, is_by_rows ? ld : 1, is_by_rows ? 1 : ld, op >= CblasConjTrans};
}

static wasmpi_matrix column(const char *routine, wasmpi_scalar kind, int n, const void *x, int step) {
    static const ptrdiff_t BYTES[] = {4, 8, 8, 16};
    require(step != 0, routine, "an increment is 0");
    return (wasmpi_matrix){(const char *)x + start_of(n, step) * BYTES[kind], step, 0, false};
}

static void widen(wasmpi_scalar kind, const void *scale, double wide[2]) {
    bool is_single = kind == WASMPI_REAL_F32 || kind == WASMPI_COMPLEX_F32;
    for (int part = 0; part < (kind >= WASMPI_COMPLEX_F32 ? 2 : 1); part++)
        wide[part] = is_single ? ((const float *)scale)[part] : ((const double *)scale)[part];
}

static void multiply(wasmpi_product product, const void *alpha, const void *beta) {
    widen(product.kind, alpha, product.alpha);
    widen(product.kind, beta, product.beta);
    wasmpi_matrix_product(&product);
}

static void gemm(const char *routine, wasmpi_scalar kind, CBLAS_ORDER order, CBLAS_TRANSPOSE op_a,
                 CBLAS_TRANSPOSE op_b, int m, int n, int k, const void *alpha, const void *a, int lda,
                 const void *b, int ldb, const void *beta, void *c, int ldc) {
    wasmpi_product product = {.kind = kind, .m = m, .n = n, .k = k};
    product.a = matrix(routine, order, op_a, m, k, a, lda, "lda is too small");
    product.b = matrix(routine, order, op_b, k, n, b, ldb, "ldb is too small");
    product.c = matrix(routine, order, CblasNoTrans, m, n, c, ldc, "ldc is too small");
    multiply(product, alpha, beta);
}

static void gemv(const char *routine, wasmpi_scalar kind, CBLAS_ORDER order, CBLAS_TRANSPOSE op, int m,
                 int n, const void *alpha, const void *a, int lda, const void *x, int incx,
                 const void *beta, void *y, int incy) {
    int rows = is_transposed(op) ? n : m, columns = is_transposed(op) ? m : n;
    wasmpi_product product = {.kind = kind, .m = rows, .n = 1, .k = columns};
    product.a = matrix(routine, order, op, rows, columns, a, lda, "lda is too small");
    product.b = column(routine, kind, columns, x, incx);
    product.c = column(routine, kind, rows, y, incy);
    /* Unlike gemm, it leaves y as it is if there is nothing to add. */
    if (columns == 0) return;
    if (kind == WASMPI_REAL_F32) smultiply_column(&product, *(const float *)alpha, *(const float *)beta);
    else if (kind == WASMPI_REAL_F64) dmultiply_column(&product, *(const double *)alpha, *(const double *)beta);
    else multiply(product, alpha, beta);
}

static CBLAS_TRANSPOSE op_of(const char *letter) {
    switch (*letter) {
    case 'N': case 'n': return CblasNoTrans;
    case 'T': case 't': return CblasTrans;
    case 'C': case 'c': return CblasConjTrans;
    default: return (CBLAS_TRANSPOSE)0;
    }
}

/* `address` is what makes a pointer of a Scale. */
#define PRODUCTS(p, kind, Element, Scale, address)                                                  \
    ROUTINE void cblas_##p##gemm(CBLAS_ORDER order, CBLAS_TRANSPOSE op_a, CBLAS_TRANSPOSE op_b,     \
                                 int m, int n, int k, Scale alpha, const Element *a, int lda,       \
                                 const Element *b, int ldb, Scale beta, Element *c, int ldc) {      \
        gemm(__func__, kind, order, op_a, op_b, m, n, k, address alpha, a, lda, b, ldb,             \
             address beta, c, ldc);                                                                 \
    }                                                                                               \
    ROUTINE void cblas_##p##gemv(CBLAS_ORDER order, CBLAS_TRANSPOSE op, int m, int n, Scale alpha,  \
                                 const Element *a, int lda, const Element *x, int incx, Scale beta, \
                                 Element *y, int incy) {                                            \
        gemv(__func__, kind, order, op, m, n, address alpha, a, lda, x, incx, address beta, y,      \
             incy);                                                                                 \
    }                                                                                               \
    ROUTINE void p##gemm_(const char *op_a, const char *op_b, const int *m, const int *n,           \
                          const int *k, const void *alpha, const void *a, const int *lda,           \
                          const void *b, const int *ldb, const void *beta, void *c,                 \
                          const int *ldc) {                                                         \
        gemm(__func__, kind, CblasColMajor, op_of(op_a), op_of(op_b), *m, *n, *k, alpha, a, *lda,   \
             b, *ldb, beta, c, *ldc);                                                               \
    }                                                                                               \
    ROUTINE void p##gemv_(const char *op, const int *m, const int *n, const void *alpha,            \
                          const void *a, const int *lda, const void *x, const int *incx,            \
                          const void *beta, void *y, const int *incy) {                             \
        gemv(__func__, kind, CblasColMajor, op_of(op), *m, *n, alpha, a, *lda, x, *incx, beta, y,   \
             *incy);                                                                                \
    }

PRODUCTS(s, WASMPI_REAL_F32, float, float, &)
PRODUCTS(d, WASMPI_REAL_F64, double, double, &)
PRODUCTS(c, WASMPI_COMPLEX_F32, void, const void *, )
PRODUCTS(z, WASMPI_COMPLEX_F64, void, const void *, )
