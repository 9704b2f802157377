/* The C library's own, and what it leaves out. These fail, since a guest has no network. */
#include_next <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif
int socket(int, int, int);
int bind(int, const struct sockaddr *, socklen_t);
int listen(int, int);
int connect(int, const struct sockaddr *, socklen_t);
int getsockname(int, struct sockaddr *, socklen_t *);
int setsockopt(int, int, int, const void *, socklen_t);
#ifdef __cplusplus
}
#endif
