#include "base/recent.h"

#include <sys/mman.h>

#include "base/hash.h"
#include "base/mapping.h"

static size_t block_size(const struct recent *recent)
{
    return (recent->capacity + recent->mask + 1) * sizeof(uint64_t);
}

/* Unlike calloc's, a mapping's pages cost nothing until they are used, and many never are. */
struct status *recent_init(struct recent *recent, size_t capacity)
{
    size_t buckets = 2;

    while (2 * buckets < 3 * capacity)
        buckets *= 2;
    *recent = (struct recent){.capacity = capacity, .mask = buckets - 1};
    if (!(recent->ids = map_block(block_size(recent))))
        return status_no_memory();
    recent->buckets = recent->ids + capacity;
    return NULL;
}

void recent_done(struct recent *recent)
{
    if (recent->ids)
        munmap(recent->ids, block_size(recent));
}

static size_t home(const struct recent *recent, uint64_t id)
{
    return hash_id(id) & recent->mask;
}

/* The bucket that holds `id`, or the empty one where it would go. */
static size_t probe(const struct recent *recent, uint64_t id)
{
    size_t at = home(recent, id);

    while (recent->buckets[at] && recent->buckets[at] != id)
        at = (at + 1) & recent->mask;
    return at;
}

/* Later members of the run move back, so that no probe stops short at the hole. */
static void vacate(struct recent *recent, size_t hole)
{
    for (size_t at = (hole + 1) & recent->mask; recent->buckets[at]; at = (at + 1) & recent->mask) {
        size_t from_home = (at - home(recent, recent->buckets[at])) & recent->mask;

        if (from_home >= ((at - hole) & recent->mask)) {
            recent->buckets[hole] = recent->buckets[at];
            hole = at;
        }
    }
    recent->buckets[hole] = 0;
}

bool recent_has(const struct recent *recent, uint64_t id)
{
    return id ? recent->buckets[probe(recent, id)] : recent->has_zero;
}

static void forget(struct recent *recent, uint64_t id)
{
    if (id)
        vacate(recent, probe(recent, id));
    else
        recent->has_zero = false;
}

bool recent_add(struct recent *recent, uint64_t id)
{
    if (recent_has(recent, id))
        return false;
    if (recent->count == recent->capacity)
        forget(recent, recent->ids[recent->next]);
    else
        recent->count++;
    if (id)
        recent->buckets[probe(recent, id)] = id;
    else
        recent->has_zero = true;
    recent->ids[recent->next] = id;
    recent->next = recent->next + 1 < recent->capacity ? recent->next + 1 : 0;
    __builtin_prefetch(&recent->buckets[home(recent, recent->ids[recent->next])]);
    return true;
}
