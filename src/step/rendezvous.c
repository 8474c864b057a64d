#include "base/memory.h"
#include "step/step_table.h"

struct parcel {
    struct list link;
    struct tensor *tensor;
    struct channel *channel;
    struct offer *offer; /* may be NULL */
};

static struct channel *find_channel(struct step *step, struct span key)
{
    return MAP_FIND(&step->channels, key.data, key.size, struct channel, entry);
}

static struct status *add_channel(struct step *step, struct span key, struct channel **channel)
{
    void *block;

    TRY(bulk_alloc(sizeof **channel + key.size, &block));
    struct channel *new = block;
    new->step = step;
    new->key_size = key.size;
    memcpy(new->key, key.data, key.size);
    list_init(&new->parcels);
    list_init(&new->receives);

    struct status *status = map_insert(&step->channels, &new->entry, new->key, key.size);
    if (status)
        bulk_free(new, sizeof *new + key.size);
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
    channel->step->steps->stats.receives_waiting--;
}

static struct status *check_alive(struct step *step)
{
    return object_ref(cancellation_reason(&step->cancellation));
}

/* Sets `taker` if a receive was waiting, and keeps the tensor otherwise. */
static struct status *send_locked(struct step *step, struct span key, struct tensor *tensor,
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

static struct status *send_parcel(struct step *step, struct span key, struct tensor *tensor,
                                  struct offer *offer)
{
    struct receive *taker = NULL;

    pthread_mutex_lock(&step->steps->lock);
    struct status *status = send_locked(step, key, tensor, offer, &taker);
    pthread_mutex_unlock(&step->steps->lock);
    if (taker)
        taker->done(taker, NULL, object_ref(tensor));
    if (taker && offer)
        offer->done(offer, NULL);
    return status;
}

struct status *step_send(struct step *step, struct span key, struct tensor *tensor)
{
    return send_parcel(step, key, tensor, NULL);
}

void step_offer(struct step *step, struct offer *offer, struct tensor *tensor)
{
    struct status *status = send_parcel(step, offer->key, tensor, offer);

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

    pthread_mutex_lock(&step->steps->lock);
    bool was_waiting = offer->parcel && unpack(offer->parcel, &tensor);
    pthread_mutex_unlock(&step->steps->lock);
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
    struct offer *offer = NULL;

    pthread_mutex_lock(&step->steps->lock);
    struct status *status = check_alive(step);
    if (!status && !take_locked(step, find_channel(step, key), tensor, &offer))
        status = invalid_argument("the step sent nothing under the key %.*s", SPAN_ARGS(key));
    pthread_mutex_unlock(&step->steps->lock);
    if (offer)
        offer->done(offer, NULL);
    return status;
}

/* Called with the lock held; returns without it. Consumes `status`, which fails the receive. */
static void receive_and_unlock(struct steps *steps, struct step *step, struct status *status,
                               struct receive *receive)
{
    struct tensor *tensor = NULL;
    struct offer *offer = NULL;

    if (!status && !(status = check_alive(step))) {
        struct channel *channel = find_channel(step, receive->key);

        if (!take_locked(step, channel, &tensor, &offer) &&
            (channel || !(status = add_channel(step, receive->key, &channel)))) {
            receive->channel = channel;
            receive->since = step->last_active;
            list_append(&channel->receives, &receive->link);
            step->waiting++;
            steps->stats.receives_waiting++;
            pthread_mutex_unlock(&steps->lock);
            return;
        }
    }
    pthread_mutex_unlock(&steps->lock);
    receive->done(receive, status, tensor);
    if (offer)
        offer->done(offer, NULL);
}

void step_receive(struct step *step, struct receive *receive)
{
    pthread_mutex_lock(&step->steps->lock);
    receive_and_unlock(step->steps, step, NULL, receive);
}

void steps_receive(struct steps *steps, int64_t id, struct receive *receive)
{
    struct step *step = NULL;

    pthread_mutex_lock(&steps->lock);
    struct status *status = steps_find_for_peer(steps, id, &step);
    receive_and_unlock(steps, step, status, receive);
}

bool steps_withdraw(struct steps *steps, struct receive *receive)
{
    pthread_mutex_lock(&steps->lock);
    struct channel *channel = receive->channel;
    if (channel) {
        unpark(receive);
        drop_if_empty(channel);
    }
    pthread_mutex_unlock(&steps->lock);
    return channel != NULL;
}

void step_note_pull(struct step *step, struct receive *receive)
{
    receive->since = clock_now();
    pthread_mutex_lock(&step->steps->lock);
    list_append(&step->pulls, &receive->link);
    pthread_mutex_unlock(&step->steps->lock);
}

void step_forget_pull(struct step *step, struct receive *receive)
{
    pthread_mutex_lock(&step->steps->lock);
    list_remove(&receive->link);
    pthread_mutex_unlock(&step->steps->lock);
}

void step_abort(struct cancel_hook *hook, struct status *reason)
{
    struct step *step = CONTAINER_OF(hook, struct step, abort);
    struct list parcels = LIST_INIT(parcels), receives = LIST_INIT(receives);

    pthread_mutex_lock(&step->steps->lock);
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
    pthread_mutex_unlock(&step->steps->lock);

    LIST_EACH (parcel, &parcels, struct parcel, link) {
        object_unref(parcel->tensor);
        if (parcel->offer)
            parcel->offer->done(parcel->offer, object_ref(reason));
        bulk_free(parcel, sizeof *parcel);
    }
    LIST_EACH (receive, &receives, struct receive, link)
        receive->done(receive, object_ref(reason), NULL);
}
