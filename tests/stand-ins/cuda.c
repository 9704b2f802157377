/* A stand-in for libcuda.so.1 with 128 MiB of memory, for machines without a GPU. It runs the tests'
 * kernels as C, and is strict where the driver is: initialisation, the current context, visible
 * devices, ranges, uninitialised memory, and faults that show late and then stay. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101,
       INVALID_CONTEXT = 201, INVALID_PTX = 218, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700 };
enum { MOST = 64 };

static int devices, contexts[MOST], *current, fault, endless, raised_shared;
static const char *raised_function;
static struct { char *start; size_t len; } blocks[MOST];
static size_t used;

#define READY() do { if (!devices) return NOT_INITIALIZED; if (!current) return INVALID_CONTEXT; } while (0)
#define SYNCHRONIZE() do { READY(); while (endless) pause(); if (fault) return fault; } while (0)

static int is_allocated(const void *address, size_t len) {
    for (int i = 0; i < MOST; i++)
        if (blocks[i].start && (char *)address >= blocks[i].start && (char *)address + len <= blocks[i].start + blocks[i].len) return 1;
    return 0;
}

int cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (flags) return INVALID_VALUE;
    if (!visible || !*visible) return NO_DEVICE;
    for (devices = 1; *visible; visible++) devices += *visible == ',';
    return OK;
}

/* It does not know every code, as a program may meet a newer driver's. */
int cuGetErrorName(int code, const char **name) {
    *name = code == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : code == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
    return *name ? OK : INVALID_VALUE;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return !devices ? NOT_INITIALIZED : ordinal >= 0 && ordinal < devices ? OK : INVALID_DEVICE;
}

int cuDevicePrimaryCtxRetain(int **context, int device) {
    *context = &contexts[device];
    contexts[device] = 1;
    return device < devices ? OK : INVALID_DEVICE;
}

int cuDeviceGetCount(int *count) { *count = devices; return devices ? OK : NOT_INITIALIZED; }

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *flags = 0;
    *active = contexts[device];
    return device < devices ? OK : INVALID_DEVICE;
}

int cuCtxSetCurrent(int *context) { current = context; return devices ? OK : NOT_INITIALIZED; }

int cuCtxSynchronize(void) { SYNCHRONIZE(); return OK; }

int cuMemAlloc_v2(char **address, size_t len) {
    READY();
    if (!len) return INVALID_VALUE;
    for (int i = 0; i < MOST && len <= (128u << 20) - used; i++) {
        if (blocks[i].start) continue;
        *address = blocks[i].start = memset(malloc(len), 0xcd, len < 4096 ? len : 4096);
        used += blocks[i].len = len;
        return OK;
    }
    return OUT_OF_MEMORY;
}

int cuMemFree_v2(char *address) {
    SYNCHRONIZE();
    for (int i = 0; i < MOST; i++) {
        if (blocks[i].start != address) continue;
        free(address);
        blocks[i].start = NULL;
        used -= blocks[i].len;
        return OK;
    }
    return INVALID_VALUE;
}

int cuMemsetD8_v2(char *to, unsigned char value, size_t len) {
    READY();
    return is_allocated(to, len) ? (memset(to, value, len), OK) : INVALID_VALUE;
}

int cuMemcpyHtoD_v2(char *to, const void *from, size_t len) {
    SYNCHRONIZE();
    return is_allocated(to, len) ? (memcpy(to, from, len), OK) : INVALID_VALUE;
}

int cuMemcpyDtoH_v2(void *to, const char *from, size_t len) {
    SYNCHRONIZE();
    return is_allocated(from, len) ? (memcpy(to, from, len), OK) : INVALID_VALUE;
}

int cuModuleLoadDataEx(char **module, const char *image, unsigned count, int *options, void **values) {
    READY();
    if (strstr(image, ".version") && !strstr(image, "nonsense")) return *module = strdup(image), OK;
    if (count == 2 && options[0] == 5 && options[1] == 6)
        snprintf(values[0], (size_t)values[1], "ptxas application ptx input; fatal : Parsing error");
    return INVALID_PTX;
}

int cuModuleUnload(char *module) { READY(); raised_function = NULL; free(module); return OK; }

int cuModuleGetFunction(char **function, char *module, const char *name) {
    char entry[80];
    READY();
    snprintf(entry, sizeof entry, ".entry %s(", name);
    return (*function = strstr(module, entry)) ? OK : NOT_FOUND;
}

static int static_shared(const char *function) {
    const char *declared = strstr(function, ".shared .align");
    return declared && declared < strchr(function, '}') ? atoi(strchr(declared, '[') + 1) : 0;
}

int cuFuncSetAttribute(const char *function, int attribute, int value) {
    if (attribute != 8 || value > (99 << 10) - static_shared(function)) return INVALID_VALUE;
    raised_function = function;
    raised_shared = value;
    return OK;
}

int cuFuncGetParamInfo(const char *function, size_t index, size_t *offset, size_t *size) {
    const char *param = function, *end = strchr(function, ')');
    for (size_t i = 0; i <= index; i++)
        if (!(param = strstr(param + 1, ".param ")) || param > end) return INVALID_VALUE;
    *offset = 8 * index;
    *size = atoi(param + strlen(".param .u")) / 8;
    return OK;
}

int cuLaunchKernel(const char *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void *stream, void **params, void **extra) {
    READY();
    int shared_allowed = function == raised_function ? raised_shared : (48 << 10) - static_shared(function);
    if (!gx || !gy || !gz || !bx || !by || !bz || bx * by * bz > 1024 || shared > (unsigned)shared_allowed || stream || extra) return INVALID_VALUE;
    if (!strncmp(function, ".entry spin(", 12)) endless = 1;
    if (!strncmp(function, ".entry poke(", 12) && !is_allocated(*(void **)params[0], 4)) fault = ILLEGAL_ADDRESS;
    if (!strncmp(function, ".entry saxpy(", 13)) {
        uint32_t n = *(uint32_t *)params[0];
        float a = *(float *)params[1], *x = *(float **)params[2], *y = *(float **)params[3];
        if (!is_allocated(x, 4ul * n) || !is_allocated(y, 4ul * n)) fault = ILLEGAL_ADDRESS;
        for (size_t i = 0; !fault && i < n && i < (size_t)gx * bx; i++) y[i] = fmaf(a, x[i], y[i]);
    }
    return OK;
}
