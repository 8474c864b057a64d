/* What gRPC has once per process. Any thread may call these. */
#pragma once

#include "base/buffer.h"

/* Each start must be matched by a stop. */
void runtime_start(void);
void runtime_stop(void);

/* What gRPC logs on the calling thread goes to `log` instead, until that is NULL again. */
void runtime_capture_log(struct buffer *log);
