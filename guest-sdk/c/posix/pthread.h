/* For a C library without this header: locks that one thread never waits for, and no new threads. */
#pragma once
#if __has_include_next(<pthread.h>)
#include_next <pthread.h>
#else
#include <errno.h>
#include <sched.h>
#include <sys/types.h>
#include <time.h>

#define PTHREAD_MUTEX_INITIALIZER {{{0}}}

static __inline int pthread_mutex_init(pthread_mutex_t *m, const pthread_mutexattr_t *a) { return 0; }
static __inline int pthread_mutex_destroy(pthread_mutex_t *mutex) { return 0; }
static __inline int pthread_mutex_lock(pthread_mutex_t *mutex) { return 0; }
static __inline int pthread_mutex_unlock(pthread_mutex_t *mutex) { return 0; }
static __inline int pthread_join(pthread_t thread, void **result) { return ESRCH; }
static __inline int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                   void *(*start)(void *), void *argument) {
    return EAGAIN;
}
#endif
