/* The interface between the executor and the code of an op.
 *
 * A kernel is one row in its family's table. `prepare` runs once per node and turns attributes
 * into state; `run` runs per step, on any thread and on several at once, so the state is read-only
 * unless the kernel locks it. Before either is called the compiler has checked the node against
 * its op's signature: attributes are present and of the right kind, and the number and dtypes of
 * inputs are as declared. It does not check TensorFlow's allowed values, and shapes, ranks and
 * element values are always the kernel's to check.
 *
 * The call owns every input, output and scratch block, so `run` may return an error at any point.
 * It may also return KERNEL_AGAIN (resource/obstacle.h), as long as it has changed nothing.
 */
#pragma once

#include "base/arena.h"
#include "base/cancel.h"
#include "base/pool.h"
#include "resource/obstacle.h"
#include "tensor/tensor.h"

struct kernel_call;
struct kernel_setup;
struct resources;
struct storage;

enum kernel_flag {
    /* Takes about the same short time whatever its inputs, so it runs on the thread at hand. Other
     * kernels go to the compute pool unless they have been seen to be quick. */
    KERNEL_CHEAP = 1 << 0,
    /* Touches files, so it always goes to a slow thread. */
    KERNEL_BLOCKS = 1 << 1,
    /* May return KERNEL_PENDING. */
    KERNEL_WAITS = 1 << 2,
    /* Its state belongs to the session, and all graphs with this node share it: a generator's
     * position, or a queue that has no shared name. */
    KERNEL_SHARED = 1 << 3,

    /* A kernel with one of these is given deferred tensors (tensor/deferred.h) as they are. */
    KERNEL_FORWARDS = 1 << 4, /* each output is the input of the same index */
    KERNEL_KEEPS = 1 << 5,    /* it may hold its inputs for long */
    KERNEL_ASSIGNS = 1 << 6,  /* its inputs become a resource's contents */

    /* It is given scattered tensors (tensor/scattered.h) as they are, but no other deferred ones.
     */
    KERNEL_STREAMS = 1 << 7,
};

/* Among a node's consumers: one that neither streams nor forwards. */
#define CONSUMER_NEEDS_ELEMENTS (1 << 8)

#define KERNEL_TAKES_DEFERRED (KERNEL_FORWARDS | KERNEL_KEEPS | KERNEL_ASSIGNS)

/* Limits a type attribute to a set of dtypes. A node with another is refused with NOT_FOUND. */
struct type_constraint {
    const char *attr;
    uint64_t dtypes;
};

struct kernel {
    const char *op;
    struct status *(*run)(struct kernel_call *call);
    struct status *(*prepare)(struct kernel_setup *setup); /* optional */
    size_t state_size;
    const void *detail; /* for ops that share their functions: which one this is */
    unsigned flags;
    struct type_constraint types[3];
};

struct kernel_family {
    const char *title; /* for the list of ops */
    const struct kernel *kernels;
    size_t count;
};

#define KERNEL_FAMILY(title, table)                                                                \
    {                                                                                              \
        title, table, ARRAY_SIZE(table)                                                            \
    }

/* Preparing */

struct kernel_setup {
    const struct kernel *kernel;
    void *state;         /* state_size zeroed bytes */
    struct arena *arena; /* lasts as long as the state: arena_adopt whatever must be released */
    const char *name;    /* the node's; lasts as long as the state */
    struct device *device;
    struct resources *resources;
    size_t input_count, output_count;
    const enum dtype *input_types, *output_types; /* for a reference, the type referred to */
    unsigned consumers; /* KEEPS, ASSIGNS and STREAMS, if an output leads to such a kernel */
    const struct node *node;
    struct remembered **memories; /* the compiler's own */
};

/* A part of a kernel's state that its runs change, and that an image must therefore keep. */
struct memory {
    const char *name; /* among those of the kernel; it never changes, nor does the layout */
    void *data;
    size_t size;

    /* Optional: is called when the bytes have been loaded. False if they make no sense. */
    bool (*accept)(void *context);
    void *context;

    struct tensor *handle; /* in place of bytes: one whose resource is private to the state */
};

MUST_USE struct status *kernel_remember(const struct kernel_setup *setup, struct memory memory);

/* The attribute must be in the op's signature, or be asked about first with kernel_has_attr.
 * What these return lasts as long as the state. */
bool kernel_has_attr(const struct kernel_setup *setup, const char *name);
bool kernel_attr_bool(const struct kernel_setup *setup, const char *name);
int64_t kernel_attr_int(const struct kernel_setup *setup, const char *name);
float kernel_attr_float(const struct kernel_setup *setup, const char *name);
struct span kernel_attr_string(const struct kernel_setup *setup, const char *name);

/* DT_INVALID only where that is the op's default. */
enum dtype kernel_attr_type(const struct kernel_setup *setup, const char *name);

/* Lists: these return the length. */
size_t kernel_attr_ints(const struct kernel_setup *setup, const char *name, const int64_t **values);
size_t kernel_attr_floats(const struct kernel_setup *setup, const char *name, const float **values);
MUST_USE struct status *kernel_attr_types(const struct kernel_setup *setup, const char *name,
                                          const enum dtype **types, size_t *count);
