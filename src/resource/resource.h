/* Resources: state that outlives a step, such as variables, queues and tables. Any thread may call
 * these; each kind of resource locks its own contents.
 *
 * A handle is bound to a slot, which holds a resource or, before creation and after deletion,
 * none. So a step looks nothing up by name. A named slot stays in its container until that is
 * cleared; an anonymous one goes with its last handle. */
#pragma once

#include "base/arena.h"
#include "resource/image_records.h"
#include "resource/obstacle.h"
#include "tensor/tensor.h"

#define RESOURCE_MAX_PARTS 5

struct resource;

struct resource_description {
    enum dtype dtype; /* of its values */
    bool has_shape;
    struct shape shape; /* of all its values together */

    /* Where they are, perhaps among unused ones, while the latch is held. */
    const void *elements;
    int64_t count;
};

/* One row for each kind of resource. The operator's views, the memory report and snapshots know a
 * resource only through these. */
struct resource_type {
    const char *name; /* for messages and handles */
    const char *kind; /* one word, for operators and for snapshots: it never changes */

    /* What it holds. Any thread may ask at any time, so this must be quick. */
    size_t (*bytes)(struct resource *resource);

    /* Optional: for a part of the model, which `tensorworkerctl variables` lists. The caller holds
     * the latch. */
    void (*describe)(const struct resource *resource, struct resource_description *description);

    /* These are for kinds that a checkpoint can hold, as a tensor for each suffix. Parts may be
     * NULL and, when saved, deferred. `save` is called with the latch held exclusively; it gives no
     * first part if there is nothing to keep, and UNIMPLEMENTED if this one cannot be kept. `load`
     * takes references of its own, and must check what it is given. */
    const char *suffixes[RESOURCE_MAX_PARTS];
    struct status *(*save)(struct resource *resource, struct tensor **parts);
    struct status *(*load)(const char *name, struct tensor *const *parts,
                           struct resource **resource);

    /* How an image keeps it. */
    const struct image_type *image;

    /* Optional: lends the tensors that it changes in place, and only under its latch. Some may be
     * NULL. A restart moves them while steps go on. The caller holds the latch exclusively. */
    void (*lend_tensors)(struct resource *resource, struct tensor *tensors[RESOURCE_MAX_PARTS]);
};

/* The start of every kind of resource. */
struct resource {
    struct object object;
    const struct resource_type *type;

    /* Guards contents that can take long to change; see resource_acquire. Kinds whose work is
     * always short have a mutex of their own. */
    struct latch latch;
};

/* `destroy` must call resource_done. */
static inline void resource_init(struct resource *resource, const struct resource_type *type,
                                 void (*destroy)(void *self))
{
    object_init(&resource->object, destroy);
    resource->type = type;
    latch_init(&resource->latch);
}

static inline void resource_done(struct resource *resource)
{
    latch_done(&resource->latch);
}

/* The containers of a task or of an isolated session: a counted object. */
struct resources;

MUST_USE struct status *resources_new(const char *default_container, struct resources **resources);

/* Deletes the resources of one container, or of all if it is NULL. "" is the default one. */
void resources_clear(struct resources *resources, const char *container);

/* A scalar DT_RESOURCE tensor. An empty container is the default one; a NULL name makes a new
 * anonymous slot. */
MUST_USE struct status *resources_handle(struct resources *resources, const char *device,
                                         const char *container, const char *name,
                                         const struct resource_type *type, struct tensor **handle);

/* What operators are to call the anonymous resource of a new handle. It is copied. */
MUST_USE struct status *handle_set_label(const struct tensor *handle, const char *label);

/* Notes that the client with this id, an eager context, holds the handle. */
void handle_set_holder(const struct tensor *handle, uint64_t holder);

struct listed_resource {
    const char *container, *name;
    const char *label; /* the name, unless it is anonymous and has a better one */
    bool anonymous;
    uint64_t holder; /* the last that was noted, or 0 */
    struct resource *resource;
};

/* Visits each resource with no lock held, and allocates nothing. `listed` lasts for the visit. */
void resources_each(struct resources *resources,
                    void (*visit)(const struct listed_resource *listed, void *context),
                    void *context);

/* Copies what resources_each gave, and a reference to the resource, to `arena`. */
MUST_USE struct status *listed_resource_keep(struct arena *arena, struct listed_resource *listed);

/* Puts a resource under a name that has none yet. It takes a reference of its own. */
MUST_USE struct status *resources_add(struct resources *resources, const char *container,
                                      const char *name, struct resource *resource);

/* Makes a resource, with one reference. It must not call the functions here. */
typedef struct status *resource_create_fn(void *context, struct resource **resource);

/* Gives its context, which is a resource. */
resource_create_fn resource_given;

/* `handle` is a DT_RESOURCE tensor, or the [container, name] strings of the older ops, or a
 * reference to those. Stores a new reference at `resource`. A missing resource is made by `create`,
 * or NOT_FOUND if that is NULL; one of another type is INVALID_ARGUMENT. A NULL type accepts any.
 */
MUST_USE struct status *resource_open(struct resources *resources, const struct tensor *handle,
                                      const struct resource_type *type, resource_create_fn *create,
                                      void *context, void *resource);

/* Empties the handle's slot. Whoever holds the resource keeps it. */
MUST_USE struct status *resource_delete(struct resources *resources, const struct tensor *handle);

/* In an image. The containers are put by everything that refers to them, and their contents once.
 */
void resources_put(struct image_writer *writer, struct resources *resources);
void resources_put_contents(struct image_writer *writer, struct resources *resources);
MUST_USE struct status *resources_get(struct image_reader *reader, struct resources **resources);
MUST_USE struct status *resources_get_contents(struct image_reader *reader);

/* `types` ends with NULL. An unknown kind is DATA_LOSS. */
MUST_USE struct status *resource_type_find(const struct resource_type *const *types,
                                           struct span kind, const struct resource_type **type);
