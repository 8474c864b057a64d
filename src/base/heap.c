#include "base/heap.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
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

/* malloc_trim reaches the holes in all arenas, but the free top of only the first. */
static void fit(struct budget_usage usage, size_t headroom)
{
    static bool was_tight;
    bool is_tight = heap_resident_size() > usage.used + headroom / 2;

    if (is_tight || was_tight)
        keep_at_top(is_tight ? MIN(headroom / 64, TOP_KEPT_MAX) : MIN(headroom / 16, TOP_KEPT_MAX));
    if (is_tight)
        malloc_trim(0);
    was_tight |= is_tight;
}

void heap_note_allocation(size_t size)
{
    static _Thread_local size_t tally;
    static atomic_size_t since_check;
    static atomic_flag is_checking = ATOMIC_FLAG_INIT;

    if ((tally += size) < TALLY_STEP)
        return;

    size_t allocated = since_check += tally;
    struct budget_usage usage = budget_usage();
    size_t headroom = usage.limit - MIN(usage.used, usage.limit);

    tally = 0;
    if (allocated < MAX(headroom / 8, MIB) || atomic_flag_test_and_set(&is_checking))
        return;
    since_check = 0;
    fit(usage, headroom);
    atomic_flag_clear(&is_checking);
}
