/* Lets a client be the last to close its connection.
 *
 * After a GOAWAY and the last reply, gRPC shuts the socket down both ways. A client that writes
 * just then, if only to answer a ping, gets EPIPE and fails its calls without reading their
 * replies. So this file stands in for libc's shutdown, and leaves the way in open. Any thread may
 * call these. */
#pragma once

#include <stdbool.h>

/* From now on, for the whole process. Until then shutdown is libc's. */
void linger_begin(void);

/* Whether the way out has been shut. If so, discards what has come in. */
bool linger_discard(int fd);

/* Shuts both ways. */
void linger_end(int fd);
