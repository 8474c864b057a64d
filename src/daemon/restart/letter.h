/* The messages between the processes of a restart: each is one packet on a UNIX socket, with a JSON
 * object that has a "type", and descriptors. docs/restart.md lists them. Any thread may call these.
 */
#pragma once

#include <jansson.h>

#include "base/status.h"

/* Of the letters and of all that they refer to, but for the image, which has its own. A release
 * takes over from every earlier format. */
#define HANDOVER_FORMAT 1

#define LETTER_MAX_DESCRIPTORS 128

struct letter {
    json_t *fields;
    int descriptors[LETTER_MAX_DESCRIPTORS];
    size_t descriptor_count;
};

MUST_USE struct status *letter_make_pair(int pair[2]);

/* It borrows the descriptors, and consumes the fields, which are NULL if memory ran out. That the
 * other end has gone is no failure: the next letter_receive says so. */
MUST_USE struct status *letter_send(int fd, struct letter *letter);

/* The same without descriptors, for when nothing can be done about a failure. It does not block. */
void letter_post(int fd, json_t *fields);

/* Blocks. UNAVAILABLE when the other end has gone. The letter needs letter_done either way. */
MUST_USE struct status *letter_receive(int fd, struct letter *letter);
void letter_done(struct letter *letter);

bool letter_is(const struct letter *letter, const char *type);

/* A field, or "" or 0 if there is none. */
const char *letter_text(const struct letter *letter, const char *key);
int64_t letter_number(const struct letter *letter, const char *key);

/* Adds a descriptor, and returns the JSON value that stands for it; NULL if there are too many. */
json_t *letter_enclose(struct letter *letter, int fd);

/* Takes the descriptor that a value stands for, or gives -1. */
int letter_take(struct letter *letter, const json_t *value);
