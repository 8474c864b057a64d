/* HOST:PORT, where HOST is a name, an IPv4 address, or an IPv6 address in brackets. */
#pragma once

#include "base/status.h"

struct host_port {
    char host[256]; /* as written, brackets included */
    unsigned port;
};

MUST_USE struct status *host_port_parse(const char *text, struct host_port *endpoint);

/* Judged by the spelling alone: no name is looked up. */
bool host_port_is_loopback(const struct host_port *endpoint);
