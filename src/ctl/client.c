#include "ctl/client.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buffer.h"

#define SYSTEM_FOLDERS "/run/tensorworker*"
#define PATIENCE_SECONDS 30

static bool nobody_listens(int error)
{
    return error == ENOENT || error == ENOTDIR || error == ECONNREFUSED;
}

static bool may_be_live(const char *path)
{
    struct sockaddr_un address;
    struct status *unusable = admin_address(path, &address);

    if (unusable) {
        object_unref(unusable);
        return false;
    }
    int fd = admin_connect(&address);
    if (fd < 0)
        return !nobody_listens(errno);
    close(fd);
    return true;
}

static int is_forbidden(UNUSED const char *folder, int error)
{
    return error == EACCES;
}

/* Leaves `path` empty if no daemon listens in the folders. */
static struct status *discover_in(const char *folders, char path[static ADMIN_PATH_SIZE])
{
    char pattern[ADMIN_PATH_SIZE + sizeof "/*.sock"];
    struct status *several = NULL;
    glob_t found = {0};

    snprintf(pattern, sizeof pattern, "%s/*.sock", folders);
    if (glob(pattern, 0, is_forbidden, &found) == GLOB_ABORTED) {
        globfree(&found);
        return status_from_errno(
            EACCES, "cannot look in %s, which takes root or the daemon's group", folders);
    }
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (!may_be_live(found.gl_pathv[i]))
            continue;
        if (!path[0])
            snprintf(path, ADMIN_PATH_SIZE, "%s", found.gl_pathv[i]);
        else if (!several)
            several = invalid_argument("several daemons are running; choose one with --socket: "
                                       "%s, %s",
                                       path, found.gl_pathv[i]);
        else
            several = status_suffix(several, ", %s", found.gl_pathv[i]);
    }
    globfree(&found);
    return several;
}

struct status *client_discover(char path[static ADMIN_PATH_SIZE])
{
    char folder[ADMIN_PATH_SIZE];
    struct status *no_folder = admin_user_folder(false, folder);

    path[0] = '\0';
    if (!no_folder)
        TRY(discover_in(folder, path));
    object_unref(no_folder);
    if (!path[0])
        TRY(discover_in(SYSTEM_FOLDERS, path));
    if (!path[0])
        return status_new(STATUS_UNAVAILABLE, "no daemon listens in %s or " SYSTEM_FOLDERS, folder);
    return NULL;
}

static struct status *make_absolute(json_t *operand)
{
    const char *path = json_string_value(operand);

    if (path[0] == '/' || strstr(path, "://"))
        return NULL;

    char *folder = getcwd(NULL, 0);
    json_t *absolute = folder ? json_sprintf("%s/%s", folder, path) : NULL;
    int result = json_string_set(operand, json_string_value(absolute));
    json_decref(absolute);
    free(folder);
    return result < 0 ? failed_precondition("cannot make an absolute path of %s", path) : NULL;
}

struct descriptors {
    int list[ADMIN_MAX_DESCRIPTORS];
    size_t count;
    const char *output; /* where the contents of the first belong, if the command succeeds */
};

/* The daemon writes to a file in memory, so that a failure leaves the user's file as it was. */
static struct status *open_operand(const char *path, bool is_output,
                                   struct descriptors *descriptors)
{
    int fd = is_output ? memfd_create("output", MFD_CLOEXEC)
                       : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (fd < 0)
        return status_from_errno(errno, "cannot open %s", path);
    descriptors->list[descriptors->count++] = fd;
    descriptors->output = is_output ? path : NULL;
    return NULL;
}

static struct status *prepare_operands(struct client_call *call, struct descriptors *descriptors)
{
    const struct admin_command *command = call->command;

    for (struct admin_words words = {command, call->arguments}; admin_words_next(&words);) {
        if (words.is_file)
            TRY(open_operand(words.value, command->operand_kind == OPERAND_OUTPUT_FILE,
                             descriptors));
        else if (!words.option && command->operand_kind == OPERAND_PATH)
            TRY(make_absolute(json_array_get(call->arguments, words.next - 1)));
    }
    return NULL;
}

static struct status *deliver_output(int fd, const char *path)
{
    FILE *output = fopen(path, "we");
    char block[64 * KIB];
    ssize_t size;

    if (!output)
        return status_from_errno(errno, "cannot create %s", path);
    while ((size = read(fd, block, sizeof block)) > 0 && fwrite(block, size, 1, output))
        continue;

    int error = size ? errno : 0;
    if (fclose(output) != 0 && !error)
        error = errno;
    return error ? status_from_errno(error, "cannot write %s", path) : NULL;
}

