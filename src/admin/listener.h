/* The admin socket's file: claiming it, deciding who may use it, and giving it up. */
#pragma once

#include <sys/stat.h>

#include "admin/protocol.h"

struct listener {
    int fd; /* non-blocking; -1 while closed */
    struct sockaddr_un address;
    struct stat file;
};

/* Both take the socket that the previous process opened in the same way, if there is one. */

/* Replaces a socket on which nobody listens. A live one is ALREADY_EXISTS. */
MUST_USE struct status *listener_open(struct listener *listener, const char *path);

/* In the user's own folder, as STEM.sock or, if another daemon has that, STEM.2.sock and so on. */
MUST_USE struct status *listener_open_for_user(struct listener *listener, const char *stem);

/* Closing twice is harmless. */
void listener_close(struct listener *listener);

/* Closes it, and leaves the file if the next process listens there. */
void listener_leave(struct listener *listener);

/* Admits root, the daemon's own user, and the members of the socket's group. */
MUST_USE struct status *listener_check_peer(const struct listener *listener, int connection);
