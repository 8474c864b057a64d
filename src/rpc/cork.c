#include "rpc/cork.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/macros.h"

static _Thread_local struct {
    bool is_open;
    int fd;           /* the socket of the burst, or -1 */
    int writes, held; /* to it; and how many of them wait */
    int expected;     /* replies */
    int64_t now, last_write;
} burst = {.fd = -1};

/* If gRPC has closed the socket meanwhile, that has sent the rest. Whatever now has its number is
 * either no TCP socket or one that wants this option anyway. */
static void end_burst(void)
{
    if (burst.held)
        setsockopt(burst.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    burst.fd = -1;
    burst.writes = burst.held = 0;
}

void cork_release(void)
{
    end_burst();
    burst.expected = 0;
}

bool cork_is_holding(void)
{
    return burst.held;
}

void cork_expect(int change)
{
    burst.expected = MAX(burst.expected + change, 0);
}

void cork_begin(int64_t now)
{
    if (now - burst.last_write > CORK_GAP)
        end_burst();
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
    if (fd != burst.fd)
        end_burst();
    burst.fd = fd;
    burst.last_write = burst.now;

    bool expects_more = burst.expected || burst.writes == CORK_UNHELD;
    burst.writes = MIN(burst.writes + 1, CORK_UNHELD);
    burst.held = expects_more && burst.held < CORK_MOST_HELD ? burst.held + 1 : 0;
    return burst.held;
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    if (burst.is_open && may_wait(fd))
        flags |= MSG_MORE;
    return syscall(SYS_sendmsg, fd, message, flags);
}
#endif
