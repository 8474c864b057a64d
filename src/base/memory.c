#include "base/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/heap.h"
#include "base/list.h"
#include "base/mapping.h"
#include "base/sharing.h"

#define POOL_MAX_BYTES (512 * MIB)
#define POOL_MAX_BLOCKS 256
#define POOL_OVER_PEAK (16 * MIB)

/* Written over the start of a block while it is in the pool. */
struct pooled_block {
    struct list link;
    size_t size;
    bool stale;
};

static struct {
    pthread_mutex_t lock;
    struct list blocks; /* oldest first */
    atomic_size_t count, bytes;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .blocks = LIST_INIT(pool.blocks)};

static atomic_long failure_countdown = -1;

bool mem_fail_after(long count)
{
    return atomic_exchange(&failure_countdown, count) >= 0;
}

static bool failure_is_due(void)
{
    return atomic_load_explicit(&failure_countdown, memory_order_relaxed) >= 0 &&
           atomic_fetch_sub(&failure_countdown, 1) == 0;
}

void *mem_alloc(size_t size)
{
    return failure_is_due() ? NULL : malloc(MAX(size, 1));
}

void *mem_zalloc(size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes))
        return NULL;
    /* calloc leaves a large block's pages untouched, but passes over glibc's per-thread cache. */
    if (bytes > 4 * KIB)
        return failure_is_due() ? NULL : calloc(1, bytes);

    void *block = mem_alloc(bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

void *mem_resize(void *block, size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes) || failure_is_due())
        return NULL;
    return realloc(block, MAX(bytes, 1));
}

char *mem_strdup(const char *string)
{
    return failure_is_due() ? NULL : strdup(string);
}

void mem_free(void *block)
{
    free(block);
}

static void pool_remove(struct pooled_block *block)
{
    list_remove(&block->link);
    pool.count--;
    pool.bytes -= block->size;
}

/* Unmaps the oldest blocks while more than `bytes` are pooled. */
static void pool_shrink(size_t bytes)
{
    struct list unwanted = LIST_INIT(unwanted);

    pthread_mutex_lock(&pool.lock);
    LIST_EACH (block, &pool.blocks, struct pooled_block, link) {
        if (pool.bytes <= bytes && pool.count <= POOL_MAX_BLOCKS)
            break;
        pool_remove(block);
        list_append(&unwanted, &block->link);
    }
    pthread_mutex_unlock(&pool.lock);
    LIST_EACH (block, &unwanted, struct pooled_block, link)
        munmap(block, block->size);
}

void bulk_trim(void)
{
    size_t fresh = 0;

    pthread_mutex_lock(&pool.lock);
    LIST_EACH (block, &pool.blocks, struct pooled_block, link) {
        fresh += block->stale ? 0 : block->size;
        block->stale = true;
    }
    pthread_mutex_unlock(&pool.lock);
    pool_shrink(fresh);
}

void bulk_release(void)
{
    pool_shrink(0);
}

/* The pool may hold only a part of what the limit leaves over, and may raise the process's peak
 * only a little: blocks of many sizes would otherwise pile up in it. */
void bulk_fit(void)
{
    struct budget_usage usage = budget_usage();
    size_t used = usage.used, peak = usage.peak, limit = usage.limit;
    size_t below_limit = limit > used ? (limit - used) / 4 : 0;
    size_t near_peak = (peak > used ? peak - used : 0) + MAX(peak / 32, POOL_OVER_PEAK);
    size_t most = MIN(POOL_MAX_BYTES, MIN(below_limit, near_peak));

    if (pool.bytes > most || pool.count > POOL_MAX_BLOCKS)
        pool_shrink(most);
}

size_t bulk_pooled(void)
{
    return pool.bytes;
}

static void *pool_take(size_t size)
{
    struct pooled_block *found = NULL;

    pthread_mutex_lock(&pool.lock);
    /* Newest first: it is the likeliest to be in a cache still. */
    for (struct list *at = pool.blocks.previous; at != &pool.blocks && !found; at = at->previous) {
        struct pooled_block *block = CONTAINER_OF(at, struct pooled_block, link);
        found = block->size == size ? block : NULL;
    }
    if (found)
        pool_remove(found);
    pthread_mutex_unlock(&pool.lock);
    return found;
}

