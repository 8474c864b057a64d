#include "rpc/cork.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local struct {
    bool is_open;
    int fd, held; /* the socket of the burst, or -1, and how many of its writes wait */
    int64_t now, last_write;
} burst = {.fd = -1};

/* If gRPC has closed the socket meanwhile, that has sent the rest. Whatever now has its number is
 * either no TCP socket or one that wants this option anyway. */
void cork_release(void)
{
    if (burst.held)
        setsockopt(burst.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    burst.fd = -1;
    burst.held = 0;
}

bool cork_is_holding(void)
{
    return burst.held;
}

void cork_begin(int64_t now)
{
    if (now - burst.last_write > CORK_GAP)
        cork_release();
    burst.now = now;
    burst.is_open = true;
}

void cork_end(void)
{
    burst.is_open = false;
}

#ifndef WITHOUT_CORK
static bool may_wait(int fd)
{
    burst.last_write = burst.now;
    if (fd != burst.fd) {
        cork_release();
        burst.fd = fd;
        return false;
    }
    burst.held = (burst.held + 1) % (CORK_MOST_HELD + 1);
    return burst.held;
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    if (burst.is_open && may_wait(fd))
        flags |= MSG_MORE;
    return syscall(SYS_sendmsg, fd, message, flags);
}
#endif
