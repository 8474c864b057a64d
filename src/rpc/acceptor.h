/* The thread that accepts connections, hands them to gRPC, and sees them close. gRPC's own would
 * show us none of that, and gives up for good when descriptors run out. For this folder, and for
 * the thread that starts and stops the server. */
#pragma once

#include "base/cxx.h"
#include "rpc/connections.h"
#include "rpc/port.h"

struct acceptor {
    struct {
        struct port port;
        struct handover *handover;
    } doors[2]; /* plain text, and TLS */
    struct connections connections;

    /* Optional. Called on the acceptor's thread. */
    void (*closed)(void *context);
    void *context;

    /* The rest is private. */
    int events, stop;
    pthread_t thread;
    bool is_running, has_complained;
};

void acceptor_init(struct acceptor *acceptor);
MUST_USE struct status *acceptor_start(struct acceptor *acceptor);

/* Closes the ports. Connections stay, but no longer count as closed when they do. */
void acceptor_stop(struct acceptor *acceptor);
void acceptor_done(struct acceptor *acceptor);