/* Sizes are rounded up by at most a sixteenth, so that batches of varying size share blocks. */
size_t mapped_size(size_t size)
{
    size_t power = (size_t)1 << (63 - __builtin_clzll(size));
    size_t granule = MIN(power / 16, HUGE_PAGE);

    return DIVIDE_UP(size, granule) * granule;
}

void *map_block(size_t size)
{
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start =
        mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED)
        return NULL;
    if (!slack)
        return start;

    size_t head = -(uintptr_t)start % HUGE_PAGE;
    if (head)
        munmap(start, head);
    munmap(start + head + size, slack - head);
    madvise(start + head, size, MADV_HUGEPAGE);
    return start + head;
}

static struct status *refused_by_system(size_t size)
{
    budget_refund(size);
    return status_new(STATUS_RESOURCE_EXHAUSTED, "the system refused %zu bytes of memory", size);
}

struct status *bulk_alloc(size_t size, void **block)
{
    void *memory = NULL;

    TRY(budget_charge(size));
    if (size < MAPPED_MIN) {
        heap_note_allocation(size);
        memory = mem_alloc(size);
    } else if (!failure_is_due() && !(memory = pool_take(mapped_size(size)))) {
        bulk_fit();
        heap_note_allocation(size);
        memory = map_block(mapped_size(size));
    }
    if (!memory)
        return refused_by_system(size);
    *block = memory;
    return NULL;
}

/* The pages move to a place that map_block has aligned, so that huge ones stay whole. */
static void *remap_block(void *block, size_t size, size_t new_size)
{
    void *place = map_block(new_size);

    if (place &&
        mremap(block, size, new_size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
        munmap(place, new_size);
        return NULL;
    }
    if (place && new_size >= HUGE_PAGE)
        madvise(place, new_size, MADV_HUGEPAGE);
    return place;
}

static void *grow_block(void *block, size_t size, size_t new_size)
{
    if (new_size < MAPPED_MIN)
        return realloc(block, new_size);
    if (size >= MAPPED_MIN && mapped_size(size) == mapped_size(new_size))
        return block;
    bulk_fit();
    if (size >= MAPPED_MIN)
        return remap_block(block, mapped_size(size), mapped_size(new_size));

    void *mapped = map_block(mapped_size(new_size));
    if (mapped && block) {
        memcpy(mapped, block, size);
        free(block);
    }
    return mapped;
}

struct status *bulk_grow(void **block, size_t size, size_t new_size)
{
    bool is_shared;

    TRY(budget_charge(new_size - size));
    heap_note_allocation(new_size - size);

    struct status *status = sharing_grow(block, new_size, &is_shared);
    if (status)
        budget_refund(new_size - size);
    if (status || is_shared)
        return status;

    void *grown = failure_is_due() ? NULL : grow_block(*block, size, new_size);
    if (!grown)
        return refused_by_system(new_size - size);
    *block = grown;
    return NULL;
}

static void *shrink_block(void *block, size_t size, size_t new_size)
{
    if (size < MAPPED_MIN)
        return mem_resize(block, new_size, 1);

    size_t kept = new_size < MAPPED_MIN ? 0 : mapped_size(new_size);
    void *shrunk = kept ? block : mem_alloc(new_size);

    if (shrunk && !kept)
        memcpy(shrunk, block, new_size);
    if (shrunk && kept < mapped_size(size))
        munmap((char *)block + kept, mapped_size(size) - kept);
    return shrunk;
}

struct status *bulk_shrink(void **block, size_t size, size_t new_size)
{
    TRY(sharing_end(*block));

    void *shrunk = shrink_block(*block, size, new_size);
    if (!shrunk)
        return status_no_memory();
    budget_refund(size - new_size);
    *block = shrunk;
    return NULL;
}

void bulk_free(void *block, size_t size)
{
    if (!block)
        return;
    budget_refund(size);
    if (size < MAPPED_MIN) {
        free(block);
        return;
    }
    if (sharing_forget(block)) {
        munmap(block, mapped_size(size));
        return;
    }

    struct pooled_block *pooled = block;
    *pooled = (struct pooled_block){.size = mapped_size(size)};
    if (pooled->size > POOL_MAX_BYTES / 2) {
        munmap(block, pooled->size);
        return;
    }
    pthread_mutex_lock(&pool.lock);
    list_append(&pool.blocks, &pooled->link);
    pool.count++;
    pool.bytes += pooled->size;
    pthread_mutex_unlock(&pool.lock);
    bulk_fit();
}
