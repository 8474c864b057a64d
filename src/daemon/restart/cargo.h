/* A task's state on its way to the next process: its image in a file in memory, and its large
 * tensors where they are, in shared memory. For one thread at a time. */
#pragma once

#include "task/task.h"

/* It starts zeroed, but for `image`, which is -1. */
struct cargo {
    int image;
    size_t shared_bytes, copied_bytes;
    struct arena *arena; /* keeps the shared tensors from being freed */
};

/* For a task in which nothing runs or changes. UNAVAILABLE if that may succeed once the task has
 * gone on for a little. It needs cargo_done either way. */
MUST_USE struct status *cargo_pack(struct cargo *cargo, struct task *task);
void cargo_done(struct cargo *cargo);

/* Between task_new and task_start, and after sharing_inherit. It borrows `image`. */
MUST_USE struct status *cargo_unpack(int image, struct task *task);
