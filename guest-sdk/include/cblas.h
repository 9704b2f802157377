/* The part of BLAS that `wasmpi cc` has. The host computes its matrix products.
 *
 * Each routine is also there by its Fortran name, such as dgemm_, which a program declares itself. */

/* A program's own header wins, although zig is told of this folder first. */
#if __has_include_next(<cblas.h>)
#include_next <cblas.h>
#elif !defined(WASMPI_CBLAS_H)
#define WASMPI_CBLAS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum CBLAS_ORDER { CblasRowMajor = 101, CblasColMajor } CBLAS_ORDER;
typedef enum CBLAS_TRANSPOSE { CblasNoTrans = 111, CblasTrans, CblasConjTrans, CblasConjNoTrans } CBLAS_TRANSPOSE;
/* These three are for routines that a program brings. */
typedef enum CBLAS_UPLO { CblasUpper = 121, CblasLower } CBLAS_UPLO;
typedef enum CBLAS_DIAG { CblasNonUnit = 131, CblasUnit } CBLAS_DIAG;
typedef enum CBLAS_SIDE { CblasLeft = 141, CblasRight } CBLAS_SIDE;
#define CBLAS_LAYOUT CBLAS_ORDER
#define CBLAS_INDEX size_t

/* For a letter, the type of a matrix's elements, and that by which a scale is passed. */
#define WASMPI_BLAS_PRODUCTS_(p, Element, Scale)                                                    \
    void cblas_##p##gemm(CBLAS_ORDER order, CBLAS_TRANSPOSE op_a, CBLAS_TRANSPOSE op_b, int m,      \
                         int n, int k, Scale alpha, const Element *a, int lda, const Element *b,    \
                         int ldb, Scale beta, Element *c, int ldc);                                 \
    void cblas_##p##gemv(CBLAS_ORDER order, CBLAS_TRANSPOSE op_a, int m, int n, Scale alpha,        \
                         const Element *a, int lda, const Element *x, int incx, Scale beta,         \
                         Element *y, int incy);

#define WASMPI_BLAS_VECTORS_(p, Real)                                                               \
    Real cblas_##p##asum(int n, const Real *x, int incx);                                           \
    void cblas_##p##axpy(int n, Real alpha, const Real *x, int incx, Real *y, int incy);            \
    void cblas_##p##copy(int n, const Real *x, int incx, Real *y, int incy);                        \
    Real cblas_##p##dot(int n, const Real *x, int incx, const Real *y, int incy);                   \
    Real cblas_##p##nrm2(int n, const Real *x, int incx);                                           \
    void cblas_##p##scal(int n, Real alpha, Real *x, int incx);                                     \
    void cblas_##p##swap(int n, Real *x, int incx, Real *y, int incy);                              \
    CBLAS_INDEX cblas_i##p##amax(int n, const Real *x, int incx);

WASMPI_BLAS_PRODUCTS_(s, float, float)
WASMPI_BLAS_PRODUCTS_(d, double, double)
WASMPI_BLAS_PRODUCTS_(c, void, const void *)
WASMPI_BLAS_PRODUCTS_(z, void, const void *)
WASMPI_BLAS_VECTORS_(s, float)
WASMPI_BLAS_VECTORS_(d, double)

#ifdef __cplusplus
}
#endif
#endif