MUST_USE struct status *kernel_attr_strings(const struct kernel_setup *setup, const char *name,
                                            const struct span **strings, size_t *count);

/* Shapes may be partial. */
MUST_USE struct status *kernel_attr_shape(const struct kernel_setup *setup, const char *name,
                                          struct shape *shape);
MUST_USE struct status *kernel_attr_shapes(const struct kernel_setup *setup, const char *name,
                                           const struct shape **shapes, size_t *count);
MUST_USE struct status *kernel_attr_tensor(const struct kernel_setup *setup, const char *name,
                                           struct tensor **tensor);

/* Running */

#define KERNEL_KEPT_INLINE 8

struct kernel_call {
    const struct kernel *kernel;
    void *state;
    const char *name; /* the node's; errors get it added, so messages need not repeat it */

    /* An input that the signature declares a reference is a DT_REFERENCE tensor, to be opened with
     * kernel_input_variable or kernel_input_resource. Any other arrives as its value. */
    struct tensor **inputs;
    struct tensor **outputs; /* NULL at first; `run` stores a reference in each */
    size_t input_count, output_count;
    const enum dtype *output_types;

    struct cancellation *cancellation; /* the step's; a long computation may poll it too */
    struct resources *resources;
    const struct storage *storage;
    struct pool *pool;

    /* The executor's own. */
    struct activation *activation;
    const void *kept[KERNEL_KEPT_INLINE];
    size_t kept_count;
    struct arena *more_kept;
};

/* What `run` returns when it will call kernel_finish instead, possibly before it has returned:
 * once another thread can see the call, `run` must not touch it again. A kernel that waits holds
 * no thread, and registers with call->cancellation. */
extern struct status kernel_pending;
#define KERNEL_PENDING (&kernel_pending)

/* For a kernel that waits: this many uninitialised bytes, which go with the call. */
#define KERNEL_WAITING_ROOM 96
void *kernel_waiting_room(struct kernel_call *call);

/* Consumes `status`. It may go on to run other kernels, so the caller must hold no lock. */
void kernel_finish(struct kernel_call *call, struct status *status);

/* Allocates an output of the declared dtype, uninitialised unless boxed, and lends it back. */
MUST_USE struct status *kernel_output(struct kernel_call *call, size_t index,
                                      const struct shape *shape, struct tensor **output);

/* As kernel_output, but reuses an input of the same dtype and shape that nobody else holds, if one
 * of those in the bit mask `candidates` is such. The kernel must then work in place. */
MUST_USE struct status *kernel_output_in_place(struct kernel_call *call, size_t index,
                                               const struct shape *shape, unsigned candidates,
                                               struct tensor **output);

/* An output that shares the elements of `source` from `offset` on. */
MUST_USE struct status *kernel_output_view(struct kernel_call *call, size_t index,
                                           const struct tensor *source, const struct shape *shape,
                                           int64_t offset);

/* An output of the declared integer dtype. Fails if a value does not fit it. */
MUST_USE struct status *kernel_output_integers(struct kernel_call *call, size_t index,
                                               const struct shape *shape, const int64_t *values);
MUST_USE struct status *kernel_output_bool(struct kernel_call *call, size_t index, bool value);

static inline void kernel_forward(struct kernel_call *call, size_t index,
                                  const struct tensor *tensor)
{
    call->outputs[index] = object_ref(tensor);
}

/* Consumes a reference, even on failure, and drops it when the call ends. */
MUST_USE struct status *kernel_keep(struct kernel_call *call, const void *counted);

/* A tensor, and an uninitialised array whose address is stored at `array`, that go with the call.
 */
MUST_USE struct status *kernel_temporary(struct kernel_call *call, enum dtype dtype,
                                         const struct shape *shape, struct tensor **tensor);
MUST_USE struct status *kernel_scratch(struct kernel_call *call, int64_t count, size_t size,
                                       void *array);

/* Lends a new arena that goes with the call. */
MUST_USE struct status *kernel_arena(struct kernel_call *call, struct arena **arena);

/* Checked readers of inputs. `what` names the input in errors. Those that read integers fail for
 * any other dtype, and copy, so that what was checked is what is used. */
MUST_USE struct status *kernel_check_rank(const struct kernel_call *call, size_t index, int rank,
                                          const char *what);
MUST_USE struct status *kernel_input_integer(const struct kernel_call *call, size_t index,
                                             const char *what, int64_t *value);
MUST_USE struct status *kernel_input_integers(struct kernel_call *call, size_t index,
                                              const char *what, int64_t **values);

/* As kernel_input_integers, and each must be in [0, limit). */
MUST_USE struct status *kernel_input_indices(struct kernel_call *call, size_t index,
                                             const char *what, int64_t limit, int64_t **indices);

/* A vector of dimensions, or a scalar for one. They are checked when a tensor is made of them. */
MUST_USE struct status *kernel_input_shape(const struct kernel_call *call, size_t index,
                                           const char *what, struct shape *shape);

/* Runs `work` over [0, count), on several threads if that is worth it. `cost` is about how many
 * bytes one item touches, or the equivalent in arithmetic. */
void kernel_split(const struct kernel_call *call, int64_t count, int64_t cost, range_fn *work,
                  void *context);
