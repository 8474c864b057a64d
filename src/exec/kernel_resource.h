/* How kernels name and reach resources. The rules of exec/kernel.h hold. */
#pragma once

#include "exec/kernel.h"
#include "resource/variable.h"

/* The shared_name with which eager mode asks for a new resource each time. */
#define RESOURCE_ANONYMOUS_NAME "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

/* The handle that a node's `container` and `shared_name` attributes give. Without a shared name it
 * is the node's name if `use_node_name`, and otherwise one private to this state, whose resource is
 * deleted with the state: such a kernel should be KERNEL_SHARED. The handle lasts as long as the
 * state. It is NULL for RESOURCE_ANONYMOUS_NAME, where each run makes its own. */
MUST_USE struct status *kernel_prepare_handle(const struct kernel_setup *setup,
                                              const struct resource_type *type, bool use_node_name,
                                              struct tensor **handle);

/* A new handle in an anonymous slot. If `resource` is not NULL the slot takes a reference to it. */
MUST_USE struct status *kernel_anonymous_handle(struct kernel_call *call,
                                                const struct resource_type *type,
                                                struct resource *resource, struct tensor **handle);

/* Outputs a DT_RESOURCE handle in the form that the op declares: as it is, as two strings, or as a
 * reference to two strings. */
MUST_USE struct status *kernel_output_handle(struct kernel_call *call, size_t index,
                                             const struct tensor *handle);

/* resource_open on an input, without creating. The call keeps the reference. */
MUST_USE struct status *kernel_input_resource(struct kernel_call *call, size_t index,
                                              const struct resource_type *type, void *resource);

/* The variable behind an input that is a reference or a resource handle; the call keeps it.
 * A missing one is NOT_FOUND, and one whose dtype is not `dtype` INVALID_ARGUMENT, unless that is
 * DT_INVALID. */
MUST_USE struct status *kernel_input_variable(struct kernel_call *call, size_t index,
                                              enum dtype dtype, struct variable **variable);
