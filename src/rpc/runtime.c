#include "rpc/runtime.h"

#include <grpc/grpc.h>
#include <grpc/support/log.h>

#include "base/log.h"

static _Thread_local struct buffer *captured_log;

static void log_from_grpc(gpr_log_func_args *line)
{
    if (captured_log)
        buffer_printf(captured_log, "%s\n", line->message);
    else if (line->severity == GPR_LOG_SEVERITY_ERROR)
        log_warning("gRPC: %s", line->message);
    else
        log_info("gRPC: %s", line->message);
}

void runtime_capture_log(struct buffer *log)
{
    captured_log = log;
}

/* Debian 12 builds Abseil with its debugging aids on, so each of gRPC's mutexes records every lock
 * in one global graph to look for deadlocks. Abseil has no C interface to turn that off. */
__attribute__((weak)) void set_deadlock_detection(int mode) __asm__(
    "_ZN4absl7debian329SetMutexDeadlockDetectionModeENS0_15OnDeadlockCycleE");

void runtime_start(void)
{
    gpr_set_log_function(log_from_grpc);
    if (set_deadlock_detection)
        set_deadlock_detection(0);
    grpc_init();
}

void runtime_stop(void)
{
    grpc_shutdown_blocking();
}
