/* The records of an image (task/image.h). docs/snapshots.md gives the encoding.
 *
 * A record holds one counted object, as a sequence of values that its `load` gets in the order in
 * which its `save` put them. An object is written once, however often it is put, so what was shared
 * stays shared. Past the end of a record or of an item every value reads as zero or empty: so a
 * later release extends one by appending, and never changes what is there.
 *
 * Writers and readers are for one thread, which may wait for a disk. Both keep their first failure
 * for the end, so the plain values need no checks. But what is read may be any bytes at all. */
#pragma once

#include "base/catalog.h"
#include "base/message.h"
#include "tensor/tensor.h"

struct image_reader;
struct image_writer;
struct resource;
struct resource_type;
struct resources;
struct storage;
struct task;

struct image_type {
    const char *kind; /* it never changes */
    void (*save)(struct image_writer *writer, void *object);

    /* Stores a reference as soon as there is an object, which the reader drops after a failure. */
    struct status *(*load)(struct image_reader *reader, void **object);
};

/* What an image may hold besides what every task has. Both lists end with NULL. */
struct image_kinds {
    const struct resource_type *const *resources;
    const struct variant_type *const *variants;
};

/* Where the elements of tensors go, and come from. */

/* The tensor that a resource's `save` gives for one of its suffixes. */
struct image_part {
    const struct resource *resource;
    size_t index;
};

struct image_sink {
    /* Is offered each tensor of numbers or strings once, and borrows it until the image is written.
     * It is the live tensor, and deferred (tensor/deferred.h) only if no plain one has its value.
     *
     * To take it, append to `ticket` whatever the source will need to find it. If the ticket stays
     * empty, the elements go into the image. `part` may be NULL. */
    struct status *(*put)(struct image_sink *sink, const struct image_part *part,
                          struct tensor *tensor, struct buffer *ticket);

    /* It is offered the owner of a view in place of the view, so no two tickets overlap. */
    bool shares_memory;
};

struct image_source {
    /* Stores a reference to a plain tensor, which the task adopts as it is and may change in place
     * once it has started. The reader checks its dtype and shape, and the source the ticket. */
    struct status *(*get)(struct image_source *source, struct span ticket, enum dtype dtype,
                          const struct shape *shape, struct tensor **tensor);

    /* Its tensors are those of a live process: sound, but not to be written during the load. */
    bool shares_memory;
};

struct image_summary {
    size_t variables, tables, other_resources, sessions;
    size_t bytes; /* of tensors */

    /* NULL if all was written. Otherwise what could not be, and why; the caller releases it. If it
     * is UNAVAILABLE, only work that is under way is missing, and its callers would get errors. */
    struct status *gap;
};

/* What the types of one image share. */
struct image_scope {
    struct task *task;
    struct resources *resources;     /* the task's */
    const struct image_kinds *kinds; /* for reading */
    struct image_summary *summary;
    const struct storage *storage; /* for reading */
    struct arena *arena;           /* lasts until the image is written or read */
};

/* Writing */

typedef void image_save_fn(struct image_writer *writer, void *item);

/* Appends the records that `save` leads to, and then its own. It fills in `scope.arena`. */
MUST_USE struct status *image_records_write(struct image_scope scope, struct image_sink *sink,
                                            image_save_fn *save, struct wire_writer *image);

const struct image_scope *image_writer_scope(const struct image_writer *writer);
bool image_writer_shares_memory(const struct image_writer *writer);

/* Consumes `status`, and is false if that is a failure, which becomes the writer's. */
bool image_check(struct image_writer *writer, struct status *status);

/* Consumes the reason why something is left out. */
void image_note_gap(struct image_writer *writer, struct status *reason);

void image_put_number(struct image_writer *writer, uint64_t number);
void image_put_bytes(struct image_writer *writer, struct span bytes);
void image_put_string(struct image_writer *writer, const char *string);
void image_put_shape(struct image_writer *writer, const struct shape *shape); /* may be partial */
void image_put_message(struct image_writer *writer, const void *message);     /* protobuf-c's */

/* Without a copy: `owner` is the counted object that keeps the bytes. */
void image_attach_bytes(struct image_writer *writer, struct span bytes, const void *owner);

/* As bytes, and without a copy of its attachments. Empties `bytes`. */
void image_put_encoded(struct image_writer *writer, struct wire_writer *bytes);

/* These accept NULL. */
void image_put_status(struct image_writer *writer, const struct status *status);
void image_put_object(struct image_writer *writer, const struct image_type *type,
                      const void *object);
void image_put_tensor(struct image_writer *writer, const struct tensor *tensor);

/* As image_put_tensor, but it comes back plain. */
void image_put_part(struct image_writer *writer, struct image_part part,
                    const struct tensor *tensor);

/* A list is its items, each with the values that `save` puts, and then its end. */
void image_put_item(struct image_writer *writer, image_save_fn *save, const void *item);
void image_end_list(struct image_writer *writer);

/* A whole list, whose items are struct catalog_entry. */
void image_put_catalog(struct image_writer *writer, struct catalog *catalog, image_save_fn *save);

/* Reading. All that these give is lent, and lasts until the image has been read. */

typedef struct status *image_load_fn(struct image_reader *reader, void *context);

/* Has `load` read the last record. It fills in `scope.arena`. */
MUST_USE struct status *image_records_read(struct image_scope scope, struct image_source *source,
                                           struct span image, image_load_fn *load);

const struct image_scope *image_reader_scope(const struct image_reader *reader);
bool image_reader_shares_memory(const struct image_reader *reader);

/* A new arena, for what is to keep it. */
MUST_USE struct status *image_new_home(struct image_reader *reader, struct arena **home);

/* DATA_LOSS, for what no writer would have put. */
NEVER_NULL MUST_USE struct status *image_malformed(const char *what);

uint64_t image_get_number(struct image_reader *reader);
struct span image_get_bytes(struct image_reader *reader);

/* These give a value that is safe to use even when they make the reader fail. */
uint64_t image_get_below(struct image_reader *reader, uint64_t limit);
enum dtype image_get_dtype(struct image_reader *reader);
struct shape image_get_shape(struct image_reader *reader);
const char *image_get_string(struct image_reader *reader); /* UTF-8 */

/* Fills `size` bytes, which must be as many as were put. */
void image_get_exactly(struct image_reader *reader, void *to, size_t size);

struct status *image_get_status(struct image_reader *reader); /* NULL if none was put */

/* Stores at `message` the address of one that belongs to `arena`. */
MUST_USE struct status *image_get_message(struct image_reader *reader, struct arena *arena,
                                          const ProtobufCMessageDescriptor *descriptor,
                                          void *message);

/* These store the object's address at `object`. The first fails where the others give NULL. */
MUST_USE struct status *image_get_object(struct image_reader *reader, const struct image_type *type,
                                         void *object);
MUST_USE struct status *image_get_optional(struct image_reader *reader,
                                           const struct image_type *type, void *object);

/* Of `dtype`, unless that is DT_INVALID. It is plain, and NULL only if NULL was put. */
MUST_USE struct status *image_get_tensor(struct image_reader *reader, enum dtype dtype,
                                         struct tensor **tensor);

/* For a holder that will resize it, and so must be the only one. */
MUST_USE struct status *image_get_own_tensor(struct image_reader *reader, enum dtype dtype,
                                             struct tensor **tensor);

/* For a holder that accepts deferred tensors. */
MUST_USE struct status *image_get_any_tensor(struct image_reader *reader, struct tensor **tensor);

/* Calls `load` for each item. */
MUST_USE struct status *image_get_list(struct image_reader *reader, image_load_fn *load,
                                       void *context);
