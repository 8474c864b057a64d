/* Preloaded into the daemon, it makes the disk behave as a troubled NFS server does. Files in the
 * folder $ODD_DISK turn the troubles on:
 *
 *     stale   renaming fails with ESTALE
 *     flat    renaming fails as on a mounted bucket. The file `refused` then appears.
 *     cached  O_DIRECT is refused. The file `begun` gets a byte for each early start of writeback.
 *     stuck   large reads and writes wait until it is gone, but for as many as it has bytes.
 *             The file `waiting` then appears.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGE 65536
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

struct path {
    char string[PATH_MAX];
};

static struct path flag(const char *name)
{
    struct path path;

    snprintf(path.string, sizeof path.string, "%s/%s", getenv("ODD_DISK"), name);
    return path;
}

static void wait_if_stuck(int fd, size_t size)
{
    struct stat file;

    if (size < LARGE || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode) ||
        stat(flag("stuck").string, &file) < 0 ||
        (file.st_size && truncate(flag("stuck").string, file.st_size - 1) == 0))
        return;
    close(open(flag("waiting").string, O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
    while (access(flag("stuck").string, F_OK) == 0)
        poll(NULL, 0, 2);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t write(int fd, const void *data, size_t size)
{
    wait_if_stuck(fd, size);
    return NEXT(write)(fd, data, size);
}

ssize_t pread(int fd, void *data, size_t size, off_t offset)
{
    wait_if_stuck(fd, size);
    return NEXT(pread)(fd, data, size, offset);
}

int fcntl(int fd, int command, ...)
{
    va_list arguments;

    va_start(arguments, command);
    long argument = va_arg(arguments, long);
    va_end(arguments);
    if (command != F_SETFL || !(argument & O_DIRECT) || access(flag("cached").string, F_OK) < 0)
        return NEXT(fcntl)(fd, command, argument);
    errno = EINVAL;
    return -1;
}

int sync_file_range(int fd, off_t offset, off_t size, unsigned flags)
{
    int begun = open(flag("begun").string, O_CREAT | O_WRONLY | O_APPEND | O_CLOEXEC, 0600);

    dprintf(begun, ".");
    close(begun);
    return NEXT(sync_file_range)(fd, offset, size, flags);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    if (access(flag("flat").string, F_OK) == 0) {
        close(open(flag("refused").string, O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
        errno = ENOSYS;
        return -1;
    }
    if (access(flag("stale").string, F_OK) < 0)
        return NEXT(renameat)(from_folder, from, to_folder, to);
    errno = ESTALE;
    return -1;
}

int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    if (!flags)
        return renameat(from_folder, from, to_folder, to);
    errno = EINVAL;
    return -1;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
