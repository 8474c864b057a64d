/* A peer may reserve half of the room that the others leave. A transfer that does not fit in that
 * goes alone, when no other is under way; but one that is overdue stands only in its own peer's
 * way.
 */
#include "rpc/gate.h"

#include "base/memory.h"

/* Nothing announces that memory has come free, so waiting tickets are looked at this often. */
#define RETRY_INTERVAL (2 * MILLISECOND)

/* A transfer is overdue after this, and the time that its bytes take at 200 MB/s. */
#define GRACE (200 * MILLISECOND)
#define NANOSECONDS_PER_BYTE 5

/* How long a transfer waits for compute that never pauses, and behind a stalled one of its peer's.
 */
#define PATIENCE (2 * SECOND)

static void retry(struct timer *timer);

static void lane_init(struct lane *lane, uint64_t peer)
{
    *lane = (struct lane){.peer = peer};
    list_init(&lane->link);
    list_init(&lane->waiting);
}

void gate_init(struct gate *gate, struct pool *pool, struct timers *timers)
{
    *gate = (struct gate){.pool = pool, .timers = timers};
    pthread_mutex_init(&gate->lock, NULL);
    lane_init(&gate->common, 0);
    list_init(&gate->turns);
    list_init(&gate->timely);
    timer_init(&gate->retry, retry);
}

void gate_done(struct gate *gate)
{
    timer_stop_and_wait(gate->timers, &gate->retry);
    pthread_mutex_destroy(&gate->lock);
}

static struct lane *lane_of(struct gate *gate, uint64_t peer)
{
    struct lane *lane = MAP_FIND(&gate->lanes, &peer, sizeof peer, struct lane, entry);

    if (lane || !(lane = mem_alloc(sizeof *lane)))
        return lane ? lane : &gate->common;
    lane_init(lane, peer);

    struct status *status = map_insert(&gate->lanes, &lane->entry, &lane->peer, sizeof lane->peer);
    if (!status)
        return lane;
    object_unref(status);
    mem_free(lane);
    return &gate->common;
}

/* For a moment a body is there twice: in gRPC's buffers, and decoded. */
static size_t reservation(const struct ticket *ticket)
{
    return 2 * ticket->transfer.most;
}

/* Transfers may use half of the reserve that the work of saves leaves alone. */
static size_t room_for_transfers(void)
{
    return budget_room() / 2 + budget_spare() / 2;
}

static void begin(struct gate *gate, struct ticket *ticket, int64_t now)
{
    struct lane *lane = ticket->lane;

    lane->last_admitted = ticket->since = now;
    lane->active_count++;
    lane->reserved += reservation(ticket);
    gate->active_count++;
    gate->reserved += reservation(ticket);
    ticket->state = lane->is_slow ? TICKET_OVERDUE : TICKET_TIMELY;
    if (ticket->state == TICKET_TIMELY)
        list_append(&gate->timely, &ticket->link);
}

static bool is_overdue(const struct ticket *ticket, int64_t now)
{
    return now - ticket->since > GRACE + (int64_t)ticket->transfer.likely * NANOSECONDS_PER_BYTE;
}

static void note_overdue(struct gate *gate, int64_t now)
{
    LIST_EACH (ticket, &gate->timely, struct ticket, link) {
        if (is_overdue(ticket, now)) {
            list_remove(&ticket->link);
            ticket->state = TICKET_OVERDUE;
            ticket->lane->is_slow = ticket->lane != &gate->common;
        }
    }
}

static void end(struct gate *gate, struct ticket *ticket)
{
    struct lane *lane = ticket->lane;

    if (ticket->state == TICKET_TIMELY)
        list_remove(&ticket->link);
    else if (lane->is_slow)
        lane->is_slow = is_overdue(ticket, clock_now());
    ticket->state = TICKET_UNUSED;
    gate->active_count--;
    gate->reserved -= reservation(ticket);
    lane->reserved -= reservation(ticket);
    if (!--lane->active_count && list_is_empty(&lane->waiting) && lane != &gate->common) {
        map_remove(&gate->lanes, &lane->entry);
        mem_free(lane);
    }
}

static bool fits_share(const struct gate *gate, const struct ticket *ticket, size_t room)
{
    size_t own = ticket->lane->reserved, others = gate->reserved - own;

    return own + reservation(ticket) <= (room - MIN(others, room)) / 2;
}

/* When nothing could free memory, a transfer goes ahead to succeed or be refused. */
static bool may_go_alone(struct gate *gate, const struct ticket *ticket, size_t room, int64_t now)
{
    const struct lane *lane = ticket->lane;
    bool is_patient = now - MAX(ticket->since, lane->last_admitted) < PATIENCE;

    if (lane->active_count && now - lane->last_admitted < PATIENCE
                                                              << MIN(lane->active_count - 1, 16))
        return false;
    if (2 * ticket->transfer.likely <= room)
        return true;
    if (budget_has_loans() && ticket->transfer.likely > budget_room())
        return ticket->transfer.is_guess && !is_patient;
    return !is_patient || !pool_is_busy(gate->pool);
}

