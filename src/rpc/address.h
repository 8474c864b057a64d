/* Addresses of clients, and the networks that server.allow lists. Any thread may call these. */
#pragma once

#include <netinet/in.h>

#include "base/span.h"

/* An IPv4 address is held in its IPv6-mapped form. */
struct address {
    uint8_t bytes[16];
    uint16_t port;
};

struct network {
    uint8_t bytes[16];
    unsigned prefix_bits;
};

/* "10.0.0.0/8", "fd00::/8", or one address. */
MUST_USE struct status *network_parse(const char *text, struct network *network);
bool network_contains(const struct network *network, const struct address *address);

/* Reads what grpc_call_get_peer gives: "ipv4:10.0.0.1:4711" or "ipv6:%5B::1%5D:4711". */
bool address_from_peer(const char *peer, struct address *address);

/* Stands for one connection, as long as that lasts. */
uint64_t address_connection_id(const struct address *address);

/* The port is at the same offset in both. */
union socket_address {
    struct sockaddr_in6 ipv6;
    struct sockaddr_in ipv4;
    struct sockaddr any;
};

struct address address_from_socket(const union socket_address *socket);
