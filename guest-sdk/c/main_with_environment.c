/* The start of a program whose `main` has a third parameter, which wasi-libc does not pass. */
#include <wasi/libc-environ.h>

int program_main(int argc, char **argv, char **environment) __asm__("main");

int __main_argc_argv(int argc, char **argv) {
    __wasilibc_ensure_environ();
    extern char **__wasilibc_environ;
    return program_main(argc, argv, __wasilibc_environ);
}
