/* Copies and fills by WebAssembly's own instructions, where older C libraries go word by word.
 *
 * Only this file is compiled with those instructions. With them, clang 14 makes `errno` a
 * thread-local variable, which in its C library it is not. */
#include <stddef.h>

#define BULK __attribute__((weak, target("bulk-memory")))
/* Copies from `width` to twice as many bytes, as their start and their end. */
#define COPY_ENDS(width)                                                       \
    if (bytes >= width) {                                                      \
        char first[width], last[width];                                        \
        __builtin_memcpy(first, from, width);                                  \
        __builtin_memcpy(last, (const char *)from + bytes - width, width);     \
        __builtin_memcpy(to, first, width);                                    \
        __builtin_memcpy((char *)to + bytes - width, last, width);             \
        return to;                                                             \
    }

/* The instruction is a call of the host, which takes longer than a short copy. */
BULK void *memmove(void *to, const void *from, size_t bytes) {
    if (bytes > 32) return __builtin_memmove(to, from, bytes);
    COPY_ENDS(16)
    COPY_ENDS(8)
    COPY_ENDS(4)
    COPY_ENDS(2)
    COPY_ENDS(1)
    return to;
}

void *memcpy(void *to, const void *from, size_t bytes) __attribute__((weak, alias("memmove")));

BULK void *memset(void *to, int byte, size_t bytes) {
    if (bytes > 32 || bytes < 8) return __builtin_memset(to, byte, bytes);
    size_t offsets[] = {0, bytes > 16 ? 8 : 0, bytes > 16 ? bytes - 16 : 0, bytes - 8};
    for (int i = 0; i < 4; i++) __builtin_memset((char *)to + offsets[i], byte, 8);
    return to;
}
