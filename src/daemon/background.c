#include "daemon/background.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/memory.h"

static void *run(void *self)
{
    struct background *background = self;

    pthread_setname_np(pthread_self(), "tw-admin");
    budget_set_exempt(true);
    background->work(background);
    eventfd_write(background->done, 1);
    return NULL;
}

static void release(struct background *background)
{
    background->source = sd_event_source_disable_unref(background->source);
    close(background->done);
}

static int on_done(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                   void *self)
{
    struct background *background = self;

    pthread_join(background->thread, NULL);
    release(background);
    background->finish(background);
    return 0;
}

struct status *background_start(struct background *background, sd_event *loop)
{
    background->source = NULL;
    background->done = eventfd(0, EFD_CLOEXEC);
    if (background->done < 0)
        return status_from_errno(errno, "cannot start a thread");

    int error =
        -sd_event_add_io(loop, &background->source, background->done, EPOLLIN, on_done, background);
    if (error <= 0)
        error = pthread_create(&background->thread, NULL, run, background);
    if (!error)
        return NULL;
    release(background);
    return status_from_errno(error, "cannot start a thread");
}

void background_start_or_run(struct background *background, sd_event *loop)
{
    struct status *no_thread = background_start(background, loop);

    if (no_thread) {
        object_unref(no_thread);
        background->work(background);
        background->finish(background);
    }
}
