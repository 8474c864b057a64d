#include "rpc/address.h"

#include <arpa/inet.h>

#include "base/hash.h"

#define MAPPED_PREFIX_BITS 96

static void map_ipv4(const struct in_addr *ipv4, uint8_t bytes[16])
{
    memset(bytes, 0, 10);
    memset(bytes + 10, 0xff, 2);
    memcpy(bytes + 12, ipv4, sizeof *ipv4);
}

/* Returns how many leading bits the mapping adds, or -1 if it is no address. */
static int parse_host(struct span host, uint8_t bytes[16])
{
    char text[INET6_ADDRSTRLEN] = "";
    struct in_addr ipv4;

    if (!host.size || host.size >= sizeof text)
        return -1;
    memcpy(text, host.data, host.size);
    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, bytes) == 1 ? 0 : -1;
    map_ipv4(&ipv4, bytes);
    return MAPPED_PREFIX_BITS;
}

struct status *network_parse(const char *text, struct network *network)
{
    struct span length = span_of(text);
    struct network parsed;
    int added = parse_host(span_take_until(&length, '/'), parsed.bytes);
    uint64_t most = (uint64_t)(128 - added), bits = most;

    if (added < 0 || (strchr(text, '/') && (!span_to_unsigned(length, 10, &bits) || bits > most)))
        return invalid_argument("\"%s\" is not an address or a network such as 10.0.0.0/8", text);
    parsed.prefix_bits = (unsigned)added + (unsigned)bits;
    *network = parsed;
    return NULL;
}

bool network_contains(const struct network *network, const struct address *address)
{
    unsigned whole = network->prefix_bits / 8, rest = network->prefix_bits % 8;

    return memcmp(network->bytes, address->bytes, whole) == 0 &&
           (!rest || (network->bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

bool address_from_peer(const char *peer, struct address *address)
{
    const char *colon = strrchr(peer, ':');
    uint64_t port;

    if (!colon || !span_to_unsigned(span_of(colon + 1), 10, &port) || port > UINT16_MAX)
        return false;

    struct span host = {peer, (size_t)(colon - peer)};
    if (span_take_prefix(&host, "ipv6:%5B") || span_take_prefix(&host, "ipv6:[")) {
        host = span_take_until(&host, '%'); /* a zone, or the bracket encoded */
        host = span_take_until(&host, ']');
    } else if (!span_take_prefix(&host, "ipv4:")) {
        return false;
    }
    address->port = (uint16_t)port;
    return parse_host(host, address->bytes) >= 0;
}

uint64_t address_connection_id(const struct address *address)
{
    return hash_bytes(address->bytes, sizeof address->bytes, address->port);
}

struct address address_from_socket(const union socket_address *socket)
{
    struct address address = {.port = ntohs(socket->ipv4.sin_port)};

    if (socket->any.sa_family == AF_INET)
        map_ipv4(&socket->ipv4.sin_addr, address.bytes);
    else
        memcpy(address.bytes, &socket->ipv6.sin6_addr, sizeof address.bytes);
    return address;
}
