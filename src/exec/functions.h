/* A library of functions, with the plans that have been compiled from it. A counted object; any
 * thread may call these. Kernels reach it through their run, so plans do not refer back to it. */
#pragma once

#include "exec/plan.h"
#include "resource/image_records.h"

struct functions;

/* Takes references to both. */
MUST_USE struct status *functions_new(struct device *device, struct library *library,
                                      struct functions **functions);

/* The same with a new, empty library. */
MUST_USE struct status *functions_new_empty(struct device *device, struct functions **functions);
struct library *functions_library(const struct functions *functions);

/* A reference to the plan of a function under `attrs`, or NULL if it has yet to be compiled. Here
 * and in a compilation, GRADIENT_OP (graph/gradient.h) counts as a function. */
struct plan *functions_find_plan(struct functions *functions, const char *name, struct attrs attrs);

/* It must last until `done`, as must what it points to. */
struct compilation {
    struct functions *functions;
    const char *name;
    struct attrs attrs;

    /* Called once, on a slow thread. It owns `status`, or else `plan`. */
    void (*done)(struct compilation *compilation, struct status *status, struct plan *plan);

    /* The rest is private. */
    struct job job;
    struct list link, followers;
};

/* Compiles with no lock held, and keeps the plan. Those who want the same function take turns, so
 * that it is compiled once. */
void functions_compile(struct compilation *compilation);

/* An image has the library, and those plans whose kernels remember something. */
void functions_put(struct image_writer *writer, struct functions *functions);
MUST_USE struct status *functions_get(struct image_reader *reader, struct functions *functions);

/* Removes a function and its plans. Runs that have begun go on. False if there was none. */
bool functions_remove(struct functions *functions, const char *name);

/* Compiles a graph, which lives in `home`, against the library. */
MUST_USE struct status *functions_compile_graph(struct functions *functions,
                                                const Tensorflow__GraphDef *def, struct arena *home,
                                                struct plan **plan);
