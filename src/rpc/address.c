#include "rpc/address.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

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

static bool address_of_socket(int fd, struct address *address)
{
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    } peer = {0};
    socklen_t size = sizeof peer;

    if (getpeername(fd, &peer.any, &size) < 0)
        return false;
    if (peer.any.sa_family == AF_INET)
        map_ipv4(&peer.ipv4.sin_addr, address->bytes);
    else if (peer.any.sa_family == AF_INET6)
        memcpy(address->bytes, &peer.ipv6.sin6_addr, sizeof address->bytes);
    else
        return false;
    address->port = ntohs(peer.ipv4.sin_port); /* at the same offset in both */
    return true;
}

/* gRPC does not show its connections, so ask the kernel. Each is visited through a copy of its
 * descriptor, which cannot come to mean another meanwhile. */
static bool each_connection(void (*visit)(int fd, const struct address *peer, void *context),
                            void *context)
{
    DIR *descriptors = opendir("/proc/self/fd");
    struct address peer;
    uint64_t number;

    if (!descriptors)
        return false;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        if (!span_to_unsigned(span_of(entry->d_name), 10, &number) || number <= STDERR_FILENO ||
            number > INT_MAX || !address_of_socket((int)number, &peer))
            continue;

        int fd = fcntl((int)number, F_DUPFD_CLOEXEC, 0);
        if (fd >= 0 && address_of_socket(fd, &peer))
            visit(fd, &peer, context);
        if (fd >= 0)
            close(fd);
    }
    closedir(descriptors);
    return true;
}

static void append_id(UNUSED int fd, const struct address *peer, void *ids)
{
    text_append(ids, &(uint64_t){address_connection_id(peer)}, sizeof(uint64_t));
}

bool address_list_connections(struct text *ids)
{
    return each_connection(append_id, ids) && !ids->failure;
}

static void sever(int fd, UNUSED const struct address *peer, UNUSED void *context)
{
    shutdown(fd, SHUT_RDWR);
}

void address_sever_connections(void)
{
    each_connection(sever, NULL);
}
