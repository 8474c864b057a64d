#include "base/object.h"

void object_drop(const void *counted)
{
    struct object *object = (struct object *)counted;

    if (object->destroy &&
        atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1)
        object->destroy(object);
}
