#include "base/budget.h"

#include <stdalign.h>
#include <string.h>

#include "base/memory.h"

#define LARGE_CHARGE (16 * KIB)

/* About what the code, the stacks and an idle gRPC take. */
#define UNCOUNTED (32 * MIB)

#define REFUSAL "server.memory_limit is"

/* While there is plenty of room, a thread pays its small charges from a purse that it fills this
 * much at a time, so that cores do not fight over one counter. */
#define PURSE_COUNT 32
#define PURSE_FILL (64 * KIB)
#define PLENTY (256 * MIB)

static struct {
    atomic_size_t used; /* includes what is in the purses */
    atomic_size_t peak, limit, loans;
} budget = {.limit = SIZE_MAX / 2};

static struct {
    alignas(CACHE_LINE) atomic_size_t credit;
} purses[PURSE_COUNT];

static _Thread_local bool thread_is_exempt;

bool budget_set_exempt(bool is_exempt)
{
    bool was_exempt = thread_is_exempt;

    thread_is_exempt = is_exempt;
    return was_exempt;
}

/* Large blocks leave this much, so that a full daemon still answers small requests. */
static size_t kept_free(size_t limit)
{
    return MIN(limit / 32, 16 * MIB);
}

static struct status *check_fit(size_t size, size_t used)
{
    size_t limit = atomic_load_explicit(&budget.limit, memory_order_relaxed);
    size_t kept = size > LARGE_CHARGE ? kept_free(limit) : 0, ceiling = limit - kept;

    if ((size <= ceiling && used <= ceiling - size) || thread_is_exempt)
        return NULL;
    return status_new(STATUS_RESOURCE_EXHAUSTED,
                      "%zu more bytes do not fit: " REFUSAL " %zu, of which %zu are in use, %zu "
                      "are kept for small requests and %zu are left",
                      size, limit, used, MIN(kept, limit - MIN(used, limit)),
                      ceiling - MIN(used, ceiling));
}

struct status *budget_check(size_t size)
{
    return check_fit(size, budget_usage().used);
}

bool budget_refused(const struct status *status)
{
    return status_code(status) == STATUS_RESOURCE_EXHAUSTED &&
           strstr(status->message, " more bytes do not fit: " REFUSAL);
}

static size_t room_below(size_t ceiling)
{
    size_t used = atomic_load_explicit(&budget.used, memory_order_relaxed);

    return ceiling - MIN(used, ceiling);
}

size_t budget_room(void)
{
    size_t limit = budget.limit;

    return room_below(limit - kept_free(limit));
}

size_t budget_spare(void)
{
    size_t limit = budget.limit;

    return room_below(limit - limit / 16 - MIN(limit / 8, UNCOUNTED));
}

void budget_begin_loan(void)
{
    budget.loans++;
}

void budget_end_loan(void)
{
    budget.loans--;
}

bool budget_has_loans(void)
{
    return budget.loans;
}

static struct status *charge_exactly(size_t size)
{
    size_t used = atomic_load_explicit(&budget.used, memory_order_relaxed);

    do
        TRY(check_fit(size, used));
    while (!atomic_compare_exchange_weak(&budget.used, &used, used + size));

    if (used + size > atomic_load_explicit(&budget.peak, memory_order_relaxed))
        atomic_store_explicit(&budget.peak, used + size, memory_order_relaxed);
    return NULL;
}

static atomic_size_t *own_purse(void)
{
    static _Thread_local atomic_size_t *own;
    static atomic_size_t next;

    if (!own)
        own = &purses[next++ % PURSE_COUNT].credit;
    return own;
}

/* False if they were empty. */
static bool empty_purses(void)
{
    size_t sum = 0;

    for (size_t i = 0; i < PURSE_COUNT; i++)
        sum += purses[i].credit ? atomic_exchange(&purses[i].credit, 0) : 0;
    budget.used -= sum;
    return sum;
}

static bool pay_from_purse(size_t size)
{
    atomic_size_t *purse = own_purse();
    size_t credit = atomic_load_explicit(purse, memory_order_relaxed);

    if (credit >= size)
        return atomic_compare_exchange_strong(purse, &credit, credit - size);
    if (budget_room() < PLENTY)
        return false;

    struct status *refusal = charge_exactly(PURSE_FILL + size);
    if (!refusal)
        *purse += PURSE_FILL;
    object_unref(refusal);
    return !refusal;
}

struct status *budget_charge(size_t size)
{
    if (size <= LARGE_CHARGE && pay_from_purse(size))
        return NULL;

    struct status *refusal = charge_exactly(size);
    if (!refusal || !empty_purses())
        return refusal;
    object_unref(refusal);
    return charge_exactly(size);
}

/* An empty purse stays so, as it does when room is short. */
void budget_refund(size_t size)
{
    atomic_size_t *purse = own_purse();
    size_t credit = atomic_load_explicit(purse, memory_order_relaxed);
    size_t kept = credit + size <= 2 * PURSE_FILL ? credit + size : PURSE_FILL;

    if (!credit || size > LARGE_CHARGE || !atomic_compare_exchange_strong(purse, &credit, kept))
        budget.used -= size;
    else if (kept < credit + size)
        budget.used -= credit + size - kept;
}

void budget_set_limit(size_t limit)
{
    budget.limit = MIN(limit, SIZE_MAX / 2);
    empty_purses();
    bulk_fit();
}

struct budget_usage budget_usage(void)
{
    size_t used = budget.used;

    for (size_t i = 0; i < PURSE_COUNT; i++) {
        size_t credit = purses[i].credit;

        used -= MIN(credit, used);
    }
    return (struct budget_usage){
        .used = used, .peak = budget.peak, .pooled = bulk_pooled(), .limit = budget.limit};
}
