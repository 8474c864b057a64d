/* What local folders and buckets each do in their own way. Only src/storage sees this; the headers
 * of the functions that call these have the contracts. */
#pragma once

#include "storage/draft.h"

/* The start of a driver's own struct. */
struct draft {
    struct object object;
    struct place place;
    char *stage; /* where bytes gather until it is full */
    size_t stage_size, staged, written;
};

struct driver {
    /* Readies a place that a root holds: its folder is the first `size` bytes of its path, and the
     * root the first `root_size`. */
    struct status *(*enter)(struct place *place, size_t size, size_t root_size, bool make_folders);
    struct status *(*list)(const struct place *inside, struct visitor *visitor);
    void (*remove)(const struct place *place, bool with_folder);

    struct status *(*open)(struct file *file);
    struct status *(*read)(const struct file *file, size_t offset, void *to, size_t size);
    size_t (*stride)(void);
    void (*present_path)(const struct file *file, char path[PATH_MAX]);
    void (*close)(struct file *file);
    struct status *(*append)(const struct place *place, struct span bytes);
    struct status *(*move)(const struct move *moves, size_t count, struct draft *last);

    size_t draft_size;                            /* it starts zeroed, but for its place */
    struct status *(*begin)(struct draft *draft); /* gives it a stage */
    struct status *(*flush)(struct draft *draft); /* takes a full stage, and gives it another */
    struct status *(*finish)(struct draft *draft);
    struct status *(*publish)(struct draft *draft);
    struct status *(*make_lasting)(const struct place *place); /* optional: after publishing */
    void (*discard)(struct draft *draft);                      /* at whatever stage */
};

extern const struct driver local_driver, bucket_driver;

typedef struct status *move_fn(void *context, const struct place *from, const struct place *to);

/* Finds the ends of each move, which must be of one kind, and lends them to `work`. */
MUST_USE struct status *moves_each(const struct storage *storage, const struct move *moves,
                                   size_t count, move_fn *work, void *context);
