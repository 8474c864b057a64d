#include "rpc/runtime.h"

#include <grpc/support/log.h>
#include <pthread.h>

#include "base/cxx.h"
#include "base/log.h"
#include "rpc/cork.h"

static _Thread_local struct buffer *captured_log;

static void log_from_grpc(bool is_error, const char *text, size_t size)
{
    if (captured_log)
        buffer_printf(captured_log, "%.*s\n", (int)size, text);
    else if (is_error)
        log_warning("gRPC: %.*s", (int)size, text);
    else
        log_info("gRPC: %.*s", (int)size, text);
}

void runtime_capture_log(struct buffer *log)
{
    captured_log = log;
}

#ifdef HAVE_GPR_SET_LOG_FUNCTION
static void log_from_gpr(gpr_log_func_args *line)
{
    log_from_grpc(line->severity == GPR_LOG_SEVERITY_ERROR, line->message, strlen(line->message));
}
#endif

static void set_up(void)
{
    abseil_start(log_from_grpc);
#ifdef HAVE_GPR_SET_LOG_FUNCTION
    gpr_set_log_function(log_from_gpr);
#endif
}

void runtime_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, set_up);
    grpc_init();
}

void runtime_stop(void)
{
    grpc_shutdown_blocking();
}

void runtime_serve(grpc_completion_queue *queue, void (*complete)(void *tag, bool ok))
{
    const gpr_timespec never = gpr_inf_future(GPR_CLOCK_MONOTONIC);
    const gpr_timespec at_once = gpr_inf_past(GPR_CLOCK_MONOTONIC);
    grpc_event event;

    do {
        event = grpc_completion_queue_next(queue, cork_is_holding() ? at_once : never, NULL);
        if (event.type == GRPC_OP_COMPLETE) {
            cork_begin(clock_now());
            complete(event.tag, event.success);
            cork_end();
        } else {
            cork_release();
        }
    } while (event.type != GRPC_QUEUE_SHUTDOWN);
}
