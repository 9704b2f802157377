/* The C library's own, and what it leaves out. These fail, since a guest starts no programs. */
#include_next <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
FILE *popen(const char *, const char *);
int pclose(FILE *);
#ifdef __cplusplus
}
#endif
