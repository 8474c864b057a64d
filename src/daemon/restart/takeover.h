/* The new process's side of a restart, for the main thread: the stages of its start, in this order.
 */
#pragma once

#include "task/task.h"

struct takeover {
    int socket;
    int line; /* to the keeper; the caller's once it has taken over */
    bool is_paused;
    int64_t restarts; /* with this one */
};

/* Before the configuration is read, whose defaults depend on whether systemd started us. */
void takeover_adopt_unit(void);

/* Before anything is bound. Set `socket` first. */
MUST_USE struct status *takeover_begin(struct takeover *takeover);

/* After task_new. It returns when the old process has come to rest, and its state is loaded. */
MUST_USE struct status *takeover_load(struct takeover *takeover, struct task *task);

/* After task_start. Once it succeeds, this process serves and the old one does not. */
MUST_USE struct status *takeover_finish(struct takeover *takeover, struct task *task);

/* After a failure at any stage. It tells the old process why, and exits with no clean-up, since the
 * sockets, the files and the task's peers are still that one's. */
_Noreturn void takeover_fail(int socket, const struct status *failure, int exit_code);
