#include "table/admission.h"

#include "table/row_store.h"

#define WAYS 16
#define COUNT_BITS 16

/* While it can grow it is at most a quarter full, and then a set overflows once in a million. */
#define SPARSENESS 4

/* Each entry is the low bits of a hash, and below them a count. The newest come first, and zeros
 * last. */
struct admission_set {
    uint64_t entries[WAYS];
};

/* With fewer sets, two stripes would share one. */
#define FEWEST_BYTES (ROW_STORE_STRIPES * sizeof(struct admission_set))

size_t admission_bound(size_t max_size)
{
    size_t bound = ADMISSION_MOST_BYTES;

    while (max_size && bound > max_size / 8 && bound > FEWEST_BYTES)
        bound /= 2;
    return bound;
}

bool admission_has_room(const struct admission *admission, int64_t more, size_t bound)
{
    size_t wanted = (admission->keys + (size_t)more) * SPARSENESS * sizeof(uint64_t);

    return admission->bytes >= MIN(wanted, bound);
}

bool admission_count(struct admission *admission, uint64_t hash, size_t needed)
{
    struct admission_set *sets = admission->sets->data;
    uint64_t *entries = sets[hash & (admission->bytes / sizeof *sets - 1)].entries;
    uint64_t name = hash << COUNT_BITS;
    size_t at = 0;

    while (at < WAYS - 1 && entries[at] && (entries[at] ^ name) >> COUNT_BITS)
        at++;

    uint64_t count = (entries[at] ^ name) >> COUNT_BITS ? 1 : entries[at] - name + 1;
    if (count >= needed) {
        memmove(&entries[at], &entries[at + 1], (WAYS - 1 - at) * sizeof *entries);
        entries[WAYS - 1] = 0;
        admission->keys--;
        return true;
    }
    if (!entries[at])
        admission->keys++;
    memmove(&entries[1], &entries[0], at * sizeof *entries);
    entries[0] = name + count;
    return false;
}

/* Each set gives its twin in the new half those entries that have the next bit of the hash. */
static void split_sets(struct admission_set *sets, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct admission_set old = sets[i];
        uint64_t *ends[] = {sets[i].entries, sets[count + i].entries};

        sets[i] = sets[count + i] = (struct admission_set){0};
        for (size_t at = 0; at < WAYS && old.entries[at]; at++)
            *ends[(old.entries[at] >> COUNT_BITS & count) != 0]++ = old.entries[at];
    }
}

struct status *admission_reserve(struct admission *admission, int64_t more, size_t bound)
{
    while (!admission_has_room(admission, more, bound)) {
        size_t count = admission->bytes / sizeof(struct admission_set);

        TRY(count ? tensor_grow(&admission->sets, 2 * (int64_t)count)
                  : tensor_zeros(DT_UINT64, SHAPE_OF(ROW_STORE_STRIPES, WAYS), &admission->sets));
        split_sets(admission->sets->data, count);
        admission->bytes = tensor_bytes(admission->sets);
    }
    return NULL;
}

bool admission_adopt(struct admission *admission, struct tensor *sets, size_t keys)
{
    size_t bytes = tensor_bytes(sets);

    if (!shape_is_compatible(&sets->shape, SHAPE_OF(SHAPE_UNKNOWN, WAYS)) || bytes < FEWEST_BYTES ||
        bytes & (bytes - 1))
        return false;
    admission->sets = object_ref(sets);
    admission->bytes = bytes;
    admission->keys = keys;
    return true;
}

void admission_clear(struct admission *admission)
{
    tensors_release(&admission->sets, 1);
    admission->bytes = 0;
    admission->keys = 0;
}
