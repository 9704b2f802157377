/* Checks each routine of cblas.h against plain loops, on small whole numbers, whose sums are exact. */
#include <assert.h>
#include <cblas.h>
#include <complex.h>
#include <math.h>
#include <stdio.h>

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *,
            const double *, const int *, const double *, const int *, const double *, double *, const int *);
void dgemv_(const char *, const int *, const int *, const double *, const double *, const int *,
            const double *, const int *, const double *, double *, const int *);
double ddot_(const int *, const double *, const int *, const double *, const int *);
int idamax_(const int *, const double *, const int *);

enum { M = 5, N = 3, K = 7, LD = 9, ROOM = LD * LD };

static double complex element(int at) { return at * 7 % 11 - 5 + (at * 3 % 5 - 2) * I; }

static int place(CBLAS_ORDER order, CBLAS_TRANSPOSE op, int row, int column) {
    return (order == CblasRowMajor) == (op == CblasNoTrans) ? row * LD + column : column * LD + row;
}

#define TAKEN(T, op, value) (T)(op == CblasConjTrans ? conj(value) : value)

#define CHECK_PRODUCTS(p, T, pass)                                                                  \
    {                                                                                               \
        T a[ROOM], b[ROOM], c[ROOM], y[ROOM], alpha = (T)(2 - I), beta = (T)(-3 + I);               \
        for (int at = 0; at < ROOM; at++)                                                           \
            a[at] = (T)element(at), b[at] = (T)element(at + 1), c[at] = y[at] = (T)element(at + 2); \
        cblas_##p##gemm(order, op_a, op_b, M, N, K, pass alpha, a, LD, b, LD, pass beta, c, LD);    \
        cblas_##p##gemv(order, op_a, op_a == CblasNoTrans ? M : K, op_a == CblasNoTrans ? K : M,    \
                        pass alpha, a, LD, b, -2, pass beta, y, 3);                                 \
        for (int i = 0; i < M; i++)                                                                 \
            for (int j = 0; j < N; j++) {                                                           \
                T sum = 0, with_vector = 0;                                                         \
                for (int q = 0; q < K; q++) {                                                       \
                    T left = TAKEN(T, op_a, a[place(order, op_a, i, q)]);                           \
                    sum += left * TAKEN(T, op_b, b[place(order, op_b, q, j)]);                      \
                    with_vector += left * b[2 * (K - 1 - q)];                                       \
                }                                                                                   \
                int at = place(order, CblasNoTrans, i, j);                                          \
                assert(c[at] == alpha * sum + beta * (T)element(at + 2));                           \
                assert(y[3 * i] == alpha * with_vector + beta * (T)element(3 * i + 2));             \
            }                                                                                       \
    }

#define CHECK_VECTORS(p, T, huge)                                                                   \
    {                                                                                               \
        T x[] = {3, 9, -4, 9, 0}, y[] = {1, 2, 3}, large[] = {3 * huge, 4 * huge};                  \
        assert(cblas_##p##asum(3, x, 2) == 7 && cblas_##p##nrm2(3, x, 2) == 5);                     \
        assert(cblas_##p##nrm2(2, large, 1) == 5 * huge && cblas_i##p##amax(3, x, 2) == 1);         \
        assert(cblas_##p##dot(3, x, -2, y, 1) == 1 && cblas_##p##dot(3, x, 1, y, 1) == 9);          \
        cblas_##p##axpy(3, 2, x, 2, y, -1);                                                         \
        cblas_##p##scal(2, 10, y, 2);                                                               \
        assert(y[0] == 10 && y[1] == -6 && y[2] == 90);                                             \
        cblas_##p##swap(2, x, 1, y, 1);                                                             \
        cblas_##p##copy(1, x + 1, 1, y + 2, 1);                                                     \
        assert(x[0] == 10 && y[0] == 3 && y[1] == 9 && y[2] == -6);                                 \
    }

int main(int count, char **words) {
    for (CBLAS_ORDER order = CblasRowMajor; order <= CblasColMajor; order++)
        for (CBLAS_TRANSPOSE op_a = CblasNoTrans; op_a <= CblasConjTrans; op_a++)
            for (CBLAS_TRANSPOSE op_b = CblasNoTrans; op_b <= CblasConjTrans; op_b++) {
                CHECK_PRODUCTS(s, float, )
                CHECK_PRODUCTS(d, double, )
                CHECK_PRODUCTS(c, float complex, &)
                CHECK_PRODUCTS(z, double complex, &)
            }
    CHECK_VECTORS(s, float, 0x1p100f)
    CHECK_VECTORS(d, double, 0x1p1000)

    const double a[] = {1, 2, 3, 4}, one = 1, zero = 0;
    double c[] = {NAN, NAN, NAN, NAN};
    const int step = 1, two = 2, ld = count > 1 ? 1 : 2;
    dgemm_("t", "N", &two, &two, &two, &one, a, &ld, a, &two, &zero, c, &two);
    assert(c[0] == 5 && c[1] == 11 && c[2] == 11 && c[3] == 25);
    dgemv_("N", &two, &two, &one, a, &two, a, &step, &zero, c, &step);
    assert(c[0] == 7 && c[1] == 10 && ddot_(&two, a, &step, c, &step) == 27 && idamax_(&two, c, &step) == 2);
    puts("all as defined");
}
