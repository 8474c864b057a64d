/* Preloaded into the daemon, it counts how often each mutex is locked. gRPC's own are Abseil's, and
 * do not come through here. The counts are in the file $LOCK_COUNTS, as pairs of 64-bit numbers: an
 * address and its count. The first pair has the sum for the mutexes that are gone. */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PLACES (1 << 18)

static struct tally {
    _Atomic uint64_t address, count;
} * tallies;

static __attribute__((constructor)) void map_tallies(void)
{
    const char *path = getenv("LOCK_COUNTS");
    int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    size_t size = PLACES * sizeof *tallies;

    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
        (tallies = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        err(EXIT_FAILURE, "$LOCK_COUNTS");
    close(fd);
}

static struct tally *tally_of(const pthread_mutex_t *mutex)
{
    uint64_t address = (uintptr_t)mutex;

    for (size_t tries = 0; tries < PLACES; tries++) {
        struct tally *tally = &tallies[1 + (address + tries) % (PLACES - 1)];
        uint64_t found = 0;

        if (atomic_compare_exchange_strong(&tally->address, &found, address) || found == address)
            return tally;
    }
    errx(EXIT_FAILURE, "too many mutexes to count");
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static __typeof__(pthread_mutex_lock) *_Atomic next;

    if (!next)
        next = dlsym(RTLD_NEXT, "pthread_mutex_lock");
    if (tallies)
        tally_of(mutex)->count++;
    return next(mutex);
}

/* Another may come to have its address. */
int pthread_mutex_destroy(pthread_mutex_t *mutex)
{
    static __typeof__(pthread_mutex_destroy) *_Atomic next;

    if (!next)
        next = dlsym(RTLD_NEXT, "pthread_mutex_destroy");
    if (tallies)
        tallies[0].count += atomic_exchange(&tally_of(mutex)->count, 0);
    return next(mutex);
}
