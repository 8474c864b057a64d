#include "base/heap.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

/* gRPC mallocs its read buffers. By default glibc would hand them back after every large message,
 * and fault them in again for the next. */
#define MAPPED_FROM (32 * MIB)
#define TOP_KEPT_MAX (64 * MIB)

/* A thread adds to the common count in steps of this size. */
#define TALLY_STEP (256 * KIB)

static void keep_at_top(size_t bytes)
{
    mallopt(M_TRIM_THRESHOLD, (int)bytes);
    mallopt(M_TOP_PAD, (int)(bytes / 16));
}

void heap_tune(void)
{
    mallopt(M_MMAP_THRESHOLD, MAPPED_FROM);
    keep_at_top(TOP_KEPT_MAX);
}

void heap_give_back(void)
{
    keep_at_top(0);
    bulk_release();
    malloc_trim(0);
}

/* The last element of a kind is the sum over all arenas. */
static size_t total_size(const char *report, const char *element)
{
    const char *size = NULL;

    while ((report = strstr(report, element)))
        size = strstr(report++, "size=\"");
    return size ? strtoull(size + strlen("size=\""), NULL, 10) : 0;
}

/* The wheel's glibc lacks mallinfo2, and the figures of mallinfo wrap at 4 GiB. */
size_t heap_in_use(void)
{
    char *report = NULL;
    size_t size, in_use = 0;
    FILE *stream = open_memstream(&report, &size);

    if (!stream)
        return 0;
    malloc_info(0, stream);
    if (fclose(stream) == 0 && report)
        in_use = total_size(report, "<system type=\"current\"") +
                 total_size(report, "<total type=\"mmap\"") -
                 total_size(report, "<total type=\"fast\"") -
                 total_size(report, "<total type=\"rest\"");
    free(report);
    return in_use;
}

size_t heap_resident_size(void)
{
    FILE *file = fopen("/proc/self/statm", "re");
    char line[128] = "", *after_size;

    if (!file)
        return 0;
    bool was_read = fgets(line, sizeof line, file);
    fclose(file);
    if (!was_read || !strtoull(line, &after_size, 10))
        return 0;
    return strtoull(after_size, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static size_t below(size_t limit, size_t size)
{
    return limit - MIN(size, limit);
}

/* Returns how far the resident size is below the limit. malloc_trim reaches the holes in all
 * arenas, but the free top of only the first. */
static size_t fit(struct budget_usage usage)
{
    static bool was_tight;
    size_t headroom = below(usage.limit, usage.used),
           margin = below(usage.limit, heap_resident_size());
    bool is_tight = margin < headroom / 2;

    if (is_tight || was_tight)
        keep_at_top(MIN(headroom / (is_tight ? 64 : 16), TOP_KEPT_MAX));
    if (is_tight)
        malloc_trim(0);
    if (margin < headroom / 4)
        bulk_release();
    was_tight |= is_tight;
    return margin;
}

void heap_note_allocation(size_t size)
{
    static _Thread_local size_t tally;
    static atomic_size_t since_check, margin;
    static atomic_flag is_checking = ATOMIC_FLAG_INIT;

    if ((tally += size) < TALLY_STEP)
        return;

    size_t allocated = atomic_fetch_add(&since_check, tally) + tally;
    struct budget_usage usage = budget_usage();
    size_t interval = MIN(below(usage.limit, usage.used), (size_t)margin) / 8;

    tally = 0;
    if (allocated < MAX(interval, MIB) || atomic_flag_test_and_set(&is_checking))
        return;
    since_check = 0;
    margin = fit(usage);
    atomic_flag_clear(&is_checking);
}
