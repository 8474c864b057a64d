/* Lets a burst of small writes to one connection leave in few packets.
 *
 * gRPC writes each reply and each request to its socket at once, which for a step of many small
 * tensors is dear (see docs/performance.md), and it has no option against that. So this file stands
 * in for libc's sendmsg, and adds MSG_MORE to a write that more are likely to follow. Nothing
 * depends on it: `./configure --disable-cork` leaves it out.
 *
 * All state is the calling thread's own. Outside cork_begin and cork_end, sendmsg is libc's. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* A burst is over when nothing has been written for this long. */
#define CORK_GAP (100 * MICROSECOND)

/* The most writes that wait for a later one, so that the peer can begin on them meanwhile. */
#define CORK_MOST_HELD 15

/* Holding the last write of a burst costs two more system calls. So this many leave at once, unless
 * a reply is expected. */
#define CORK_UNHELD 2

/* Counts the calls that have arrived and are about to be handled. It need not be exact. */
void cork_expect(int change);

void cork_begin(int64_t now);
void cork_end(void);

/* While this is true the thread must not sleep: it must call cork_release first. */
bool cork_is_holding(void);
void cork_release(void);
