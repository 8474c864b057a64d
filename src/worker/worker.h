/* tensorflow.WorkerService: worker sessions, the graphs registered in them, and their steps. A
 * master in this task uses them through these functions, which any thread may call.
 *
 * A master that does not create its sessions gets one made at its first graph and dropped with its
 * last. */
#pragma once

#include "task/session.h"

extern const struct feature worker_feature;

/* A counted object. */
struct registered_graph {
    struct object object;
    char handle[17];
    struct session *session;
    struct functions *functions;
    const Tensorflow__GraphDef *def; /* the plan keeps it */
    struct plan *plan;

    /* The worker's own. */
    struct list link;
    struct worker_session *owner; /* of `session`, unless two first graphs raced to make one */
};

extern const struct image_type registered_graph_image;

/* Who makes a session. */
struct session_maker {
    const char *master; /* a task's name, or "" */
    uint64_t incarnation, connection;
};

/* Also deletes the sessions of an earlier incarnation of the same master. */
MUST_USE struct status *worker_create_session(const struct task *task,
                                              const struct session_spec *spec,
                                              const struct session_maker *maker);

/* Steps that are running go on. An unknown handle is no error, as in TensorFlow. */
void worker_delete_session(const struct task *task, const char *handle);

size_t worker_session_count(const struct task *task);

/* How a request names its session. */
struct session_name {
    const char *handle;
    bool was_created;
    uint64_t connection;
};

/* Compiles `def`, which lives in `arena`, and returns a reference. This may take long. */
MUST_USE struct status *worker_register_graph(const struct task *task,
                                              const struct session_name *name, struct arena *arena,
                                              const Tensorflow__GraphDef *def,
                                              struct registered_graph **graph);
MUST_USE struct status *worker_deregister_graph(const struct task *task,
                                                const struct session_name *name,
                                                const char *handle);

/* A reference to a graph, to run one step of it. Unknown handles are ABORTED. */
MUST_USE struct status *worker_find_graph(const struct task *task, const struct session_name *name,
                                          const char *handle, struct registered_graph **graph);

/* For a traced step: append a StepStats, and the graph as a GraphDef, as field `number`. */
void graph_write_trace(const struct registered_graph *graph, struct trace *trace,
                       struct wire_writer *writer, uint32_t number);
void graph_write_def(const struct registered_graph *graph, struct wire_writer *writer,
                     uint32_t number);
