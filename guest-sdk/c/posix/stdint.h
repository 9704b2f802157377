/* The C library's own, with names of glibc's that programs use. */
#include_next <stdint.h>

#ifndef WASMPI_GLIBC_INTEGERS
#define WASMPI_GLIBC_INTEGERS
typedef __INT32_TYPE__ __int32_t;
typedef __INT64_TYPE__ __int64_t;
typedef __UINT32_TYPE__ __uint32_t;
typedef __UINT64_TYPE__ __uint64_t;
#endif
