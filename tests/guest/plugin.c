/* A plug-in that behaves in every way that one can. */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wasmpi_plugin.h>

static int say(const wasmpi_native_call *call, const char *text, int status) {
    memcpy(call->output(call, strlen(text)), text, strlen(text));
    return status;
}

WASMPI_PLUGIN(report) {
    static int calls;
    char text[200];
    snprintf(text, sizeof text, "call %d: %.*s %s %s", ++calls, (int)call->input_len, (const char *)call->input,
             call->gpu_count ? call->gpu_ids[0] : "none", getenv("CUDA_VISIBLE_DEVICES"));
    return say(call, text, 0);
}

WASMPI_PLUGIN(refuse) { return say(call, "singular matrix", 3); }

WASMPI_PLUGIN(crash) { (void)call; puts("last words"); abort(); }

/* Prints more than a pipe holds. */
WASMPI_PLUGIN(chatter) {
    char text[80];
    for (int line = 0; line < 20000; line++) printf("line %d\n", line);
    printf("no end");
    fputs("a warning\n", stderr);
    snprintf(text, sizeof text, "threads %s", getenv("OMP_NUM_THREADS"));
    return say(call, text, 0);
}

static void *listen_for_ever(void *stream) { return fgetc(stream), NULL; }

/* Runs a program that reads stdin, and leaves a thread waiting in a stream. */
WASMPI_PLUGIN(busybody) {
    int ends[2];
    pthread_t thread;
    if (pipe(ends) || pthread_create(&thread, NULL, listen_for_ever, fdopen(ends[0], "r"))) return 1;
    return say(call, "done", system("cat"));
}

/* Crashes, and leaves a child that lasts until its rank has gone. */
WASMPI_PLUGIN(orphan) {
    struct pollfd rank = {1, 0, 0};
    (void)call;
    if (!fork()) _exit(poll(&rank, 1, -1));
    abort();
}

WASMPI_PLUGIN(rocm) {
    char text[200];
    snprintf(text, sizeof text, "%s of %s, %s", call->gpu_count ? call->gpu_ids[0] : "none", getenv("ROCR_VISIBLE_DEVICES"),
             getenv("HIP_VISIBLE_DEVICES") || getenv("CUDA_VISIBLE_DEVICES") ? "among other lists" : "alone");
    return say(call, text, 0);
}

WASMPI_PLUGIN(hang) { (void)call; for (;;) pause(); }

/* Leaves a faulting kernel of the stand-in for CUDA behind, and returns as if all were well. */
WASMPI_PLUGIN(leave_fault) {
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW), *context, *target = (void *)8, *params[] = {&target};
    ((int (*)(unsigned))dlsym(cuda, "cuInit"))(0);
    ((int (*)(void **, int))dlsym(cuda, "cuDevicePrimaryCtxRetain"))(&context, 0);
    ((int (*)(void *))dlsym(cuda, "cuCtxSetCurrent"))(context);
    int (*launch)(const char *, int, int, int, int, int, int, int, void *, void **, void **) = dlsym(cuda, "cuLaunchKernel");
    return say(call, "", launch(".entry poke(", 1, 1, 1, 1, 1, 1, 0, NULL, params, NULL));
}
