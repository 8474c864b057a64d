#include "base/memory.h"
#include "step/step_table.h"

struct parcel {
    struct list link;
    struct tensor *tensor;
    struct channel *channel;
    struct offer *offer; /* may be NULL */
};

/* A key is long, so it is hashed once, and before the lock is taken. */
struct key {
    struct span text;
    unsigned hash;
};

static struct key key_of(struct span text)
{
    return (struct key){text, map_hash(text.data, text.size)};
}

static struct channel *find_channel(struct step *step, struct key key)
{
    return map_item(map_find_hashed(&step->channels, key.text.data, key.text.size, key.hash),
                    offsetof(struct channel, entry));
}

static struct status *add_channel(struct step *step, struct key key, struct channel **channel)
{
    size_t size = key.text.size;
    void *block;

    TRY(bulk_alloc(sizeof **channel + size, &block));
    struct channel *new = block;
    new->step = step;
    new->key_size = size;
    memcpy(new->key, key.text.data, size);
    list_init(&new->parcels);
    list_init(&new->receives);

    struct status *status =
        map_insert_hashed(&step->channels, &new->entry, new->key, size, key.hash);
    if (status)
        bulk_free(new, sizeof *new + size);
    else
        *channel = new;
    return status;
}

static void drop_if_empty(struct channel *channel)
{
    if (list_is_empty(&channel->parcels) && list_is_empty(&channel->receives)) {
        map_remove(&channel->step->channels, &channel->entry);
        bulk_free(channel, sizeof *channel + channel->key_size);
    }
}

static void unpark(struct receive *receive)
{
    struct channel *channel = receive->channel;

    list_remove(&receive->link);
    receive->channel = NULL;
    channel->step->waiting--;
    channel->step->shard->stats.receives_waiting--;
}

static struct status *check_alive(struct step *step)
{
    return object_ref(cancellation_reason(&step->cancellation));
}

/* Sets `taker` if a receive was waiting, and keeps the tensor otherwise. */
static struct status *send_locked(struct step *step, struct key key, struct tensor *tensor,
                                  struct offer *offer, struct receive **taker)
{
    struct channel *channel = find_channel(step, key);
    void *block;

    TRY(check_alive(step));
    if (!channel)
        TRY(add_channel(step, key, &channel));

    struct status *status = NULL;
    if ((*taker = LIST_FIRST(&channel->receives, struct receive, link))) {
        unpark(*taker);
    } else if (!(status = bulk_alloc(sizeof(struct parcel), &block))) {
        struct parcel *parcel = block;

        *parcel = (struct parcel){.tensor = object_ref(tensor), .channel = channel, .offer = offer};
        if (offer)
            offer->parcel = parcel;
        list_append(&channel->parcels, &parcel->link);
        step->unfetched++;
        if (step->is_lasting)
            step->last_active = clock_now();
    }
    drop_if_empty(channel);
    return status;
}

static struct status *send_parcel(struct step *step, struct key key, struct tensor *tensor,
                                  struct offer *offer)
{
    struct receive *taker = NULL;

    pthread_mutex_lock(&step->shard->lock);
    struct status *status = send_locked(step, key, tensor, offer, &taker);
    pthread_mutex_unlock(&step->shard->lock);
    if (taker)
        taker->done(taker, NULL, object_ref(tensor));
    if (taker && offer)
        offer->done(offer, NULL);
    return status;
}

struct status *step_send(struct step *step, struct span key, struct tensor *tensor)
{
    return send_parcel(step, key_of(key), tensor, NULL);
}

void step_offer(struct step *step, struct offer *offer, struct tensor *tensor)
{
    struct status *status = send_parcel(step, key_of(offer->key), tensor, offer);

    if (status)
        offer->done(offer, status);
}

/* With the lock held. Returns the parcel's offer, if any, for the caller to end after unlocking. */
static struct offer *unpack(struct parcel *parcel, struct tensor **tensor)
{
    struct channel *channel = parcel->channel;
    struct offer *offer = parcel->offer;

    *tensor = parcel->tensor;
    if (offer)
        offer->parcel = NULL;
    list_remove(&parcel->link);
    bulk_free(parcel, sizeof *parcel);
    channel->step->unfetched--;
    drop_if_empty(channel);
    return offer;
}

void step_retract(struct step *step, struct offer *offer, struct status *reason)
{
    struct tensor *tensor = NULL;

    pthread_mutex_lock(&step->shard->lock);
    bool was_waiting = offer->parcel && unpack(offer->parcel, &tensor);
    pthread_mutex_unlock(&step->shard->lock);
    object_unref(tensor);
    if (was_waiting)
        offer->done(offer, object_ref(reason));
}

