/* The timeline of a step, kept as the fields of a DeviceStepStats. Any thread may record. */
#pragma once

#include "base/arena.h"
#include "graph/graph.h"
#include "tensor/tensor.h"

struct trace; /* a counted object */

MUST_USE struct status *trace_new(struct trace **trace);

/* Times are on clock_wall's scale. Past a limit on the trace's size, records are dropped. */
void trace_record(struct trace *trace, const struct graph *graph, const struct node *node,
                  struct tensor *const *outputs, int64_t start, int64_t end);
void trace_record_event(struct trace *trace, const char *name, const char *label, int64_t start,
                        int64_t end);

/* Moves the records to `step_stats`, as the fields of a StepStats. */
void trace_take(struct trace *trace, const char *device, struct wire_writer *step_stats);
