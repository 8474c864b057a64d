/* The descriptors that outlive the process in a restart: listening sockets and locks. Each has a
 * key that says what it is for, and is part of the hand-over's format. Any thread may call these.
 */
#pragma once

#include "base/status.h"

/* The next descriptor of this key that the previous process left, or -1. The caller owns it. */
int heritage_take(const char *key);

/* The next process is to get `fd`, which stays the caller's. Withdraw it before closing it. */
MUST_USE struct status *heritage_offer(const char *key, int fd);
void heritage_withdraw(int fd);

/* For the restart itself */

/* Visits what is on offer, in order, until `visit` fails. It must not call the functions here. */
MUST_USE struct status *
heritage_each(struct status *(*visit)(void *context, const char *key, int fd), void *context);

/* Takes over `fd`, unless it fails. */
MUST_USE struct status *heritage_receive(const char *key, int fd);

/* Closes what nobody has taken. */
void heritage_close_rest(void);
