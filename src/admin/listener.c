#include "admin/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/heritage.h"
#include "base/memory.h"

#define SOCKET_MODE 0660
#define MAX_DAEMONS_PER_STEM 1000

/* Between bind and listen a socket looks stale, so daemons that start together take turns. Anyone
 * who can read the folder can hold its lock, so it is not waited for beyond a second. */
static int lock_folder_of(struct sockaddr_un address)
{
    int folder = open(dirname(address.sun_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    for (int tries = 1000; folder >= 0 && tries; tries--) {
        if (flock(folder, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        usleep(1000);
    }
    return folder;
}

static struct status *remove_if_stale(const struct sockaddr_un *address)
{
    const char *path = address->sun_path;
    struct stat file;

    if (lstat(path, &file) < 0)
        return NULL;
    if (!S_ISSOCK(file.st_mode))
        return failed_precondition("%s exists and is not a socket", path);

    int probe = admin_connect(address);
    if (probe >= 0)
        close(probe);
    if (probe >= 0 || errno == EAGAIN)
        return status_new(STATUS_ALREADY_EXISTS, "another process listens on %s", path);
    if (errno != ECONNREFUSED || unlink(path) < 0)
        return status_from_errno(errno, "cannot replace %s", path);
    return NULL;
}

/* Nobody can connect before listen, so the mode is right by the time it matters. */
static struct status *claim(struct listener *listener)
{
    const char *path = listener->address.sun_path;

    TRY(remove_if_stale(&listener->address));
    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->fd < 0 ||
        bind(listener->fd, (struct sockaddr *)&listener->address, sizeof listener->address) < 0 ||
        lstat(path, &listener->file) < 0 || chmod(path, SOCKET_MODE) < 0 ||
        listen(listener->fd, SOMAXCONN) < 0)
        return status_from_errno(errno, "cannot listen on %s", path);
    return NULL;
}

static struct status *open_at(struct listener *listener, const char *path)
{
    TRY(admin_address(path, &listener->address));

    int lock = lock_folder_of(listener->address);
    struct status *status = claim(listener);
    if (status)
        listener_close(listener);
    if (lock >= 0)
        close(lock);
    return status;
}

static struct status *open_for_user(struct listener *listener, const char *stem)
{
    char folder[ADMIN_PATH_SIZE], path[4 * ADMIN_PATH_SIZE];

    TRY(admin_user_folder(true, folder));
    snprintf(path, sizeof path, "%s/%s.sock", folder, stem);
    for (int next = 2;; next++) {
        struct status *status = open_at(listener, path);

        if (status_code(status) != STATUS_ALREADY_EXISTS || next > MAX_DAEMONS_PER_STEM)
            return status;
        object_unref(status);
        snprintf(path, sizeof path, "%s/%s.%d.sock", folder, stem, next);
    }
}

/* One whose file has been deleted is of no use. */
static bool inherit(struct listener *listener, const char *key)
{
    socklen_t size = sizeof listener->address;
    int fd = heritage_take(key);

    if (fd >= 0 && getsockname(fd, (struct sockaddr *)&listener->address, &size) == 0 &&
        lstat(listener->address.sun_path, &listener->file) == 0)
        listener->fd = fd;
    else if (fd >= 0)
        close(fd);
    return listener->fd >= 0;
}

static struct status *inherit_or(struct status *(*open_new)(struct listener *, const char *),
                                 struct listener *listener, const char *name)
{
    char key[sizeof "admin " + ADMIN_PATH_SIZE];

    *listener = (struct listener){.fd = -1};
    snprintf(key, sizeof key, "admin %s", name);
    if (!inherit(listener, key))
        TRY(open_new(listener, name));
    return heritage_offer(key, listener->fd);
}

struct status *listener_open(struct listener *listener, const char *path)
{
    return inherit_or(open_at, listener, path);
}

struct status *listener_open_for_user(struct listener *listener, const char *stem)
{
    return inherit_or(open_for_user, listener, stem);
}

static void close_socket(struct listener *listener)
{
    heritage_withdraw(listener->fd);
    close(listener->fd);
    listener->fd = -1;
}

void listener_leave(struct listener *listener)
{
    close_socket(listener);

    int lock = lock_folder_of(listener->address);
    object_unref(remove_if_stale(&listener->address));
    if (lock >= 0)
        close(lock);
}

void listener_close(struct listener *listener)
{
    struct stat file;

    if (listener->fd < 0)
        return;
    /* If our file was deleted, the name may by now be another daemon's. */
    if (lstat(listener->address.sun_path, &file) == 0 && file.st_dev == listener->file.st_dev &&
        file.st_ino == listener->file.st_ino)
        unlink(listener->address.sun_path);
    close_socket(listener);
}

static bool peer_is_in_group(int connection, gid_t group)
{
    socklen_t size = 0;
    bool found = false;

    /* Fails for lack of room, and says how much is needed. */
    getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    gid_t *groups = mem_alloc(size);
    if (groups && getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
        for (size_t i = 0; i < size / sizeof *groups; i++)
            found |= groups[i] == group;
    mem_free(groups);
    return found;
}

struct status *listener_check_peer(const struct listener *listener, int connection)
{
    gid_t group = listener->file.st_gid;
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return status_from_errno(errno, "cannot tell who is calling");
    if (peer.uid == 0 || peer.uid == geteuid() || peer.gid == group ||
        peer_is_in_group(connection, group))
        return NULL;
    return status_new(STATUS_PERMISSION_DENIED,
                      "user %u is not root, the daemon's user (%u) or in its group (%u)", peer.uid,
                      geteuid(), group);
}
