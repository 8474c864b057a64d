#include "rpc/linger.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/macros.h"

#define BLOCKS_AT_ONCE 64

static atomic_bool is_lingering;

void linger_begin(void)
{
    is_lingering = true;
}

int shutdown(int fd, int how)
{
    return (int)syscall(SYS_shutdown, fd, is_lingering && how == SHUT_RDWR ? SHUT_WR : how);
}

bool linger_discard(int fd)
{
    char block[64 * KIB];

    if (send(fd, "", 0, MSG_NOSIGNAL | MSG_DONTWAIT) == 0 || errno != EPIPE)
        return false;
    for (int i = 0; i < BLOCKS_AT_ONCE && recv(fd, block, sizeof block, MSG_DONTWAIT) > 0; i++)
        continue;
    return true;
}

void linger_end(int fd)
{
    syscall(SYS_shutdown, fd, SHUT_RDWR);
}
