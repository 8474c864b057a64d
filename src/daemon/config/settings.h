/* The table of settings, and the kinds of value that they take. Each value has one canonical form
 * in JSON, by which it is printed and compared. */
#pragma once

#include "daemon/config/config.h"

#define YEAR (MINUTE * 60 * 24 * 365)

struct setting;

/* Checks `given`, stores it in `config`, and makes its canonical form. That must read back the
 * same, is the caller's to free even on failure, and is left NULL if memory runs out. Numbers from
 * the file arrive as strings. */
typedef struct status *setting_kind(const struct setting *setting, json_t *given,
                                    struct config *config, json_t **canonical);

/* clang-format off */
setting_kind
    flag_kind,      /* bool */
    index_kind,     /* int */
    chunk_kind,     /* int: a size, or -1 for any negative number */
    count_kind,     /* size_t */
    size_kind,      /* size_t */
    duration_kind,  /* int64_t */
    choice_kind,    /* an enum, numbered as `choices` */
    string_kind,    /* const char *, NULL for "" */
    strings_kind,   /* these are arrays, with a size_t count: of const char * */
    networks_kind,  /* of struct network */
    jobs_kind,      /* of struct cluster_task */
    depths_kind,    /* of struct rpc_depth */
    mounts_kind,    /* of struct mount */
    rules_kind;     /* of struct table_rule */
/* clang-format on */

struct setting {
    const char *name; /* group.member, or one word for a list that stands alone */
    setting_kind *kind;
    size_t offset, count_offset; /* in struct config */

    /* The default: JSON text, or else made from the settings above this one. */
    const char *fallback;
    json_t *(*derive)(const struct config *config);

    bool is_live;                               /* a reload can change it */
    bool is_path;                               /* of a string: it is made absolute */
    bool may_be_url;                            /* of a path */
    bool may_be_empty;                          /* "" or 0 turns it off */
    int64_t least, most;                        /* of a number; a `most` of 0 is no limit */
    const char *const *choices;                 /* ending with NULL */
    struct status *(*check)(const char *value); /* of each string */

    /* What it requires of other settings, once all are read. */
    struct status *(*check_together)(const struct config *config);
};

extern const struct setting settings[];
extern const size_t setting_count;
