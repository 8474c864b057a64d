/* A TCP port, bound on every address that a name stands for, or inherited in a restart. For this
 * folder. */
#pragma once

#include "base/status.h"

#define PORT_MAX_SOCKETS 16

struct port {
    int number; /* 0 until it is bound */
    int sockets[PORT_MAX_SOCKETS];
    size_t socket_count;
};

/* `address` is host:port, where 0 picks a free port. Either wildcard means IPv4 and IPv6. The
 * sockets listen, and do not block. After a failure it needs port_close all the same. */
MUST_USE struct status *port_bind(struct port *port, const char *address);

/* The relay's port is a UNIX socket with a name that the kernel makes up. The second leaves the
 * port without a socket if the previous process left none. */
MUST_USE struct status *port_bind_relay(struct port *port);
MUST_USE struct status *port_inherit_relay(struct port *port);

/* It keeps its number. */
void port_close(struct port *port);
