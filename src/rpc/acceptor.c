/* We keep a second descriptor for each connection, since gRPC closes its own without telling us. */
#include "rpc/acceptor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "rpc/address.h"

/* Connections leave so many descriptors, or a quarter of them, for checkpoints, peers and the admin
 * socket. */
#define DESCRIPTORS_KEPT 256

#define RETRY_MILLISECONDS 100

enum {
    WATCH_STOP,
    WATCH_CONNECTIONS,
    WATCH_FIRST_SOCKET
};

void acceptor_init(struct acceptor *acceptor)
{
    *acceptor = (struct acceptor){.events = -1, .stop = -1};
    connections_init(&acceptor->connections);
    sem_init(&acceptor->may_accept, false, 0);
}

static bool has_descriptors(struct acceptor *acceptor)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
           2 * connections_count(&acceptor->connections) <
               limit.rlim_cur - MIN(limit.rlim_cur / 4, DESCRIPTORS_KEPT);
}

/* Consumes `copy`, which is any open descriptor. */
static bool watch(struct acceptor *acceptor, int fd, int copy, const union socket_address *peer)
{
    struct address address = address_from_socket(peer);
    struct connection *connection = NULL;
    struct status *status =
        dup3(fd, copy, O_CLOEXEC) < 0
            ? status_no_memory()
            : connections_add(&acceptor->connections, address_connection_id(&address), copy,
                              &connection);

    if (status) {
        object_unref(status);
        close(copy);
        return false;
    }
    if (epoll_ctl(acceptor->events, EPOLL_CTL_ADD, copy,
                  &(struct epoll_event){EPOLLRDHUP | EPOLLONESHOT, {.ptr = connection}}) == 0)
        return true;
    connections_close(&acceptor->connections, connection);
    return false;
}

static bool is_own_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/* Returns an errno if there is no use in trying again at once. */
static int accept_one(struct acceptor *acceptor, int listening, struct handover *handover)
{
    union socket_address peer = {0};
    socklen_t size = sizeof peer;

    if (!has_descriptors(acceptor))
        return EMFILE;

    /* Both descriptors are had before the client leaves the backlog. */
    int copy = fcntl(listening, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return errno;

    int fd = accept4(listening, &peer.any, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        int error = errno;

        close(copy);
        return error == EAGAIN || error == ECONNABORTED || error == EINTR ? 0 : error;
    }
    if (peer.any.sa_family == AF_UNIX && !is_own_user(fd)) {
        close(copy);
        close(fd);
        return 0;
    }
    if (!watch(acceptor, fd, copy, &peer)) {
        close(fd);
        return ENOMEM;
    }
    handover_give(handover, listening, fd);
    return 0;
}

static void see_closed(struct acceptor *acceptor)
{
    struct epoll_event events[64];
    int count = epoll_wait(acceptor->events, events, ARRAY_SIZE(events), 0);

    for (int i = 0; i < count; i++)
        connections_close(&acceptor->connections, events[i].data.ptr);
    if (count > 0 && acceptor->closed)
        acceptor->closed(acceptor->context);
}

static void complain(struct acceptor *acceptor, int error)
{
    if (error && !acceptor->has_complained)
        log_warning("new connections must wait, with %zu open: %s",
                    connections_count(&acceptor->connections), strerror(error));
    acceptor->has_complained = error;
}

static void *run(void *self)
{
    struct acceptor *acceptor = self;
    struct pollfd watched[WATCH_FIRST_SOCKET + ARRAY_SIZE(acceptor->doors) * PORT_MAX_SOCKETS] = {
        [WATCH_STOP] = {acceptor->stop, POLLIN}, [WATCH_CONNECTIONS] = {acceptor->events, POLLIN}};
    struct handover *handovers[ARRAY_SIZE(watched)];
    nfds_t count = WATCH_FIRST_SOCKET;

    pthread_setname_np(pthread_self(), "tw-accept");
    for (size_t door = 0; door < ARRAY_SIZE(acceptor->doors); door++) {
        for (size_t i = 0;
             acceptor->doors[door].handover && i < acceptor->doors[door].port.socket_count; i++) {
            handovers[count] = acceptor->doors[door].handover;
            watched[count++] = (struct pollfd){acceptor->doors[door].port.sockets[i], POLLIN};
        }
    }
    while (acceptor->waits && sem_wait(&acceptor->may_accept) < 0)
        continue;
    for (int error = 0;;) {
        nfds_t polled = error ? WATCH_FIRST_SOCKET : count;

        /* It fails while the limit on descriptors is below their number. */
        if (poll(watched, polled, error ? RETRY_MILLISECONDS : -1) < 0) {
            poll(NULL, 0, RETRY_MILLISECONDS);
            continue;
        }
        if (watched[WATCH_STOP].revents)
            break;
        error = 0;
        if (watched[WATCH_CONNECTIONS].revents)
            see_closed(acceptor);
        for (nfds_t i = WATCH_FIRST_SOCKET; i < polled && !error; i++)
            if (watched[i].revents)
                complain(acceptor, error = accept_one(acceptor, watched[i].fd, handovers[i]));
    }
    return NULL;
}

struct status *acceptor_start(struct acceptor *acceptor)
{
    if ((acceptor->events = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (acceptor->stop = eventfd(0, EFD_CLOEXEC)) < 0)
        return status_from_errno(errno, "cannot wait for connections");

    int error = pthread_create(&acceptor->thread, NULL, run, acceptor);
    acceptor->is_running = !error;
    return error ? status_from_errno(error, "cannot start a thread") : NULL;
}

void acceptor_stop(struct acceptor *acceptor)
{
    if (acceptor->is_running) {
        eventfd_write(acceptor->stop, 1);
        sem_post(&acceptor->may_accept);
        pthread_join(acceptor->thread, NULL);
        acceptor->is_running = false;
    }
    for (size_t door = 0; door < ARRAY_SIZE(acceptor->doors); door++)
        port_close(&acceptor->doors[door].port);
}

size_t acceptor_count_open(struct acceptor *acceptor)
{
    see_closed(acceptor);
    return connections_count(&acceptor->connections);
}

void acceptor_done(struct acceptor *acceptor)
{
    sem_destroy(&acceptor->may_accept);
    connections_done(&acceptor->connections);
    if (acceptor->events >= 0)
        close(acceptor->events);
    if (acceptor->stop >= 0)
        close(acceptor->stop);
}
