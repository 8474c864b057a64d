/* What gRPC has once per process. Any thread may call these. */
#pragma once

#include <grpc/grpc.h>

#include "base/buffer.h"

/* Each start must be matched by a stop. */
void runtime_start(void);
void runtime_stop(void);

/* Passes each of the queue's completions to `complete`, until the queue has shut down. What that
 * writes goes through the cork. */
void runtime_serve(grpc_completion_queue *queue, void (*complete)(void *tag, bool ok));

/* What gRPC logs on the calling thread goes to `log` instead, until that is NULL again. */
void runtime_capture_log(struct buffer *log);
