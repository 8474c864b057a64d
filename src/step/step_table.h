/* The inside of steps.h. For this folder.
 *
 * A step's id chooses its shard, whose lock covers its place in the table and its rendezvous: what
 * is done under it is a look-up and a few links. Whoever looks at all steps takes every shard's
 * lock, which keeps admission and the drain exact. Tensors are released outside the locks. */
#pragma once

#include "base/hash.h"
#include "base/map.h"
#include "base/recent.h"
#include "step/steps.h"

struct step_shard {
    pthread_mutex_t lock;
    struct steps *steps;
    struct map table; /* holds a reference to each */
    struct recent cleaned, refused;
    struct step_stats stats;
};

struct steps {
    pthread_mutex_t sweep_lock; /* taken before the shards' */
    atomic_bool is_draining;
    struct step_shard shards[SHARD_COUNT];
    atomic_size_t count;
};

struct step {
    struct object object;
    struct step_shard *shard;
    struct map_entry entry;
    int64_t id;
    struct cancellation cancellation;
    struct cancel_hook abort;
    pthread_mutex_t blocked_lock; /* taken after the shard's */
    struct list blocked;
    struct step *doomed; /* the next in a sweep */

    /* Under the shard's lock. */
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

/* Returns the shard of that step, locked. */
struct step_shard *steps_lock(struct steps *steps, int64_t id);

void steps_lock_all(struct steps *steps);
void steps_unlock_all(struct steps *steps);

/* With all locks held. The body may forget the step, and must not break. */
#define EACH_STEP(item, steps)                                                                     \
    for (size_t shard_index = 0; shard_index < SHARD_COUNT; shard_index++)                         \
        MAP_EACH (item, &(steps)->shards[shard_index].table, struct step, entry)

/* With the lock held: the step that a peer asks for, which is added if it may yet begin. */
MUST_USE struct status *shard_find_for_peer(struct step_shard *shard, int64_t id,
                                            struct step **step);

/* Fails the step's receives and drops its tensors. It is the hook `abort`. */
void step_abort(struct cancel_hook *hook, struct status *reason);
