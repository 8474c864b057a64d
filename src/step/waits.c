/* Answers "why does my job hang". */
#include <stdlib.h>

#include "graph/names.h"
#include "step/step_table.h"

struct listing {
    struct arena *arena;
    struct buffer *waits;
    int64_t now;
};

void waits_add(struct buffer *waits, struct arena *arena, struct wait wait)
{
    if ((!wait.tensor || !wait.task) && !waits->failure)
        waits->failure = arena_failure(arena);
    buffer_append(waits, &wait, sizeof wait);
}

void step_note_blocked(struct step *step, struct blocked_kernel *kernel, const char *name,
                       int64_t since)
{
    *kernel = (struct blocked_kernel){.name = name, .since = since};
    pthread_mutex_lock(&step->blocked_lock);
    list_append(&step->blocked, &kernel->link);
    pthread_mutex_unlock(&step->blocked_lock);
}

void step_forget_blocked(struct step *step, struct blocked_kernel *kernel)
{
    pthread_mutex_lock(&step->blocked_lock);
    list_remove(&kernel->link);
    pthread_mutex_unlock(&step->blocked_lock);
}

static void add(struct listing *listing, const struct step *step, enum wait_kind kind,
                struct span tensor, struct span task, int64_t since)
{
    waits_add(listing->waits, listing->arena,
              (struct wait){.step_id = step->id,
                            .kind = kind,
                            .tensor = arena_string(listing->arena, tensor),
                            .task = arena_string(listing->arena, task),
                            .duration = MAX(listing->now - since, 0)});
}

static void add_receive(struct listing *listing, const struct step *step, enum wait_kind kind,
                        const struct receive *receive)
{
    struct rendezvous_key key;
    struct status *status = rendezvous_key_parse(receive->key, &key);

    if (status) /* the end of a partial run, or a key that its client made up */
        add(listing, step, kind, receive->key, span_of(""), receive->since);
    else
        add(listing, step, kind, key.tensor,
            device_task(kind == WAIT_FOR_PEER ? key.sender : key.receiver), receive->since);
    object_unref(status);
}

static void add_step(struct listing *listing, struct step *step)
{
    LIST_EACH (pull, &step->pulls, struct receive, link)
        add_receive(listing, step, WAIT_FOR_PEER, pull);
    MAP_EACH (channel, &step->channels, struct channel, entry)
        LIST_EACH (receive, &channel->receives, struct receive, link)
            add_receive(listing, step, step->has_begun ? WAIT_FOR_KERNEL : WAIT_FOR_START, receive);

    pthread_mutex_lock(&step->blocked_lock);
    LIST_EACH (kernel, &step->blocked, struct blocked_kernel, link)
        add(listing, step, WAIT_IN_KERNEL, span_of(kernel->name), span_of(""), kernel->since);
    pthread_mutex_unlock(&step->blocked_lock);
}

static int longest_first(const void *a, const void *b)
{
    const struct wait *first = a, *second = b;

    return (first->duration < second->duration) - (first->duration > second->duration);
}

struct status *steps_list_waits(struct steps *steps, struct buffer *others, struct arena *arena,
                                struct wait **waits, size_t *count)
{
    struct listing listing = {arena, others, clock_now()};

    steps_lock_all(steps);
    EACH_STEP (step, steps)
        add_step(&listing, step);
    steps_unlock_all(steps);
    TRY(arena_take_array(arena, others, sizeof **waits, waits, count));
    qsort(*waits, *count, sizeof **waits, longest_first);
    return NULL;
}
