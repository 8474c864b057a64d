/* An eager context: what one TensorFlow 2 client keeps on this task. A counted object; any thread
 * may call these. contexts.h has the table of them. */
#pragma once

#include "eager/handles.h"
#include "graph/place.h"
#include "task/session.h"

/* The cluster as the client last described it. A counted object that does not change. */
struct view {
    struct object object;
    struct session *session;     /* its device is the same in all of a context's views */
    struct device_info *devices; /* those that this task may use */
    size_t device_count;
    int64_t timeout; /* for the parts of a function on other tasks; 0: none */
    const void *kept;
    struct arena *arena;
};

struct view_spec {
    struct session_spec session; /* the handle is made up here */
    const struct device_info *devices;
    size_t device_count;
    int64_t timeout;
    const void *kept; /* the enrolment in coordination that the view holds on to; may be NULL */
    struct session *loaded_session; /* from an image, in place of `session` */
};

struct context {
    struct client_state client;
    uint64_t id;
    struct task *task;
    int64_t keep_alive; /* 0: for ever */
    int64_t created;
    const char *client_name; /* the task that made it, or "" */

    /* Carries the copies between tasks, under the context's id. It is cancelled at the close. */
    struct step *step;

    struct handle_table handles;
    struct device *device;
    struct functions *functions; /* those that arrived whole */
    _Atomic uint64_t view_id, operation_count;

    /* Its own. */
    pthread_mutex_t lock;
    struct view *view;
    struct catalog components, partitioned, op_plans, open_steps;
};

struct context_spec {
    uint64_t id, view_id;
    int64_t keep_alive;
    const char *client_name; /* may be "" */
    uint64_t client_incarnation, connection;
    struct view_spec view;
};

MUST_USE struct status *context_new(struct task *task, const struct context_spec *spec,
                                    struct context **context);

/* Fails what runs in it, and all later copies, with `reason`, which is borrowed. */
void context_close(struct context *context, struct status *reason);

/* Drops a reference that a request held: the keep-alive time starts again. */
void context_leave(struct context *context);

/* A reference to the current view. */
struct view *context_view(struct context *context);

/* Moves on to the next view. If `spec` is NULL only its number changes. */
MUST_USE struct status *context_update(struct context *context, uint64_t view_id,
                                       const struct view_spec *spec);

/* Whether a device's name, which may be partial, fits the context's one device. */
bool context_has_device(const struct context *context, struct span name);

/* A component function's step stays until the client cleans it up, or else the context goes. */
MUST_USE struct status *context_keep_step(struct context *context, struct step *step);
void context_clean_up_step(struct context *context, int64_t step_id);

/* Functions and ops */

/* A component is a task's part of a larger function, and sees only the library that came with it.
 * `library` may be NULL. Both live in `home`. Their ops are not checked. */
MUST_USE struct status *context_add_function(struct context *context,
                                             const Tensorflow__FunctionDef *function,
                                             const Tensorflow__FunctionDefLibrary *library,
                                             bool is_component, struct arena *home);
MUST_USE struct status *context_remove_function(struct context *context, const char *name);

/* A reference to the functions among which a component is. */
MUST_USE struct status *context_find_component(struct context *context, const char *name,
                                               struct functions **functions);

/* A reference to the plan that runs one op on its arguments. `node` is an encoded NodeDef with only
 * the op and its attributes. */
MUST_USE struct status *context_op_plan(struct context *context, struct span node,
                                        struct plan **plan);
