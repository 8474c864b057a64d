#include "daemon/config/host_port.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/buffer.h"

static bool is_host_name(const char *host)
{
    for (const char *c = host; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-._", *c))
            return false;
    return *host;
}

static bool parse_ipv6(const char *host, struct in6_addr *address)
{
    char bare[INET6_ADDRSTRLEN];
    size_t length = strcspn(host, "%]");

    if (host[0] != '[' || host[strlen(host) - 1] != ']' || length > sizeof bare)
        return false;
    snprintf(bare, sizeof bare, "%.*s", (int)length - 1, host + 1);
    return inet_pton(AF_INET6, bare, address) == 1;
}

struct status *host_port_parse(const char *text, struct host_port *endpoint)
{
    const char *colon = strrchr(text, ':');
    struct host_port parsed = {0};
    struct in6_addr ipv6;
    uint64_t port;

    if (strstr(text, "://"))
        return invalid_argument("\"%s\" is a URL; write HOST:PORT", text);
    if (!colon || strchr(colon, ']'))
        return invalid_argument("\"%s\" has no port; write HOST:PORT", text);
    if (!span_to_unsigned(span_of(colon + 1), 10, &port) || port > UINT16_MAX)
        return invalid_argument("the port of \"%s\" is not a number from 0 to 65535", text);
    if ((size_t)(colon - text) < sizeof parsed.host)
        memcpy(parsed.host, text, colon - text);
    if (!is_host_name(parsed.host) && !parse_ipv6(parsed.host, &ipv6))
        return invalid_argument("the host of \"%s\" is not a name, an IPv4 address, or an IPv6 "
                                "address in brackets",
                                text);
    parsed.port = port;
    *endpoint = parsed;
    return NULL;
}

bool host_port_is_loopback(const struct host_port *endpoint)
{
    struct in_addr ipv4;
    struct in6_addr ipv6;

    if (inet_pton(AF_INET, endpoint->host, &ipv4) == 1)
        return ntohl(ipv4.s_addr) >> 24 == IN_LOOPBACKNET;
    if (parse_ipv6(endpoint->host, &ipv6))
        return IN6_IS_ADDR_LOOPBACK(&ipv6) ||
               (IN6_IS_ADDR_V4MAPPED(&ipv6) && ipv6.s6_addr[12] == IN_LOOPBACKNET);
    return !strcasecmp(endpoint->host, "localhost") || !strcasecmp(endpoint->host, "localhost.");
}
