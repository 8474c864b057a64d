/* The counters, as JSON and as Prometheus's text. */
#pragma once

#include "daemon/daemon.h"
#include "task/sample.h"

/* With `before`, totals become rates since then, under KEY_per_second, and idle methods are left
 * out. NULL if memory ran out. */
json_t *statistics_json(const struct sample *now, const struct sample *before);

void statistics_write_metrics(struct daemon *daemon, struct buffer *page);
