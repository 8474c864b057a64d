/* The names of devices, and the keys under which tensors pass between them. What is parsed points
 * into the text that it came from. */
#pragma once

#include "base/buffer.h"

#define NAME_UNSET (-1)

/* For printf: "cannot reach " TASK_FORMAT, job, index. */
#define TASK_FORMAT "/job:%s/replica:0/task:%d"

/* Any part may be missing: an empty span, or NAME_UNSET. */
struct device_name {
    struct span job, type;
    int replica, task, id;
};

/* "/job:ps/replica:0/task:1/device:CPU:0", or parts of it, or the older "/cpu:0". */
bool device_name_parse(struct span text, struct device_name *name);

/* Whether no part is given in both with different values. */
bool device_names_agree(const struct device_name *a, const struct device_name *b);

/* Gives `name` the parts that it lacks and `other` has. */
void device_name_complete(struct device_name *name, const struct device_name *other);

void device_name_print(const struct device_name *name, struct buffer *text);

/* What precedes "/device:" in a full name. */
struct span device_task(struct span device);

/* SENDER;INCARNATION;RECEIVER;TENSOR;FRAME:ITERATION */
struct rendezvous_key {
    struct span sender, receiver, tensor, position;
    struct device_name source; /* the sender, parsed */
    uint64_t incarnation;      /* the sender's */
};

#define RENDEZVOUS_KEY_MAX (64 * KIB)

MUST_USE struct status *rendezvous_key_parse(struct span text, struct rendezvous_key *key);

/* Whether `text` parses, with the sender and incarnation of `parsed`, which does or is empty. It is
 * much quicker than parsing. */
bool rendezvous_key_is_sibling(struct span text, struct span parsed);

/* Whether these can be received together: they parse, differ, and have one sending task. */
MUST_USE struct status *rendezvous_keys_check_group(const struct span *keys, size_t count);

/* Whether `name` has all the parts that `partial` has. */
bool device_name_fits(struct span partial, struct span name);
