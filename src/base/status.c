#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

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

static enum status_code code_of_errno(int error)
{
    switch (error) {
    case ENOENT:
        return STATUS_NOT_FOUND;
    case EEXIST:
    case EADDRINUSE:
        return STATUS_ALREADY_EXISTS;
    case EACCES:
    case EPERM:
    case EROFS:
        return STATUS_PERMISSION_DENIED;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
        return STATUS_RESOURCE_EXHAUSTED;
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY:
        return STATUS_FAILED_PRECONDITION;
    case EINVAL:
    case ENAMETOOLONG:
        return STATUS_INVALID_ARGUMENT;
    default:
        return STATUS_UNKNOWN;
    }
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

    if (!status)
        return NULL;
    va_start(arguments, format);
    struct status *longer = compose(status->code, "", format, arguments, status->message);
    va_end(arguments);
    object_unref(status);
    return longer;
}

struct status *status_suffix(struct status *status, const char *format, ...)
{
    va_list arguments;

    if (!status)
        return NULL;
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