static struct status *send_request(int fd, const struct client_call *call,
                                   const struct descriptors *descriptors)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptors->list)] = {0};
    char line[ADMIN_MAX_REQUEST];
    json_t *request = json_pack("{si ss sO}", "version", ADMIN_VERSION, "command",
                                call->command->name, "arguments", call->arguments);
    size_t size = json_dumpb(request, line, sizeof line, JSON_COMPACT);

    json_decref(request);
    if (!size || size >= sizeof line)
        return failed_precondition("the request does not fit in %zu bytes", sizeof line);
    line[size++] = '\n';

    struct msghdr message = {.msg_iov = &(struct iovec){line, size}, .msg_iovlen = 1};
    if (descriptors->count) {
        size_t bytes = descriptors->count * sizeof(int);
        struct cmsghdr header = {
            .cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};

        memcpy(control, &header, sizeof header);
        memcpy(control + CMSG_LEN(0), descriptors->list, bytes);
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(bytes);
    }
    /* A daemon that refuses us closes at once, and its reason is still there to be read. */
    if (sendmsg(fd, &message, MSG_NOSIGNAL) < 0 && errno != EPIPE)
        return status_from_errno(errno, "cannot send the request");
    return NULL;
}

static struct status *read_message(FILE *stream, json_t **message)
{
    char *line = NULL;
    size_t capacity = 0;
    ssize_t size = getline(&line, &capacity, stream);
    bool timed_out = ferror(stream) && errno == EAGAIN;

    *message = size > 0 ? json_loadb(line, size, 0, NULL) : NULL;
    free(line);
    if (*message)
        return NULL;
    if (timed_out)
        return status_new(STATUS_DEADLINE_EXCEEDED, "the daemon did not answer in %d seconds",
                          PATIENCE_SECONDS);
    return status_new(STATUS_UNKNOWN, size > 0 ? "the reply is not of the admin protocol"
                                               : "the daemon closed the connection");
}

static struct status *read_reply(FILE *stream, struct client_call *call)
{
    json_t *message, *progress;

    for (;;) {
        TRY(read_message(stream, &message));
        if (!(progress = json_object_get(message, "progress")))
            break;
        call->progress(call, progress);
        json_decref(message);
    }

    const json_t *failure = json_object_get(message, "error");
    const char *error = json_string_value(json_object_get(failure, "message")),
               *code = json_string_value(json_object_get(failure, "code"));
    bool has_restarted = code && string_equal(code, status_code_name(STATUS_ABORTED));
    struct status *status = NULL;
    call->result = json_incref(json_object_get(message, "result"));
    if (error || !call->result)
        status = status_new(has_restarted ? STATUS_ABORTED : STATUS_UNKNOWN, "%s",
                            error ? error : "the reply has no result");
    json_decref(message);
    return status;
}

static struct status *open_stream(const char *path, bool waits, FILE **stream)
{
    struct timeval patience = {.tv_sec = waits ? 0 : PATIENCE_SECONDS};
    struct sockaddr_un address;

    TRY(admin_address(path, &address));
    int fd = admin_connect(&address);
    if (fd < 0 && nobody_listens(errno))
        return status_new(STATUS_UNAVAILABLE, "no daemon listens on %s", path);
    if (fd < 0)
        return status_from_errno(errno, "cannot connect to %s", path);
    if (fcntl(fd, F_SETFL, 0) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        !(*stream = fdopen(fd, "r"))) {
        struct status *status = status_from_errno(errno, "cannot set up the connection");

        close(fd);
        return status;
    }
    return NULL;
}

static struct status *ask(const char *path, struct client_call *call,
                          const struct descriptors *descriptors)
{
    FILE *stream = NULL;

    TRY(open_stream(path, call->command->waits, &stream));

    struct status *status = send_request(fileno(stream), call, descriptors);
    if (!status)
        status = read_reply(stream, call);
    fclose(stream);
    return status;
}

/* A process that has handed over says ABORTED to a request that it has left undone. */
struct status *client_run(const char *path, struct client_call *call)
{
    struct descriptors descriptors = {0};
    struct status *status = prepare_operands(call, &descriptors);

    if (!status)
        while (status_code(status = ask(path, call, &descriptors)) == STATUS_ABORTED)
            object_unref(status);
    if (!status && descriptors.output)
        status = deliver_output(descriptors.list[0], descriptors.output);
    while (descriptors.count)
        close(descriptors.list[--descriptors.count]);
    return status;
}
