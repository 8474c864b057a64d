#include "daemon/config/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"

#define UNLIMITED UINT64_MAX

/* The limit that one control group sets, in either version of the interface. */
typedef uint64_t limit_fn(const char *group);

/* One of the words in a file. Those for "no limit", max and -1, are not numbers. */
static uint64_t read_number(const char *group, const char *name, int position)
{
    char path[PATH_MAX + 32], line[64];
    uint64_t number = UNLIMITED;

    snprintf(path, sizeof path, "%s/%s", group, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return UNLIMITED;
    if (fgets(line, sizeof line, file)) {
        struct span words = {line, strcspn(line, "\n")};

        while (position--)
            span_take_until(&words, ' ');
        span_to_unsigned(span_take_until(&words, ' '), 10, &number);
    }
    fclose(file);
    return number;
}

static uint64_t either(const char *group, const char *name, int position, const char *older_name)
{
    uint64_t number = read_number(group, name, position);

    return number != UNLIMITED ? number : read_number(group, older_name, 0);
}

static uint64_t memory_limit(const char *group)
{
    return either(group, "memory.max", 0, "memory.limit_in_bytes");
}

static uint64_t core_limit(const char *group)
{
    uint64_t quota = either(group, "cpu.max", 0, "cpu.cfs_quota_us");
    uint64_t period = either(group, "cpu.max", 1, "cpu.cfs_period_us");

    return quota == UNLIMITED || period == UNLIMITED || !period ? UNLIMITED
                                                                : DIVIDE_UP(quota, period);
}

/* `line` is ID:CONTROLLERS:PATH. Every ancestor of a group limits it too. */
static uint64_t limit_in_hierarchy(const char *root, struct span line, limit_fn *limit_of)
{
    uint64_t least = UNLIMITED;
    char group[PATH_MAX];

    span_take_until(&line, ':');
    struct span controllers = span_take_until(&line, ':');
    int top = snprintf(group, sizeof group, "%s/sys/fs/cgroup/%.*s", root, SPAN_ARGS(controllers));
    if (top + line.size >= sizeof group)
        return UNLIMITED;
    snprintf(group + top, sizeof group - top, "%.*s", (int)line.size, line.data);
    for (char *end = strchr(group, '\0'); end; end = strrchr(group + top, '/')) {
        *end = '\0';
        uint64_t limit = limit_of(group);
        least = MIN(least, limit);
    }
    return least;
}

static uint64_t within_groups(const char *root, uint64_t least, limit_fn *limit_of)
{
    char line[PATH_MAX];

    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    if (!groups)
        return least;
    while (fgets(line, sizeof line, groups)) {
        uint64_t limit =
            limit_in_hierarchy(root, (struct span){line, strcspn(line, "\n")}, limit_of);

        least = MIN(least, limit);
    }
    fclose(groups);
    return least;
}

size_t machine_cores(const char *root)
{
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    size_t usable = within_groups(root, cores, core_limit);

    return MAX(usable, 1);
}

size_t machine_memory(const char *root)
{
    return within_groups(root, (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                         memory_limit);
}