static bool take_locked(struct step *step, struct channel *channel, struct tensor **tensor,
                        struct offer **offer)
{
    struct parcel *parcel = channel ? LIST_FIRST(&channel->parcels, struct parcel, link) : NULL;

    step->last_active = clock_now();
    if (parcel)
        *offer = unpack(parcel, tensor);
    return parcel != NULL;
}

struct status *step_take(struct step *step, struct span key, struct tensor **tensor)
{
    struct key hashed = key_of(key);
    struct offer *offer = NULL;

    pthread_mutex_lock(&step->shard->lock);
    struct status *status = check_alive(step);
    if (!status && !take_locked(step, find_channel(step, hashed), tensor, &offer))
        status = invalid_argument("the step sent nothing under the key %.*s", SPAN_ARGS(key));
    pthread_mutex_unlock(&step->shard->lock);
    if (offer)
        offer->done(offer, NULL);
    return status;
}

/* Called with the lock held; returns without it. Consumes `status`, which fails the receive. */
static void receive_and_unlock(struct step_shard *shard, struct step *step, struct status *status,
                               struct key key, struct receive *receive)
{
    struct tensor *tensor = NULL;
    struct offer *offer = NULL;

    if (!status && !(status = check_alive(step))) {
        struct channel *channel = find_channel(step, key);

        if (!take_locked(step, channel, &tensor, &offer) &&
            (channel || !(status = add_channel(step, key, &channel)))) {
            receive->channel = channel;
            receive->since = step->last_active;
            list_append(&channel->receives, &receive->link);
            step->waiting++;
            shard->stats.receives_waiting++;
            pthread_mutex_unlock(&shard->lock);
            return;
        }
    }
    pthread_mutex_unlock(&shard->lock);
    receive->done(receive, status, tensor);
    if (offer)
        offer->done(offer, NULL);
}

void step_receive(struct step *step, struct receive *receive)
{
    struct key key = key_of(receive->key);

    pthread_mutex_lock(&step->shard->lock);
    receive_and_unlock(step->shard, step, NULL, key, receive);
}

void steps_receive(struct steps *steps, int64_t id, struct receive *receive)
{
    struct key key = key_of(receive->key);
    struct step_shard *shard = steps_lock(steps, id);
    struct step *step = NULL;
    struct status *status = shard_find_for_peer(shard, id, &step);

    receive_and_unlock(shard, step, status, key, receive);
}

bool steps_withdraw(struct steps *steps, int64_t id, struct receive *receive)
{
    struct step_shard *shard = steps_lock(steps, id);
    struct channel *channel = receive->channel;

    if (channel) {
        unpark(receive);
        drop_if_empty(channel);
    }
    pthread_mutex_unlock(&shard->lock);
    return channel != NULL;
}

void step_note_pull(struct step *step, struct receive *receive)
{
    receive->since = clock_now();
    pthread_mutex_lock(&step->shard->lock);
    list_append(&step->pulls, &receive->link);
    pthread_mutex_unlock(&step->shard->lock);
}

void step_forget_pull(struct step *step, struct receive *receive)
{
    pthread_mutex_lock(&step->shard->lock);
    list_remove(&receive->link);
    pthread_mutex_unlock(&step->shard->lock);
}

void step_abort(struct cancel_hook *hook, struct status *reason)
{
    struct step *step = CONTAINER_OF(hook, struct step, abort);
    struct list parcels = LIST_INIT(parcels), receives = LIST_INIT(receives);

    pthread_mutex_lock(&step->shard->lock);
    step->is_aborted = true;
    step->unfetched = 0;
    MAP_EACH (channel, &step->channels, struct channel, entry) {
        LIST_EACH (receive, &channel->receives, struct receive, link) {
            unpark(receive);
            list_append(&receives, &receive->link);
        }
        LIST_EACH (parcel, &channel->parcels, struct parcel, link)
            if (parcel->offer)
                parcel->offer->parcel = NULL;
        list_move_all(&parcels, &channel->parcels);
        drop_if_empty(channel);
    }
    pthread_mutex_unlock(&step->shard->lock);

    LIST_EACH (parcel, &parcels, struct parcel, link) {
        object_unref(parcel->tensor);
        if (parcel->offer)
            parcel->offer->done(parcel->offer, object_ref(reason));
        bulk_free(parcel, sizeof *parcel);
    }
    LIST_EACH (receive, &receives, struct receive, link)
        receive->done(receive, object_ref(reason), NULL);
}
