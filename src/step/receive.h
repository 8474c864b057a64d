/* A wait for a tensor, from a step's rendezvous or from another task. */
#pragma once

#include "base/cancel.h"
#include "tensor/tensor.h"

/* It and its key must stay in place until it is done. */
struct receive {
    struct span key;
    struct cancellation *cancellation; /* ends a pull from another task */
    atomic_size_t *last_size;          /* optional: what this edge carried last time */
    bool takes_scattered;              /* see tensor/scattered.h */

    /* Owns `status` and `tensor`. With neither, the tensor is dead. */
    void (*done)(struct receive *receive, struct status *status, struct tensor *tensor);

    /* The rendezvous's own; zero at first. */
    struct list link;
    struct channel *channel;
    int64_t since;
};
