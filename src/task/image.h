/* An image: all that a task's clients rely on, as a sequence of records. A snapshot keeps one on
 * disk, and a restart hands one to the next process. docs/snapshots.md gives the format.
 *
 * An image does not say where the elements of tensors go: its writer offers each tensor to a sink,
 * and its reader asks a source. It holds no steps, calls or connections. */
#pragma once

#include "task/session.h"

/* Appends an image of a task in which no step runs: one that is paused, or drained. It changes
 * nothing. `image` refers to tensors and does not copy them, so send it before the task goes on. */
MUST_USE struct status *image_write(struct task *task, struct image_sink *sink,
                                    struct wire_writer *image, struct image_summary *summary);

/* Makes a task, between task_new and task_start, the one that was written: it must have the same
 * name, and gets the same incarnation. `image` need not outlast the call. After a failure the task
 * must not serve. */
MUST_USE struct status *image_read(struct task *task, const struct image_kinds *kinds,
                                   struct image_source *source, struct span image,
                                   struct image_summary *summary);

/* For the features: the objects that they have in common. */
extern const struct image_type session_image, cluster_image;

/* The task's own cluster comes back as NULL, since its configuration may have changed. */
void cluster_put(struct image_writer *writer, const struct cluster_spec *cluster);

/* Clients send a request again if they lose its answer, and it must not run twice. */
void request_ids_put(struct image_writer *writer, struct request_ids *ids);
void request_ids_get(struct image_reader *reader, struct request_ids *ids);
