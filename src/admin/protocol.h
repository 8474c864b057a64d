/* What the daemon and tensorworkerctl share: the commands, and where the admin socket is.
 * docs/admin-protocol.md describes the messages. Any thread may call these. */
#pragma once

#include <jansson.h>
#include <sys/un.h>

#include "base/status.h"

#define ADMIN_VERSION 1
#define ADMIN_MAX_REQUEST (64 * KIB)
#define ADMIN_MAX_DESCRIPTORS 64
#define ADMIN_PATH_SIZE sizeof(((struct sockaddr_un *)NULL)->sun_path)

struct admin_option {
    const char *name;
    bool takes_file;  /* as the next word */
    const char *word; /* or else what the usage line calls the next word, if it takes one */
};

struct admin_command {
    const char *name; /* one word, or a group and a word */
    const char *summary;
    const struct admin_option *options; /* ending with one that has no name */
    const char *operands;               /* as the usage line shows them */
    size_t least, most;                 /* of the operands */
    const char *const *choices;         /* of an operand, ending with NULL */
    enum {
        OPERAND_WORD,
        OPERAND_PATH,       /* made absolute, since the daemon has another working directory */
        OPERAND_OPEN_FILE,  /* sent with a descriptor, since the daemon may be unable to open it */
        OPERAND_OUTPUT_FILE /* likewise, for the daemon to write */
    } operand_kind;
    bool has_key; /* the first operand is a word, whatever the kind of the others */
    enum {
        VIEW_TABLES,
        VIEW_TEXT,  /* the result's `text`, as it is */
        VIEW_LISTS, /* each member of the result as a titled list of words */
        VIEW_SCREEN /* tables, redrawn at each report of progress */
    } view;
    bool waits;      /* it may take any time */
    bool only_looks; /* and is quick, so a restart need not postpone it */
    bool is_slow;    /* its handler blocks, and has a thread of its own */
};

extern const struct admin_command admin_commands[];
extern const size_t admin_command_count;

/* Finds the command and checks `arguments`, an array of strings, against its row. */
MUST_USE struct status *admin_command_match(const char *name, const json_t *arguments,
                                            const struct admin_command **command);

/* Walks the arguments of a command, which must be strings. Set the first two members. */
struct admin_words {
    const struct admin_command *command;
    const json_t *arguments;
    size_t next, operand_count;

    const char *option; /* NULL for an operand */
    const char *value;  /* the operand or the option's word, at `next` - 1; otherwise NULL */
    bool takes_word;    /* of an option */
    bool is_file;       /* a descriptor goes with it */
};

bool admin_words_next(struct admin_words *words);

/* How many descriptors go with the arguments. */
size_t admin_file_count(const struct admin_command *command, const json_t *arguments);

/* If `name` is that of a command in `group`, the rest of it; otherwise NULL. */
const char *admin_name_in_group(const char *name, const char *group);

struct admin_usage {
    char string[160];
};

/* "variables [--check]" */
struct admin_usage admin_command_usage(const struct admin_command *command);

MUST_USE struct status *admin_address(const char *path, struct sockaddr_un *address);

/* A connected, non-blocking socket, or -1 with errno set. */
int admin_connect(const struct sockaddr_un *address);

/* Where this user's daemons put their sockets unless told otherwise. Fails if the folder is
 * missing, or if another user could have planted a socket in it. */
MUST_USE struct status *admin_user_folder(bool create, char folder[static ADMIN_PATH_SIZE]);
