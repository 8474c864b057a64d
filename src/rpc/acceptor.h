/* The thread that accepts connections, hands them to gRPC, and sees them close. gRPC's own would
 * show us none of that, and gives up for good when descriptors run out. For this folder, and for
 * the thread that starts and stops the server. */
#pragma once

#include <semaphore.h>

#include "base/cxx.h"
#include "rpc/connections.h"
#include "rpc/port.h"

enum door {
    DOOR_PLAIN,
    DOOR_TLS,
    DOOR_RELAY, /* see relay.h */
    DOOR_COUNT
};

struct acceptor {
    struct {
        struct port port;
        struct handover *handover;
    } doors[DOOR_COUNT];
    struct connections connections;

    /* Optional. Called on the acceptor's thread. */
    void (*closed)(void *context);
    void *context;

    /* If it waits, it accepts nothing until this is posted. */
    bool waits;
    sem_t may_accept;

    /* The rest is private. */
    int events, stop;
    pthread_t thread;
    bool is_running, has_complained;
};

void acceptor_init(struct acceptor *acceptor);
MUST_USE struct status *acceptor_start(struct acceptor *acceptor);

/* Closes the ports. Connections stay, but it no longer sees them close. */
void acceptor_stop(struct acceptor *acceptor);

/* Once it has stopped: sees which have closed, and counts the others. */
size_t acceptor_count_open(struct acceptor *acceptor);

void acceptor_done(struct acceptor *acceptor);
