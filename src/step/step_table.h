/* The inside of steps.h. For this folder.
 *
 * One lock covers the table and every step's rendezvous: what is done under it is a look-up and a
 * few links, and it keeps admission and the drain exact. Tensors are released outside it. */
#pragma once

#include "base/map.h"
#include "base/recent.h"
#include "step/steps.h"

struct steps {
    pthread_mutex_t lock;
    pthread_mutex_t sweep_lock; /* taken before the other */
    struct map table;           /* holds a reference to each */
    struct recent cleaned, refused;
    atomic_bool is_draining;
    struct step_stats stats;
};

struct step {
    struct object object;
    struct steps *steps;
    struct map_entry entry;
    int64_t id;
    struct cancellation cancellation;
    struct cancel_hook abort;
    pthread_mutex_t blocked_lock; /* taken after the table's */
    struct list blocked;
    struct step *doomed; /* the next in a sweep */

    /* Under the table's lock. */
    struct map channels;
    struct list pulls;
    size_t calls, waiting, unfetched;
    int64_t last_active;
    uint64_t connection;
    bool has_begun, is_lasting, is_partial, is_aborted;
};

/* The tensors sent under one key, or the receives that wait for them; never both. */
struct channel {
    struct map_entry entry;
    struct step *step;
    struct list parcels, receives;
    size_t key_size;
    char key[];
};

/* With the lock held: the step that a peer asks for, which is added if it may yet begin. */
MUST_USE struct status *steps_find_for_peer(struct steps *steps, int64_t id, struct step **step);

/* Fails the step's receives and drops its tensors. It is the hook `abort`. */
void step_abort(struct cancel_hook *hook, struct status *reason);
