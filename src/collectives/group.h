/* The devices that take part in a group's collectives, in order of rank. */
#pragma once

#include "base/arena.h"
#include "graph/names.h"

#define NO_RANK (-1)

struct member {
    const char *device;
    struct device_name name; /* the same, parsed */
    uint64_t incarnation;
    struct span attributes; /* its encoded DeviceAttributes */
};

/* Reads an encoded DeviceAttributes. All that `member` then points to is in `arena`. */
MUST_USE struct status *member_decode(struct arena *arena, struct span attributes,
                                      struct member *member);

bool members_share_task(const struct member *a, const struct member *b);

/* A counted object that does not change, so any thread may read it. */
struct group {
    struct object object;
    uint64_t serial; /* tells it from earlier groups of the same key */
    const char *device_type;
    int size, task_count;
    struct member *members;
    struct arena *arena;
};

/* From each member's encoded DeviceAttributes, in any order. */
MUST_USE struct status *group_new(const char *device_type, const struct span *attributes, int size,
                                  struct group **group);

/* NO_RANK if the device is no member. */
int group_rank(const struct group *group, const char *device);