static void stop_waiting(struct gate *gate, struct ticket *ticket, int64_t now)
{
    struct lane *lane = ticket->lane;

    list_remove(&ticket->link);
    list_remove(&lane->link);
    if (!list_is_empty(&lane->waiting))
        list_append(&gate->turns, &lane->link);
    gate->waiting_count--;
    begin(gate, ticket, now);
}

static struct ticket *next_admitted(struct gate *gate)
{
    if (!gate->waiting_count)
        return NULL;

    size_t room = room_for_transfers();
    int64_t now = clock_now();
    note_overdue(gate, now);
    LIST_EACH (lane, &gate->turns, struct lane, link) {
        struct ticket *ticket = LIST_FIRST(&lane->waiting, struct ticket, link);
        bool fits = gate->is_wide_open || fits_share(gate, ticket, room);
        bool goes_alone = !fits && may_go_alone(gate, ticket, room, now);

        if (fits || (goes_alone && list_is_empty(&gate->timely))) {
            stop_waiting(gate, ticket, now);
            return ticket;
        }
        if (goes_alone && now - ticket->since > GRACE)
            break; /* or small transfers could keep it out for ever */
    }
    timer_set(gate->timers, &gate->retry, now + RETRY_INTERVAL);
    return NULL;
}

/* Called with the lock held; returns without it. */
static void admit_and_unlock(struct gate *gate)
{
    for (struct ticket *ticket; (ticket = next_admitted(gate));) {
        bool more = gate->waiting_count;

        pthread_mutex_unlock(&gate->lock);
        ticket->admitted(ticket);
        if (!more)
            return;
        pthread_mutex_lock(&gate->lock);
    }
    pthread_mutex_unlock(&gate->lock);
}

static void retry(struct timer *timer)
{
    struct gate *gate = CONTAINER_OF(timer, struct gate, retry);

    pthread_mutex_lock(&gate->lock);
    admit_and_unlock(gate);
}

/* Nearly every RunGraph is small, and finds plenty of room. Its reservation counts, in case it is
 * not small, but nobody needs to time it. */
static bool enter_unlisted(struct gate *gate, struct ticket *ticket, size_t plenty)
{
    size_t size = reservation(ticket);

    if (!ticket->transfer.is_guess || ticket->transfer.likely >= SMALL_BODY || gate->waiting_count)
        return false;
    if (atomic_fetch_add(&gate->reserved, size) + size > plenty) {
        gate->reserved -= size;
        return false;
    }
    gate->active_count++;
    return true;
}

void gate_enter(struct gate *gate, struct ticket *ticket, const struct transfer *transfer,
                void (*admitted)(struct ticket *ticket))
{
    size_t plenty = room_for_transfers() / 4;

    ticket->transfer = *transfer;
    ticket->admitted = admitted;
    ticket->is_unlisted = enter_unlisted(gate, ticket, plenty);
    if (ticket->is_unlisted) {
        admitted(ticket);
        return;
    }

    int64_t now = clock_now();
    pthread_mutex_lock(&gate->lock);
    if (ticket->is_hurried ||
        (!gate->waiting_count && gate->reserved + reservation(ticket) <= plenty)) {
        ticket->lane = &gate->common;
        begin(gate, ticket, now);
        pthread_mutex_unlock(&gate->lock);
        admitted(ticket);
        return;
    }
    ticket->lane = lane_of(gate, transfer->peer);
    ticket->since = now;
    ticket->state = TICKET_WAITING;
    if (list_is_empty(&ticket->lane->waiting))
        list_append(&gate->turns, &ticket->lane->link);
    list_append(&ticket->lane->waiting, &ticket->link);
    gate->waiting_count++;
    admit_and_unlock(gate);
}

void gate_leave(struct gate *gate, struct ticket *ticket)
{
    if (!ticket->admitted)
        return;
    ticket->admitted = NULL;
    if (ticket->is_unlisted) { /* those that wait are looked at again soon */
        gate->active_count--;
        gate->reserved -= reservation(ticket);
        return;
    }
    pthread_mutex_lock(&gate->lock);
    end(gate, ticket);
    admit_and_unlock(gate);
}

void gate_hurry(struct gate *gate, struct ticket *ticket)
{
    pthread_mutex_lock(&gate->lock);
    bool was_waiting = ticket->state == TICKET_WAITING;
    ticket->is_hurried = true;
    if (was_waiting)
        stop_waiting(gate, ticket, clock_now());
    pthread_mutex_unlock(&gate->lock);
    if (was_waiting)
        ticket->admitted(ticket);
}

void gate_open(struct gate *gate)
{
    pthread_mutex_lock(&gate->lock);
    gate->is_wide_open = true;
    admit_and_unlock(gate);
}

struct rpc_transfer_stats gate_stats(struct gate *gate)
{
    pthread_mutex_lock(&gate->lock);
    struct rpc_transfer_stats stats = {gate->active_count, gate->waiting_count};
    pthread_mutex_unlock(&gate->lock);
    return stats;
}
