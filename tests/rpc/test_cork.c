#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "rpc/cork.h"
#include "support/test.h"

/* The sending end of a connection like gRPC's. The other end is left in the listener's backlog. */
static int new_connection(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t size = sizeof address;

    ck_assert(!bind(listener, &address, size) && !listen(listener, 1) &&
              !getsockname(listener, &address, &size) && !connect(fd, &address, size) &&
              !setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    return fd;
}

static void write_byte(int fd)
{
    struct iovec byte = {&(char){'x'}, 1};

    ck_assert_int_eq(sendmsg(fd, &(struct msghdr){.msg_iov = &byte, .msg_iovlen = 1}, 0), 1);
}

static void write_at(int fd, int64_t now)
{
    cork_begin(now);
    write_byte(fd);
    cork_end();
}

static int unsent(int fd)
{
    int bytes;

    ck_assert(!ioctl(fd, SIOCOUTQNSD, &bytes));
    return bytes;
}

START_TEST(only_the_later_writes_of_a_burst_wait)
{
    int fd = new_connection();

    for (int i = 0; i < CORK_UNHELD; i++) {
        write_at(fd, SECOND);
        ck_assert(!cork_is_holding() && !unsent(fd));
    }
    for (int held = 1; held <= CORK_MOST_HELD; held++) {
        write_at(fd, SECOND + held * CORK_GAP);
        ck_assert(cork_is_holding());
        ck_assert_int_eq(unsent(fd), held);
    }
    write_at(fd, SECOND + CORK_MOST_HELD * CORK_GAP);
    ck_assert(!cork_is_holding() && !unsent(fd));
}

static int new_holding_connection(void)
{
    int fd = new_connection();

    for (int i = 0; i <= CORK_UNHELD; i++)
        write_at(fd, SECOND);
    ck_assert_int_eq(unsent(fd), 1);
    return fd;
}

START_TEST(whatever_ends_a_burst_sends_what_it_held)
{
    int fd = new_holding_connection();

    cork_release();
    ck_assert(!cork_is_holding() && !unsent(fd));

    fd = new_holding_connection();
    write_at(new_connection(), SECOND);
    ck_assert(!cork_is_holding() && !unsent(fd));

    fd = new_holding_connection();
    cork_begin(SECOND + CORK_GAP + 1);
    ck_assert(!cork_is_holding() && !unsent(fd));
}

START_TEST(a_reply_leaves_with_one_that_is_expected)
{
    int fd = new_connection();

    cork_expect(1);
    write_at(fd, SECOND);
    ck_assert(cork_is_holding() && unsent(fd) == 1);
    cork_expect(-1);
    write_at(fd, SECOND);
    ck_assert(!cork_is_holding() && !unsent(fd));

    cork_expect(1); /* this one never comes */
    cork_release();
    write_at(fd, SECOND);
    ck_assert(!cork_is_holding() && !unsent(fd));
}

START_TEST(other_writes_never_wait)
{
    int fd = new_holding_connection();

    write_byte(fd);
    ck_assert_int_eq(unsent(fd), 0);
}

TEST_SUITE("cork", only_the_later_writes_of_a_burst_wait, whatever_ends_a_burst_sends_what_it_held,
           a_reply_leaves_with_one_that_is_expected, other_writes_never_wait)
