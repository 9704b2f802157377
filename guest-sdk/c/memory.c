/* Copies and fills by WebAssembly's own instructions, where older C libraries go word by word.
 *
 * Only this file is compiled with those instructions. With them, clang 14 makes `errno` a
 * thread-local variable, which in its C library it is not. */
#include <stddef.h>

#define BULK __attribute__((weak, target("bulk-memory,simd128")))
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

/* The instruction is a call of the host, which takes longer than a loop does up to here. */
enum { SHORT_BYTES = 512 };

/* Volatile, or the compiler would turn the loops back into the instruction. */
typedef char Chunk __attribute__((vector_size(16), aligned(1), may_alias));
#define CHUNK(start, offset) (*(volatile Chunk *)((char *)(start) + (offset)))

BULK void *memmove(void *to, const void *from, size_t bytes) {
    if (bytes > SHORT_BYTES) return __builtin_memmove(to, from, bytes);
    if (bytes > 32) {
        Chunk first = CHUNK(from, 0), last = CHUNK(from, bytes - 16);
        if (to < from)
            for (size_t at = 16; at < bytes - 16; at += 16) CHUNK(to, at) = CHUNK(from, at);
        else
            for (int at = (int)bytes - 32; at > 0; at -= 16) CHUNK(to, at) = CHUNK(from, at);
        CHUNK(to, 0) = first;
        CHUNK(to, bytes - 16) = last;
        return to;
    }
    COPY_ENDS(16)
    COPY_ENDS(8)
    COPY_ENDS(4)
    COPY_ENDS(2)
    COPY_ENDS(1)
    return to;
}

void *memcpy(void *to, const void *from, size_t bytes) __attribute__((weak, alias("memmove")));

BULK void *memset(void *to, int byte, size_t bytes) {
    if (bytes > SHORT_BYTES) return __builtin_memset(to, byte, bytes);
    if (bytes < 16) {
        for (size_t at = 0; at < bytes; at++) ((volatile char *)to)[at] = (char)byte;
        return to;
    }
    Chunk filling = (Chunk){0} + (char)byte;
    for (size_t at = 0; at < bytes - 16; at += 16) CHUNK(to, at) = filling;
    CHUNK(to, bytes - 16) = filling;
    return to;
}
