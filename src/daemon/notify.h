/* Telling the service manager what the daemon is doing. It listens only to the process that it
 * started, so after a restart that one passes the word on. Any thread may call these. */
#pragma once

#include "base/macros.h"

/* As sd_notifyf. */
PRINTF_LIKE(1, 2) void notify(const char *format, ...);

/* From now on notices go to the keeper (restart/keeper.h) on this line, or nowhere if it is -1. */
void notify_through(int line);
