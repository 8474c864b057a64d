/* What our libraries offer only to C++. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

uint64_t farmhash_fingerprint(const char *data, size_t size);

/* RE2. Its memory is not counted: at most 8 MiB for each pattern. */

#define RE2_GROUPS 10 /* the whole match, and those that a rewrite can name */

struct re2_pattern;
struct re2_group {
    size_t start, end;
};

/* NULL for want of memory. The result must be freed even if it has an error, which is otherwise
 * NULL. */
struct re2_pattern *re2_compile(const char *pattern, size_t size);
const char *re2_error(const struct re2_pattern *pattern);
int re2_group_count(const struct re2_pattern *pattern);
void re2_free(struct re2_pattern *pattern);

/* Searches from `start` on, and fills `count` groups; with none, the whole text must match.
 * Returns 1 for a match, 0 for none, and -1 for want of memory. */
int re2_match(const struct re2_pattern *pattern, const char *text, size_t size, size_t start,
              struct re2_group *groups, int count);

/* gRPC */

/* Sets up Abseil, which gRPC stands on. Releases that log through it will call `log`. */
void abseil_start(void (*log)(bool is_error, const char *text, size_t size));

/* For a port called "external:NAME", gRPC stores one of these where the channel argument of that
 * name points. It can be used from the server's start until its shutdown. */
struct handover;

/* gRPC takes over `fd`, which came from `listening`. */
void handover_give(struct handover *handover, int listening, int fd);

/* Asks each client of the server to make its next calls on a new connection, and fails none. It
 * needs one of gRPC's execution contexts on this thread. */
struct grpc_server;
void server_send_goaways(struct grpc_server *server);
