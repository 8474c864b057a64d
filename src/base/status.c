#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/memory.h"

struct status *status_no_memory(void)
{
    static struct status no_memory = STATUS_CONSTANT(STATUS_RESOURCE_EXHAUSTED, "out of memory");

    return &no_memory;
}

static PRINTF_LIKE(3, 0) NEVER_NULL
    struct status *compose(enum status_code code, const char *before, const char *format,
                           va_list arguments, const char *after)
{
    char middle[STATUS_MESSAGE_MAX];

    vsnprintf(middle, sizeof middle, format, arguments);
    size_t size = MIN(strlen(before) + strlen(middle) + strlen(after) + 1, STATUS_MESSAGE_MAX);
    struct status *status = mem_alloc(sizeof *status + size);
    if (!status)
        return status_no_memory();

    char *message = (char *)(status + 1);
    if (snprintf(message, size, "%s%s%s", before, middle, after) < 0)
        message[0] = '\0';
    utf8_repair(message);
    object_init(&status->object, mem_free);
    status->code = code;
    status->message = message;
    return status;
}

struct status *status_new(enum status_code code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    struct status *status = compose(code, "", format, arguments, "");
    va_end(arguments);
    return status;
}

/* TensorFlow's codes, since clients retry some: a stale NFS handle must not end a job. But a file
 * that is too large is no OUT_OF_RANGE, which a training loop would take for the end of its input.
 */
static enum status_code code_of_errno(int error)
{
    static const struct {
        enum status_code code;
        int errors[16];
    } classes[] = {
        {STATUS_NOT_FOUND, {ENOENT, ENODEV, ENXIO, ESRCH}},
        {STATUS_ALREADY_EXISTS, {EEXIST, EADDRNOTAVAIL, EALREADY}},
        {STATUS_PERMISSION_DENIED, {EACCES, EPERM, EROFS}},
        {STATUS_RESOURCE_EXHAUSTED,
         {ENOSPC, EDQUOT, EFBIG, EMFILE, ENFILE, ENOMEM, EMLINK, ENOBUFS, ENODATA, ENOSR, EUSERS}},
        {STATUS_FAILED_PRECONDITION,
         {EISDIR, ENOTDIR, ENOTEMPTY, EADDRINUSE, EBADF, EBUSY, ECHILD, EISCONN, ENOTBLK, ENOTCONN,
          EPIPE, ESHUTDOWN, ETXTBSY}},
        {STATUS_INVALID_ARGUMENT,
         {EINVAL, ENAMETOOLONG, E2BIG, EDESTADDRREQ, EDOM, EFAULT, EILSEQ, ENOPROTOOPT, ENOSTR,
          ENOTSOCK, ENOTTY, EPROTOTYPE, ESPIPE}},
        {STATUS_OUT_OF_RANGE, {EOVERFLOW, ERANGE}},
        {STATUS_UNIMPLEMENTED,
         {ENOSYS, ENOTSUP, EXDEV, EAFNOSUPPORT, EPFNOSUPPORT, EPROTONOSUPPORT, ESOCKTNOSUPPORT}},
        {STATUS_UNAVAILABLE,
         {EAGAIN, EINTR, ENOLCK, ENOLINK, ENONET, ECONNABORTED, ECONNREFUSED, ECONNRESET, EHOSTDOWN,
          EHOSTUNREACH, ENETDOWN, ENETRESET, ENETUNREACH}},
        {STATUS_ABORTED, {ESTALE, EDEADLK}},
        {STATUS_DEADLINE_EXCEEDED, {ETIMEDOUT, ETIME}},
        {STATUS_CANCELLED, {ECANCELED}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(classes); i++)
        for (const int *listed = classes[i].errors; *listed; listed++)
            if (*listed == error)
                return classes[i].code;
    return STATUS_UNKNOWN;
}

struct status *status_from_errno(int error, const char *format, ...)
{
    char buffer[128], reason[sizeof buffer + 2];
    va_list arguments;

    snprintf(reason, sizeof reason, ": %s", strerror_r(error, buffer, sizeof buffer));
    va_start(arguments, format);
    struct status *status = compose(code_of_errno(error), "", format, arguments, reason);
    va_end(arguments);
    return status;
}

struct status *status_prefix(struct status *status, const char *format, ...)
{
    va_list arguments;

    if (status_code(status) == STATUS_OK)
        return status;
    va_start(arguments, format);
    struct status *longer = compose(status->code, "", format, arguments, status->message);
    va_end(arguments);
    object_unref(status);
    return longer;
}

struct status *status_suffix(struct status *status, const char *format, ...)
{
    va_list arguments;

    if (status_code(status) == STATUS_OK)
        return status;
    va_start(arguments, format);
    struct status *longer = compose(status->code, status->message, format, arguments, "");
    va_end(arguments);
    object_unref(status);
    return longer;
}

const char *status_code_name(enum status_code code)
{
    static const char *const names[STATUS_CODE_COUNT] = {
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    };

    return (unsigned)code < STATUS_CODE_COUNT ? names[code] : "UNKNOWN";
}
