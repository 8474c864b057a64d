/* The one error type. A function that can fail returns `struct status *`: NULL for success, else
 * a reference that the caller owns. A status is immutable, so threads may share it. Out-parameters
 * change only on success. */
#pragma once

#include "base/object.h"

/* gRPC's codes, which are also TensorFlow's. */
enum status_code {
    STATUS_OK,
    STATUS_CANCELLED,
    STATUS_UNKNOWN,
    STATUS_INVALID_ARGUMENT,
    STATUS_DEADLINE_EXCEEDED,
    STATUS_NOT_FOUND,
    STATUS_ALREADY_EXISTS,
    STATUS_PERMISSION_DENIED,
    STATUS_RESOURCE_EXHAUSTED,
    STATUS_FAILED_PRECONDITION,
    STATUS_ABORTED, /* clients retry this and UNAVAILABLE for ever: never for a hopeless request */
    STATUS_OUT_OF_RANGE,
    STATUS_UNIMPLEMENTED,
    STATUS_INTERNAL,
    STATUS_UNAVAILABLE,
    STATUS_DATA_LOSS,
    STATUS_UNAUTHENTICATED,
    STATUS_CODE_COUNT
};

struct status {
    struct object object;
    enum status_code code;
    const char *message; /* valid UTF-8, whatever was formatted into it */
};

/* A message is cut here, below gRPC's limit on trailers. */
#define STATUS_MESSAGE_MAX 3072

/* A status that needs no memory: `static struct status gone = STATUS_CONSTANT(...)`. */
#define STATUS_CONSTANT(code_, message_)                                                           \
    {                                                                                              \
        .code = (code_), .message = (message_)                                                     \
    }

NEVER_NULL MUST_USE PRINTF_LIKE(2, 3) struct status *status_new(enum status_code code,
                                                                const char *format, ...);
NEVER_NULL MUST_USE struct status *status_no_memory(void);

/* The code that suits `error`, an errno, and the message followed by its description. */
NEVER_NULL MUST_USE PRINTF_LIKE(2, 3) struct status *status_from_errno(int error,
                                                                       const char *format, ...);

/* Consume `status` and return it with text before or after its message. What is no failure
 * stays as it is. */
MUST_USE PRINTF_LIKE(2, 3) struct status *status_prefix(struct status *status, const char *format,
                                                        ...);
MUST_USE PRINTF_LIKE(2, 3) struct status *status_suffix(struct status *status, const char *format,
                                                        ...);

const char *status_code_name(enum status_code code);

static inline enum status_code status_code(const struct status *status)
{
    return status ? status->code : STATUS_OK;
}

#define invalid_argument(...) status_new(STATUS_INVALID_ARGUMENT, __VA_ARGS__)
#define failed_precondition(...) status_new(STATUS_FAILED_PRECONDITION, __VA_ARGS__)
#define not_found(...) status_new(STATUS_NOT_FOUND, __VA_ARGS__)
#define unimplemented(...) status_new(STATUS_UNIMPLEMENTED, __VA_ARGS__)

/* Returns from the calling function if `expression` fails. */
#define TRY(expression)                                                                            \
    do {                                                                                           \
        struct status *failure_ = (expression);                                                    \
        if (failure_)                                                                              \
            return failure_;                                                                       \
    } while (0)
