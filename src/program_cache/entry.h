/* What the program cache holds: replies to GetTpuProgram, encoded once and sent as they are.
 * Any thread may call these. */
#pragma once

#include "base/arena.h"
#include "base/list.h"
#include "base/map.h"
#include "base/wire.h"

#define PROGRAM_KEY_MAX 1024
#define PROGRAM_CORES_MAX 65536

/* Numbered as on the wire. */
enum program_target {
    PROGRAM_MAIN = 1,
    PROGRAM_SHARDING,
    PROGRAM_UNSHARDING,
    PROGRAM_TARGETS = PROGRAM_UNSHARDING
};

/* Asks for one program. */
struct program_query {
    struct span key; /* without its core; if it is empty, `uid` counts */
    int64_t uid;
    int32_t core, target;
};

struct program_name {
    char string[PROGRAM_KEY_MAX + 96];
};

/* For messages and for maps: no two queries have the same. */
struct program_name program_query_name(const struct program_query *query);

/* Splits "KEY:CORE", and borrows from it. What is not of that form is NOT_FOUND. */
MUST_USE struct status *program_query_parse(const char *text, struct program_query *query);

MUST_USE struct status *program_key_check(struct span key);

/* A counted object, which does not change once it is in a cache.
 *
 * One that was put is whole: it has PROGRAM_TARGETS replies for each core. An upstream can only be
 * asked for a program at a time, so one that was fetched has just the reply to `query`. */
struct program_entry {
    struct object object;
    struct arena *arena;        /* holds the entry and all that it points to */
    struct program_query query; /* if whole, just the key and the uid */
    bool is_whole;
    struct span *replies;
    size_t reply_count;
    size_t size;      /* of the replies together */
    uint64_t file_id; /* names its file */

    /* The cache's own, under its lock. */
    struct map_entry by_name, by_uid;
    struct list by_use;
    bool is_pinned;
    uint64_t hits;
};

/* An entry with nothing in it, for the caller to fill from its arena. */
MUST_USE struct status *program_entry_new(struct program_entry **entry);

/* Bytes in memory or, if `file_name` is set, at the start of an open file. */
struct program_bytes {
    size_t size;
    const void *data;
    const char *file_name;
    int fd;
};

struct program_source {
    bool is_present, may_modify_variables;
    struct program_bytes code, metadata;
};

/* The makings of a whole entry, all borrowed. */
struct program_upload {
    struct span key;
    const struct program_source *sources; /* PROGRAM_TARGETS for each core */
    size_t core_count;
    bool pin;
};

/* Checks the upload without reading its bytes, and gives the size that its entry would have. */
MUST_USE struct status *program_upload_measure(const struct program_upload *upload, size_t *size);

/* The upload must have passed program_upload_measure. The entry gets a new uid. */
MUST_USE struct status *program_entry_of_upload(const struct program_upload *upload,
                                                struct program_entry **entry);

MUST_USE struct status *program_entry_of_reply(const struct program_query *query,
                                               struct wire_reader reply,
                                               struct program_entry **entry);

/* The reply that `entry`, which the query has led to, holds for it. It lasts as the entry does. */
MUST_USE struct status *program_entry_reply(const struct program_entry *entry,
                                            const struct program_query *query, struct span *reply);

/* A reply taken apart. It points into the reply. */
struct program {
    struct span code, metadata;
    bool may_modify_variables, is_empty;
};

MUST_USE bool program_parse(struct span reply, struct program *program);

/* Whether two replies say the same, whoever encoded them. */
bool program_replies_agree(struct span a, struct span b);
