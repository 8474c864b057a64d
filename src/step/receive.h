/* How _Send and _Recv reach their step's rendezvous, which a higher layer implements. */
#pragma once

#include "base/cancel.h"
#include "tensor/tensor.h"

/* One wait for one tensor. It and its key must stay in place until it is done. */
struct receive {
    struct span key;
    struct cancellation *cancellation; /* ends a pull from another task */
    atomic_size_t *last_size;          /* optional: what this edge carried last time */

    /* Owns `status` and `tensor`. With neither, the tensor is dead. */
    void (*done)(struct receive *receive, struct status *status, struct tensor *tensor);

    /* The rendezvous's own; zero at first. */
    struct list link;
    struct channel *channel;
    int64_t since;
};

struct rendezvous {
    /* Borrows `tensor`, which is NULL if dead. */
    struct status *(*send)(struct rendezvous *rendezvous, struct span key, struct tensor *tensor);
    void (*receive)(struct rendezvous *rendezvous, struct receive *receive);

    /* Optional: at least one receive, all from one task, in one call. */
    void (*receive_group)(struct rendezvous *rendezvous, struct receive *const *receives,
                          size_t count);
};
