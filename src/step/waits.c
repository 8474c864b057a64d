/* Answers "why does my job hang". */
#include <stdlib.h>

#include "graph/names.h"
#include "step/step_table.h"

struct listing {
    struct arena *arena;
    struct buffer waits;
    int64_t now;
};

static struct status *add(struct listing *listing, const struct step *step, enum wait_kind kind,
                          struct span tensor, struct span task, int64_t since)
{
    struct wait wait = {.step_id = step->id,
                        .kind = kind,
                        .tensor = arena_string(listing->arena, tensor),
                        .task = arena_string(listing->arena, task),
                        .duration = MAX(listing->now - since, 0)};

    buffer_append(&listing->waits, &wait, sizeof wait);
    return wait.tensor && wait.task ? NULL : arena_failure(listing->arena);
}

static struct status *add_receive(struct listing *listing, const struct step *step,
                                  enum wait_kind kind, const struct receive *receive)
{
    struct rendezvous_key key;
    struct status *status = rendezvous_key_parse(receive->key, &key);

    if (status) { /* the end of a partial run, or a key that its client made up */
        object_unref(status);
        return add(listing, step, kind, receive->key, span_of(""), receive->since);
    }
    return add(listing, step, kind, key.tensor,
               device_task(kind == WAIT_FOR_PEER ? key.sender : key.receiver), receive->since);
}

static struct status *add_blocked(struct listing *listing, struct step *step)
{
    LIST_EACH (kernel, &step->blocked.list, struct blocked_kernel, link)
        TRY(add(listing, step, WAIT_IN_KERNEL, span_of(kernel->name), span_of(""), kernel->since));
    return NULL;
}

static struct status *add_step(struct listing *listing, struct step *step)
{
    LIST_EACH (pull, &step->pulls, struct receive, link)
        TRY(add_receive(listing, step, WAIT_FOR_PEER, pull));
    MAP_EACH (channel, &step->channels, struct channel, entry)
        LIST_EACH (receive, &channel->receives, struct receive, link)
            TRY(add_receive(listing, step, step->has_begun ? WAIT_FOR_KERNEL : WAIT_FOR_START,
                            receive));

    pthread_mutex_lock(&step->blocked.lock);
    struct status *status = add_blocked(listing, step);
    pthread_mutex_unlock(&step->blocked.lock);
    return status;
}

static int longest_first(const void *a, const void *b)
{
    const struct wait *first = a, *second = b;

    return (first->duration < second->duration) - (first->duration > second->duration);
}

void waits_sort(struct wait *waits, size_t count)
{
    qsort(waits, count, sizeof *waits, longest_first);
}

struct status *steps_list_waits(struct steps *steps, struct buffer *others, struct arena *arena,
                                struct wait **waits, size_t *count)
{
    struct listing listing = {.arena = arena, .waits = *others, .now = clock_now()};
    struct status *status = NULL;

    *others = (struct buffer){0};
    pthread_mutex_lock(&steps->lock);
    MAP_EACH (step, &steps->table, struct step, entry)
        if ((status = add_step(&listing, step)))
            break;
    pthread_mutex_unlock(&steps->lock);

    if (status)
        buffer_done(&listing.waits);
    TRY(status);
    TRY(arena_take_array(arena, &listing.waits, sizeof **waits, waits, count));
    waits_sort(*waits, *count);
    return NULL;
}
