/* Kernels by which a fuzz target passes any tensor, even a reference, into and out of a graph. They
 * borrow the names of ops that the daemon lacks or has under another name too. A node's name is its
 * index in `ports`. */
#pragma once

#include "exec/kernel.h"

#define PORT_IN "InfeedDequeue"
#define PORT_OUT "OutfeedEnqueue"
#define PORT_IN_REFERENCE "Variable"
#define PORT_OUT_REFERENCE "RefIdentity"

/* Waits until it is cancelled, so that what other runs keep for their caller's run lasts. */
#define PORT_HOLD "ShutdownDistributedTPU"

#define PORT_COUNT 1024

/* PORT_IN takes the reference that is there, and PORT_OUT stores one. */
extern struct tensor *ports[PORT_COUNT];

/* The latest call of PORT_HOLD. */
extern const struct kernel_call *held_call;

const struct kernel *find_kernel_or_port(const char *op);
