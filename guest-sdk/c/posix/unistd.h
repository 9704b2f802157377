/* The C library's own, and what it leaves out. */
#include_next <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif
int getpagesize(void);
#ifdef __cplusplus
}
#endif
