/* Gives gRPC a connection that we accepted. For this folder. */
#pragma once

/* For a port called "external:NAME", gRPC stores one of these where the channel argument of that
 * name points. It can be used from the server's start until its shutdown. */
struct handover;

/* gRPC takes over `fd`, which came from `listening`. */
void handover_give(struct handover *handover, int listening, int fd);
