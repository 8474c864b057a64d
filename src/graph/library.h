/* Function definitions by name. A counted object; any thread may call these. */
#pragma once

#include "base/arena.h"
#include "proto/graph.pb-c.h"

struct library;

MUST_USE struct status *library_new(struct library **library);

/* `function` lives in `home`, to which the library takes a reference. It replaces any function of
 * the same name. Its ops are not checked. */
MUST_USE struct status *library_add(struct library *library,
                                    const Tensorflow__FunctionDef *function, struct arena *home);

/* Adds their gradients too. `functions` may be NULL. */
MUST_USE struct status *library_add_all(struct library *library,
                                        const Tensorflow__FunctionDefLibrary *functions,
                                        struct arena *home);

/* False if there was none of that name. */
bool library_remove(struct library *library, const char *name);

/* Whether `fits`, which is called with a lock held, is true of any of its functions. */
bool library_has(struct library *library, bool (*fits)(const Tensorflow__FunctionDef *function));

/* Sets `function`, which then lasts as long as `keeper`, or to NULL if there is none. */
MUST_USE struct status *library_find(struct library *library, const char *name,
                                     struct arena *keeper,
                                     const Tensorflow__FunctionDef **function);

/* As library_find, for the function that was given as the gradient of `name`. It is NOT_FOUND if
 * one was named but is not defined. */
MUST_USE struct status *library_find_gradient(struct library *library, const char *name,
                                              struct arena *keeper,
                                              const Tensorflow__FunctionDef **function);

/* All that it has, which then lasts as long as `keeper`. */
MUST_USE struct status *library_list(struct library *library, struct arena *keeper,
                                     Tensorflow__FunctionDefLibrary *all);

/* The functions that the nodes call or name, and those that these do in turn, in `keeper`. */
MUST_USE struct status *library_select(struct library *library, Tensorflow__NodeDef *const *nodes,
                                       size_t count, struct arena *keeper,
                                       Tensorflow__FunctionDefLibrary **selected);
