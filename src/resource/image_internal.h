/* The inside of image_records.h. For this folder. */
#pragma once

#include "resource/image_records.h"

/* An image is a protobuf message with this one repeated field. A record's first value is its kind.
 */
#define IMAGE_RECORD 1

/* The number of a value's field says what it is. */
enum image_value {
    IMAGE_NUMBER = 1,
    IMAGE_BYTES,
    IMAGE_OBJECT, /* the number of an earlier record, counted from 1; 0 for none */
    IMAGE_ITEM,
    IMAGE_LIST_END,
};

struct image_writer {
    struct image_scope scope;
    struct image_sink *sink;
    struct wire_writer *image;
    struct wire_writer *values; /* of the record or item that is being put */
    struct map written;         /* by the object's address */
    uint64_t record_count;
    const struct image_part *part; /* what the tensor that is being put is, or NULL */
    struct status *failure;
};

struct image_reader {
    struct image_scope scope;
    struct image_source *source;
    struct indexed_record *records;
    size_t current;            /* the record that is being read, counted from 1 */
    struct wire_reader values; /* what is left of it, or of its item */
    int depth;
    struct status *failure;
};

/* How a handle's binding is kept: resource_image.c. */
extern const struct image_type slot_image;

/* How the elements follow a tensor's dtype and shape. */
enum form {
    FORM_INLINE,
    FORM_TICKET,
    FORM_VIEW,    /* its owner, and the offset */
    FORM_MOMENT,  /* a tensor that has its value now, and may be changed later */
    FORM_LOST,    /* the error that reading it gives */
    FORM_CHANGED, /* a tensor that had its value, and the old bytes of what has changed since */
    FORM_STORED,  /* its place in a checkpoint */
    FORM_COUNT
};

/* image_deferred.c. The first puts a form and what follows it, or is false if the elements must be
 * put instead. */
bool image_put_deferred(struct image_writer *writer, struct tensor *tensor, bool is_part);
MUST_USE struct status *image_get_deferred(struct image_reader *reader, enum form form,
                                           enum dtype dtype, const struct shape *shape,
                                           struct tensor **tensor);
