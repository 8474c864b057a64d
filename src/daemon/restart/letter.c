#include "daemon/restart/letter.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/span.h"

#define LETTER_MAX_SIZE (64 * KIB)

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(LETTER_MAX_DESCRIPTORS * sizeof(int))];
};

struct status *letter_make_pair(int pair[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return status_from_errno(errno, "cannot make a pair of sockets");
    return NULL;
}

static struct status *transmit(int fd, struct letter *letter, int flags)
{
    char text[LETTER_MAX_SIZE];
    size_t size = json_dumpb(letter->fields, text, sizeof text, JSON_COMPACT),
           enclosed = letter->descriptor_count * sizeof(int);
    union control control = {
        {.cmsg_len = CMSG_LEN(enclosed), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){text, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = enclosed ? CMSG_SPACE(enclosed) : 0};

    json_decref(letter->fields);
    if (!size || size > sizeof text)
        return status_no_memory();
    memcpy(control.space + CMSG_LEN(0), letter->descriptors, enclosed);
    if (TEMP_FAILURE_RETRY(sendmsg(fd, &message, flags | MSG_NOSIGNAL)) < 0 && errno != EPIPE &&
        errno != ECONNRESET)
        return status_from_errno(errno, "cannot write to the other process");
    return NULL;
}

struct status *letter_send(int fd, struct letter *letter)
{
    return transmit(fd, letter, 0);
}

void letter_post(int fd, json_t *fields)
{
    object_unref(transmit(fd, &(struct letter){fields}, MSG_DONTWAIT));
}

struct status *letter_receive(int fd, struct letter *letter)
{
    char text[LETTER_MAX_SIZE];
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){text, sizeof text},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t size;

    *letter = (struct letter){0};
    /* An end that closes with letters unread is reported ahead of those that it has sent. */
    do
        size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size < 0)
        return status_from_errno(errno, "cannot read from the other process");
    if (!size)
        return status_new(STATUS_UNAVAILABLE, "the other process has gone");
    if (message.msg_controllen) {
        letter->descriptor_count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(letter->descriptors, control.space + CMSG_LEN(0),
               letter->descriptor_count * sizeof(int));
    }
    if (message.msg_flags & MSG_CTRUNC)
        return status_from_errno(EMFILE, "cannot take the other process's descriptors");
    if (!(letter->fields = json_loadb(text, (size_t)size, 0, NULL)))
        return invalid_argument("the other process does not speak the hand-over's format");
    return NULL;
}

void letter_done(struct letter *letter)
{
    json_decref(letter->fields);
    for (size_t i = 0; i < letter->descriptor_count; i++)
        if (letter->descriptors[i] >= 0)
            close(letter->descriptors[i]);
}

bool letter_is(const struct letter *letter, const char *type)
{
    return string_equal(letter_text(letter, "type"), type);
}

const char *letter_text(const struct letter *letter, const char *key)
{
    const char *text = json_string_value(json_object_get(letter->fields, key));

    return text ? text : "";
}

int64_t letter_number(const struct letter *letter, const char *key)
{
    return json_integer_value(json_object_get(letter->fields, key));
}

json_t *letter_enclose(struct letter *letter, int fd)
{
    if (letter->descriptor_count == LETTER_MAX_DESCRIPTORS)
        return NULL;
    letter->descriptors[letter->descriptor_count] = fd;
    return json_integer((json_int_t)letter->descriptor_count++);
}

int letter_take(struct letter *letter, const json_t *value)
{
    size_t index = (size_t)json_integer_value(value);

    if (!json_is_integer(value) || index >= letter->descriptor_count)
        return -1;

    int fd = letter->descriptors[index];
    letter->descriptors[index] = -1;
    return fd;
}
