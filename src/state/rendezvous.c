#include "base/memory.h"
#include "state/step_table.h"

struct parcel {
    struct list link;
    struct tensor *tensor;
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
                                  struct receive **taker)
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

        parcel->tensor = object_ref(tensor);
        list_append(&channel->parcels, &parcel->link);
        step->unfetched++;
        if (step->is_lasting)
            step->last_active = clock_now();
    }
    drop_if_empty(channel);
    return status;
}

struct status *step_send(struct step *step, struct span key, struct tensor *tensor)
{
    struct receive *taker = NULL;

    pthread_mutex_lock(&step->steps->lock);
    struct status *status = send_locked(step, key, tensor, &taker);
    pthread_mutex_unlock(&step->steps->lock);
    if (taker)
        taker->done(taker, NULL, object_ref(tensor));
    return status;
}

static bool take_locked(struct step *step, struct channel *channel, struct tensor **tensor)
{
    struct parcel *parcel = channel ? LIST_FIRST(&channel->parcels, struct parcel, link) : NULL;

    step->last_active = clock_now();
    if (!parcel)
        return false;
    *tensor = parcel->tensor;
    list_remove(&parcel->link);
    bulk_free(parcel, sizeof *parcel);
    step->unfetched--;
    drop_if_empty(channel);
    return true;
}

struct status *step_take(struct step *step, struct span key, struct tensor **tensor)
{
    pthread_mutex_lock(&step->steps->lock);
    struct status *status = check_alive(step);
    if (!status && !take_locked(step, find_channel(step, key), tensor))
        status = invalid_argument("the step sent nothing under the key %.*s", SPAN_ARGS(key));
    pthread_mutex_unlock(&step->steps->lock);
    return status;
}

/* Called with the lock held; returns without it. Consumes `status`, which fails the receive. */
static void receive_and_unlock(struct steps *steps, struct step *step, struct status *status,
                               struct receive *receive)
{
    struct tensor *tensor = NULL;

    if (!status && !(status = check_alive(step))) {
        struct channel *channel = find_channel(step, receive->key);

        if (!take_locked(step, channel, &tensor) &&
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
        list_move_all(&parcels, &channel->parcels);
        drop_if_empty(channel);
    }
    pthread_mutex_unlock(&step->steps->lock);

    LIST_EACH (parcel, &parcels, struct parcel, link) {
        object_unref(parcel->tensor);
        bulk_free(parcel, sizeof *parcel);
    }
    LIST_EACH (receive, &receives, struct receive, link)
        receive->done(receive, object_ref(reason), NULL);
}
