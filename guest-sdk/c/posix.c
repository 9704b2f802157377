/* The calls of POSIX that programs expect, and that wasi-libc lacks. A program may define its own. */
#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#include <wasmpi.h>

#define WEAK __attribute__((weak))

WEAK int getpagesize(void) { return 1 << 16; }

WEAK int gethostname(char *name, size_t room) {
    size_t length = wasmpi_processor_name(name, room);
    if (length >= room) return errno = ENAMETOOLONG, -1;
    name[length] = 0;
    return 0;
}

/* A guest's clock starts with it, and it has no other thread. */
WEAK int getrusage(int who, struct rusage *usage) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *usage = (struct rusage){0};
    if (who != RUSAGE_SELF) return 0;
    usage->ru_utime = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    usage->ru_maxrss = (long)__builtin_wasm_memory_size(0) * 64;
    return 0;
}

static int unsupported(void) { return errno = ENOSYS, -1; }

/* Without a command it asks whether there is a shell. */
WEAK int system(const char *command) { return command ? unsupported() : 0; }
WEAK FILE *popen(const char *command, const char *mode) { return unsupported(), NULL; }
WEAK int pclose(FILE *stream) { return unsupported(); }

WEAK int socket(int domain, int type, int protocol) { return unsupported(); }
WEAK int bind(int fd, const struct sockaddr *address, socklen_t length) { return unsupported(); }
WEAK int listen(int fd, int backlog) { return unsupported(); }
WEAK int connect(int fd, const struct sockaddr *address, socklen_t length) { return unsupported(); }
WEAK int getsockname(int fd, struct sockaddr *address, socklen_t *length) { return unsupported(); }
WEAK int setsockopt(int fd, int level, int name, const void *value, socklen_t length) {
    return unsupported();
}

/* For -fstack-protector. The value need not be secret, since it is there to find mistakes. */
WEAK uintptr_t __stack_chk_guard = 0xff0a0d00;
WEAK void __stack_chk_fail(void) { wasmpi_error("a function has written past one of its local arrays"); }
