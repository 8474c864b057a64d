#include "rpc/port.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heritage.h"
#include "rpc/address.h"

/* A connection fails when what it sent has gone unacknowledged this long. */
#define UNACKNOWLEDGED_MAX (10 * MINUTE)

#define RELAY_KEY "relay"

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* A launcher that holds the port until the task starts says so, as it does to TensorFlow. */
static bool shares_port(void)
{
    const char *value = getenv("TF_GRPC_REUSE_PORT");

    return value && (strcasecmp(value, "true") == 0 || string_equal(value, "1"));
}

static struct status *add_socket(struct port *port, const char *key, int fd)
{
    port->sockets[port->socket_count++] = fd;
    return heritage_offer(key, fd);
}

/* A socket, or -1 with errno set. Connections inherit the options. */
static int open_listening(const union socket_address *address, socklen_t size)
{
    bool is_ipv6 = address->any.sa_family == AF_INET6;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return -1;
    if (shares_port())
        set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, UNACKNOWLEDGED_MAX / MILLISECOND);
    if ((is_ipv6 && !set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
        !set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
        !set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) || bind(fd, &address->any, size) < 0 ||
        listen(fd, INT_MAX) < 0) {
        int error = errno;

        close(fd);
        errno = error;
        return -1;
    }
    return fd;
}

/* Returns an errno. */
static int listen_at(struct port *port, union socket_address address)
{
    socklen_t size = address.any.sa_family == AF_INET6 ? sizeof address.ipv6 : sizeof address.ipv4;
    char host[NI_MAXHOST] = "", key[sizeof host + sizeof "tcp  65535"];

    if (port->number)
        address.ipv4.sin_port = htons((uint16_t)port->number);
    getnameinfo(&address.any, size, host, sizeof host, NULL, 0, NI_NUMERICHOST);
    snprintf(key, sizeof key, "tcp %s %u", host, ntohs(address.ipv4.sin_port));

    int fd = heritage_take(key);
    if (fd < 0 && (fd = open_listening(&address, size)) < 0)
        return errno;

    struct status *no_memory = add_socket(port, key, fd);
    object_unref(no_memory);
    if (no_memory)
        return ENOMEM;
    if (getsockname(fd, &address.any, &size) < 0)
        return errno;
    port->number = ntohs(address.ipv4.sin_port);
    return 0;
}

static bool is_absent(int error)
{
    return error == EADDRNOTAVAIL || error == EAFNOSUPPORT || error == EPROTONOSUPPORT;
}

static int listen_at_one(struct port *port, const struct addrinfo *found)
{
    union socket_address address = {0};

    memcpy(&address, found->ai_addr, MIN(found->ai_addrlen, sizeof address));

    in_port_t number = address.ipv4.sin_port;
    if (found->ai_family == AF_INET ? address.ipv4.sin_addr.s_addr != INADDR_ANY
                                    : !IN6_IS_ADDR_UNSPECIFIED(&address.ipv6.sin6_addr))
        return listen_at(port, address);

    int error = listen_at(port, (union socket_address){.ipv6 = {AF_INET6, number}});
    return is_absent(error) ? listen_at(port, (union socket_address){.ipv4 = {AF_INET, number}})
                            : error;
}

static bool is_repeated(const struct addrinfo *first, const struct addrinfo *found)
{
    for (; first != found; first = first->ai_next)
        if (first->ai_addrlen == found->ai_addrlen &&
            memcmp(first->ai_addr, found->ai_addr, found->ai_addrlen) == 0)
            return true;
    return false;
}

/* A name may have addresses that are not this host's, such as ::1 where IPv6 is off. */
static int listen_at_all(struct port *port, const struct addrinfo *first)
{
    int error = 0;

    for (const struct addrinfo *found = first;
         found && port->socket_count < PORT_MAX_SOCKETS && (!error || is_absent(error));
         found = found->ai_next)
        if (!is_repeated(first, found))
            error = listen_at_one(port, found);
    return port->socket_count && is_absent(error) ? 0 : error;
}

struct status *port_bind(struct port *port, const char *address)
{
    const struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(address, ':');
    int bracket = address[0] == '[';
    char host[NI_MAXHOST];
    struct addrinfo *found;

    if (!colon || colon - address <= 2 * bracket)
        return failed_precondition("cannot listen on %s: it is not a host and a port", address);
    snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * bracket, address + bracket);

    int error = getaddrinfo(host, colon + 1, &hints, &found);
    if (error)
        return failed_precondition("cannot listen on %s: %s", address, gai_strerror(error));
    error = listen_at_all(port, found);
    freeaddrinfo(found);
    return error ? failed_precondition("cannot listen on %s: %s", address, strerror(error)) : NULL;
}

struct status *port_bind_relay(struct port *port)
{
    const struct sockaddr unnamed = {AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct status *status = NULL;

    if (fd < 0 || (status = add_socket(port, RELAY_KEY, fd)) ||
        bind(fd, &unnamed, sizeof unnamed.sa_family) < 0 || listen(fd, INT_MAX) < 0) {
        status = status ? status : status_from_errno(errno, "cannot make the relay's socket");
        port_close(port);
    }
    return status;
}

struct status *port_inherit_relay(struct port *port)
{
    int fd = heritage_take(RELAY_KEY);

    return fd < 0 ? NULL : add_socket(port, RELAY_KEY, fd);
}

void port_close(struct port *port)
{
    while (port->socket_count) {
        heritage_withdraw(port->sockets[--port->socket_count]);
        close(port->sockets[port->socket_count]);
    }
}
