/* Preloaded into the new process of a restart, it raises the signal numbered $MORTAL_SIGNAL at the
 * moment that $MORTAL_AT names:
 *
 *     start          before main
 *     before N       when it is about to read its Nth letter, having answered the one before
 *     after N        when it has read it
 *     mapping        when it has mapped the first shared tensor
 *     unprotecting   when it has made that writable
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static void *tensor;

static void pass(const char *moment)
{
    const char *fatal = getenv("MORTAL_AT"), *number = getenv("MORTAL_SIGNAL");

    if (fatal && number && strcmp(moment, fatal) == 0)
        raise((int)strtol(number, NULL, 10));
}

static void pass_letter(const char *when, int count)
{
    char moment[32];

    snprintf(moment, sizeof moment, "%s %d", when, count);
    pass(moment);
}

__attribute__((constructor)) static void start(void)
{
    pass("start");
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    static int count;

    pass_letter("before", ++count);
    ssize_t size = NEXT(recvmsg)(fd, message, flags);
    pass_letter("after", count);
    return size;
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    void *mapped = NEXT(mmap)(addr, len, prot, flags, fd, offset);

    if (flags == (MAP_SHARED | MAP_FIXED)) {
        tensor = mapped;
        pass("mapping");
    }
    return mapped;
}

int mprotect(void *addr, size_t len, int prot)
{
    int result = NEXT(mprotect)(addr, len, prot);

    if (addr == tensor)
        pass("unprotecting");
    return result;
}
