#include "base/sharing.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/mapping.h"
#include "base/memory.h"

/* A millisecond or two of copying. */
#define PIECE (2 * HUGE_PAGE)

/* Blocks lie this far apart in the file, which is sparse, so that each can grow where it is. */
#define SPACING (UINT64_C(1) << 40)

/* A block, of which the first `shared` bytes are mapped from the file. Only whoever may move the
 * block uses its fields. */
struct extent {
    struct map_entry entry;
    char *block;
    size_t mapped, size; /* of its mapping, and of its place in the file */
    uint64_t offset;
    size_t shared;

    /* On the way back, all of its pages are replaced from one fresh mapping, last piece first. The
     * kernel then joins them into one again, which growing needs. This is what is left of that. */
    char *spare;
    size_t spare_size;
    bool is_split; /* its private pages are in several mappings */
};

static struct {
    pthread_mutex_t lock;
    struct map extents;
    atomic_size_t count, bytes;
    int fd;
    uint64_t end;
    atomic_bool is_in_charge;
} file = {.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1, .is_in_charge = true};

bool sharing_is_possible(size_t size)
{
    return size >= MAPPED_MIN;
}

static size_t whole_pages(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);

    return DIVIDE_UP(size, page) * page;
}

static void discard(uint64_t offset, uint64_t size)
{
    if (size && file.is_in_charge)
        fallocate(file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

/* The table */

static struct extent *find(const void *block)
{
    if (!file.count)
        return NULL;
    pthread_mutex_lock(&file.lock);
    struct extent *extent = MAP_FIND(&file.extents, &block, sizeof block, struct extent, entry);
    pthread_mutex_unlock(&file.lock);
    return extent;
}

/* With the lock held. */
static struct status *add(void *block, size_t size, uint64_t offset, struct extent **extent)
{
    struct extent *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct extent){
        .block = block, .mapped = mapped_size(size), .size = whole_pages(size), .offset = offset};

    struct status *status = map_insert(&file.extents, &new->entry, &new->block, sizeof new->block);
    if (status) {
        mem_free(new);
        return status;
    }
    file.count++;
    file.end = MAX(file.end, offset + DIVIDE_UP(new->size, SPACING) * SPACING);
    *extent = new;
    return NULL;
}

static void drop_spare(struct extent *extent)
{
    if (extent->spare_size)
        munmap(extent->spare, extent->spare_size);
    extent->spare_size = 0;
}

static void share_first(struct extent *extent, size_t shared)
{
    if (shared < extent->shared)
        discard(extent->offset + shared, extent->shared - shared);
    file.bytes += shared - extent->shared;
    extent->shared = shared;
}

static void remove_extent(struct extent *extent)
{
    drop_spare(extent);
    share_first(extent, 0);
    pthread_mutex_lock(&file.lock);
    map_remove(&file.extents, &extent->entry);
    if (!--file.count)
        file.end = 0;
    pthread_mutex_unlock(&file.lock);
    mem_free(extent);
}

/* Moving */

static struct status *make_room(void *block, size_t size, struct extent **extent)
{
    struct status *status;

    pthread_mutex_lock(&file.lock);
    if (file.fd < 0 && (file.fd = memfd_create("tensorworkerd", MFD_CLOEXEC)) < 0)
        status = status_from_errno(errno, "cannot make a file in memory");
    else
        status = add(block, size, file.end, extent);
    pthread_mutex_unlock(&file.lock);
    return status;
}

struct status *sharing_move_out(void *block, size_t size, size_t *moved)
{
    struct extent *extent = find(block);

    if (!extent)
        TRY(make_room(block, size, &extent));
    drop_spare(extent);

    size_t length = MIN(PIECE, extent->size - extent->shared);
    char *piece = extent->block + extent->shared;
    uint64_t offset = extent->offset + extent->shared;
    if (!length)
        return NULL;

    errno = ENOSPC; /* for a short write */
    if (pwrite(file.fd, piece, length, (off_t)offset) != (ssize_t)length ||
        mmap(piece, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file.fd,
             (off_t)offset) == MAP_FAILED) {
        struct status *status = status_from_errno(errno, "cannot move a tensor to shared memory");

        discard(offset, length);
        return status;
    }
    share_first(extent, extent->shared + length);
    *moved += length;
    return NULL;
}

struct status *sharing_move_back(void *block, size_t *moved)
{
    struct extent *extent = find(block);

    if (!extent)
        return NULL;
    if (!extent->spare_size) {
        if (!(extent->spare = map_block(extent->mapped)))
            return status_no_memory();
        extent->spare_size = extent->mapped;
    }

    size_t start = (extent->spare_size - 1) / PIECE * PIECE, length = extent->spare_size - start;
    memcpy(extent->spare + start, extent->block + start, length);
    if (mremap(extent->spare + start, length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
               extent->block + start) == MAP_FAILED)
        return status_from_errno(errno, "cannot move a tensor out of shared memory");
    extent->spare_size = start;
    extent->is_split = start > extent->shared;
    share_first(extent, MIN(extent->shared, start));
    if (!start)
        remove_extent(extent);
    *moved += length;
    return NULL;
}

/* Maps the shared pages again at the new address, and moves the private ones behind them. */
static bool remap_extent(const struct extent *old, const struct extent *new)
{
    size_t shared = old->shared;

    return mmap(new->block, shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.fd,
                (off_t)old->offset) != MAP_FAILED &&
           (shared == old->mapped ||
            mremap(old->block + shared, old->mapped - shared, new->mapped - shared,
                   MREMAP_MAYMOVE | MREMAP_FIXED, new->block + shared) != MAP_FAILED);
}

static struct status *relocate(struct extent *old, void *place, size_t size)
{
    struct extent *new;

    pthread_mutex_lock(&file.lock);
    struct status *status = add(place, size, old->offset, &new);
    pthread_mutex_unlock(&file.lock);
    TRY(status);
    if (!remap_extent(old, new)) {
        remove_extent(new);
        return status_no_memory();
    }
    munmap(old->block, old->shared);
    new->shared = old->shared;
    new->spare = old->spare;
    new->spare_size = old->spare_size;
    old->shared = old->spare_size = 0;
    remove_extent(old);
    return NULL;
}

struct status *sharing_grow(void **block, size_t size, bool *is_shared)
{
    struct extent *extent;
    size_t moved = 0;

    while ((extent = find(*block)) && (extent->is_split || !extent->shared || size > SPACING))
        TRY(sharing_move_back(*block, &moved));
    if (!(*is_shared = extent))
        return NULL;
    if (mapped_size(size) == extent->mapped) {
        extent->size = whole_pages(size);
        return NULL;
    }

    void *place = map_block(mapped_size(size));
    struct status *status = place ? relocate(extent, place, size) : status_no_memory();
    if (!status)
        *block = place;
    else if (place)
        munmap(place, mapped_size(size));
    return status;
}

struct status *sharing_end(void *block)
{
    size_t moved = 0;

    while (find(block))
        TRY(sharing_move_back(block, &moved));
    return NULL;
}

bool sharing_forget(void *block)
{
    struct extent *extent = find(block);

    if (extent)
        remove_extent(extent);
    return extent;
}

/* Handing over */

int sharing_file(void)
{
    return file.fd;
}

uint64_t sharing_offset(const void *block)
{
    return find(block)->offset;
}

size_t sharing_bytes(void)
{
    return file.bytes;
}

void sharing_give_up(void)
{
    file.is_in_charge = false;
}

void sharing_inherit(int fd)
{
    file.is_in_charge = false;
    file.fd = fd;
}

static struct status *map_extent(void *block, uint64_t offset, size_t size)
{
    struct extent *extent;

    if (mmap(block, whole_pages(size), PROT_READ, MAP_SHARED | MAP_FIXED, file.fd, (off_t)offset) ==
        MAP_FAILED)
        return status_from_errno(errno, "cannot map a tensor");
    pthread_mutex_lock(&file.lock);
    struct status *status = add(block, size, offset, &extent);
    pthread_mutex_unlock(&file.lock);
    if (!status)
        share_first(extent, extent->size);
    return status;
}

/* Another build may have had pages of their own for smaller blocks. */
static struct status *copy_extent(uint64_t offset, size_t size, void **block)
{
    TRY(bulk_alloc(size, block));
    if (pread(file.fd, *block, size, (off_t)offset) == (ssize_t)size)
        return NULL;
    bulk_free(*block, size);
    return status_from_errno(errno, "cannot read a tensor");
}

struct status *sharing_adopt(uint64_t offset, size_t size, void **block)
{
    struct stat whole;

    if (fstat(file.fd, &whole) < 0 || offset > (uint64_t)whole.st_size ||
        size > (uint64_t)whole.st_size - offset)
        return status_new(STATUS_DATA_LOSS, "a tensor lies outside the shared memory");
    if (!sharing_is_possible(size))
        return copy_extent(offset, size, block);
    TRY(budget_charge(size));

    void *new = map_block(mapped_size(size));
    struct status *status = new ? map_extent(new, offset, size) : status_no_memory();
    if (!status) {
        *block = new;
        return NULL;
    }
    if (new)
        munmap(new, mapped_size(size));
    budget_refund(size);
    return status;
}

struct status *sharing_make_writable(void)
{
    struct status *status = NULL;

    pthread_mutex_lock(&file.lock);
    MAP_EACH (extent, &file.extents, struct extent, entry)
        if (!status && mprotect(extent->block, extent->shared, PROT_READ | PROT_WRITE) < 0)
            status = status_from_errno(errno, "cannot make a tensor writable");
    pthread_mutex_unlock(&file.lock);
    return status;
}

static int by_offset(const struct map_entry *a, const struct map_entry *b)
{
    uint64_t first = CONTAINER_OF(a, struct extent, entry)->offset,
             second = CONTAINER_OF(b, struct extent, entry)->offset;

    return (first > second) - (first < second);
}

void sharing_take_charge(void)
{
    uint64_t end = 0;

    pthread_mutex_lock(&file.lock);
    file.is_in_charge = true;
    HASH_SORT(file.extents.first, by_offset);
    MAP_EACH (extent, &file.extents, struct extent, entry) {
        discard(end, extent->offset - MIN(end, extent->offset));
        end = MAX(end, extent->offset + extent->size);
    }
    if (file.fd >= 0)
        discard(end, INT64_MAX - end);
    pthread_mutex_unlock(&file.lock);
}
