/* The local driver's drafts and moves, for its table. */
#pragma once

#include "storage/driver.h"

struct local_draft {
    struct draft draft;
    char temporary[sizeof DRAFT_NAME_PREFIX + 16]; /* "" while there is no such file */
    int fd;
    int replaced; /* the file that had our name, kept so that renaming need not wait to free it */
    void *block;  /* holds the stage */
    bool direct;
};

struct status *local_begin(struct draft *draft);
struct status *local_flush(struct draft *draft);
struct status *local_finish(struct draft *draft);
struct status *local_publish(struct draft *draft);
void local_discard(struct draft *draft);
struct status *local_move(const struct move *moves, size_t count, struct draft *last);

/* Returns 0 or an errno. */
int write_fully(int fd, struct span bytes);
