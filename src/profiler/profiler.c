#include "profiler/profiler.h"

#include "base/memory.h"
#include "profiler/xspace.h"
#include "proto/profiler.pb-c.h"
#include "storage/draft.h"
#include "task/task.h"

#define EVENTS_MAX 1000000
#define LONGEST (60 * MINUTE)

/* An event takes about this much by the time that it is written. */
#define BYTES_PER_EVENT 128

struct profiler {
    const struct task *task;
    struct timer timer;
    pthread_mutex_t lock;
    struct capture *capture; /* the one that is being taken, or written */
    bool is_stopped;
};

/* It lives in the call's arena. */
struct capture {
    struct profiler *profiler;
    struct rpc_call *call;
    const Tensorflow__ProfileRequest *request;
    struct draft *draft;
    int64_t began;
    struct job job;
    bool is_ending, is_cancelled; /* under the lock */
};

static struct status *write_trace(struct capture *capture, struct timeline *timeline)
{
    struct wire_writer writer = {0};

    xspace_encode(&writer, timeline, capture->began, capture->request->host_name);

    struct status *status = wire_writer_status(&writer);
    if (!status)
        status = draft_write(capture->draft, writer.own.data, writer.own.size, NULL);
    wire_writer_done(&writer);
    TRY(status);
    return draft_commit(capture->draft);
}

static void finish(struct job *job)
{
    struct capture *capture = CONTAINER_OF(job, struct capture, job);
    struct profiler *profiler = capture->profiler;
    const Tensorflow__ProfileOptions *options = capture->request->opts;
    Tensorflow__ProfileResponse response = TENSORFLOW__PROFILE_RESPONSE__INIT;
    struct timeline timeline;

    timer_stop_and_wait(profiler->task->timers, &profiler->timer);
    pthread_mutex_lock(&profiler->lock);
    timeline_stop(&timeline);
    profiler->capture = NULL;
    pthread_mutex_unlock(&profiler->lock);

    if (options && options->version && !options->host_tracer_level)
        timeline.event_count = 0;
    response.empty_trace = !timeline.event_count;

    struct status *status = capture->is_cancelled
                                ? status_new(STATUS_CANCELLED, "the profile was cancelled")
                                : write_trace(capture, &timeline);
    if (status)
        rpc_finish(capture->call, status, NULL);
    else
        rpc_reply(capture->call, &response);
}

/* With the lock held. Accepts NULL. */
static void end_capture(struct capture *capture, bool is_cancelled)
{
    if (!capture || capture->is_ending)
        return;
    capture->is_ending = true;
    capture->is_cancelled = is_cancelled;
    pool_submit(capture->profiler->task->slow_pool, &capture->job);
}

static void time_is_up(struct timer *timer)
{
    struct profiler *profiler = CONTAINER_OF(timer, struct profiler, timer);

    pthread_mutex_lock(&profiler->lock);
    end_capture(profiler->capture, false);
    pthread_mutex_unlock(&profiler->lock);
}

static void cancel(void *context)
{
    struct capture *capture = context;

    pthread_mutex_lock(&capture->profiler->lock);
    end_capture(capture, true);
    pthread_mutex_unlock(&capture->profiler->lock);
}

static struct status *open_file(struct capture *capture)
{
    const Tensorflow__ProfileRequest *request = capture->request;
    struct arena *arena = rpc_arena(capture->call);
    char *path = arena_printf(arena, "%s/%s/%s.xplane.pb", request->repository_root,
                              request->session_id, request->host_name);

    if (!path)
        return arena_failure(arena);
    if (!request->repository_root[0])
        return invalid_argument("the request has no repository_root");
    for (char *colon = strrchr(path, '/'); (colon = strchr(colon, ':'));)
        *colon = '_';
    TRY(draft_new(capture->profiler->task->storage, span_of(path), 0, &capture->draft));
    return arena_adopt(arena, capture->draft);
}

/* With the lock held. */
static struct status *begin(struct capture *capture, int64_t duration)
{
    struct profiler *profiler = capture->profiler;

    if (profiler->is_stopped)
        return status_new(STATUS_UNAVAILABLE, "the server is stopping");
    TRY(timeline_start(rpc_arena(capture->call), capture->began,
                       MIN(EVENTS_MAX, budget_room() / 4 / BYTES_PER_EVENT)));
    profiler->capture = capture;
    timer_set(profiler->task->timers, &profiler->timer, capture->began + duration);
    return NULL;
}

static struct status *profile(void *self, struct rpc_call *call)
{
    struct profiler *profiler = self;
    const Tensorflow__ProfileRequest *request = rpc_message(call);
    const Tensorflow__ProfileOptions *options = request->opts;
    uint64_t duration_ms =
        options && options->duration_ms ? options->duration_ms : request->duration_ms;
    uint64_t now = (uint64_t)clock_wall();
    uint64_t delay = options ? MAX(options->start_timestamp_ns, now) - now : 0;
    struct capture *capture;

    if (duration_ms > LONGEST / MILLISECOND || delay > LONGEST)
        return invalid_argument("a profile must begin within an hour, and take an hour at most");
    ARENA_TRY(rpc_arena(call), capture, 1);
    *capture = (struct capture){profiler, call, request, .began = clock_now() + (int64_t)delay,
                                .job.run = finish};
    TRY(open_file(capture));

    pthread_mutex_lock(&profiler->lock);
    struct status *status = begin(capture, (int64_t)duration_ms * MILLISECOND);
    if (!status)
        rpc_on_cancel(call, cancel, capture);
    pthread_mutex_unlock(&profiler->lock);
    return status;
}

static struct status *terminate(void *self, struct rpc_call *call)
{
    struct profiler *profiler = self;
    const Tensorflow__TerminateRequest *request = rpc_message(call);

    pthread_mutex_lock(&profiler->lock);
    if (profiler->capture &&
        string_equal(profiler->capture->request->session_id, request->session_id))
        end_capture(profiler->capture, false);
    pthread_mutex_unlock(&profiler->lock);
    return rpc_reply(call, NULL);
}

static struct status *init(void *self, struct task *task, UNUSED const struct task_options *options)
{
    struct profiler *profiler = self;

    profiler->task = task;
    timer_init(&profiler->timer, time_is_up);
    pthread_mutex_init(&profiler->lock, NULL);
    return NULL;
}

/* What has been recorded is written. */
static void stop(void *self)
{
    struct profiler *profiler = self;

    pthread_mutex_lock(&profiler->lock);
    profiler->is_stopped = true;
    end_capture(profiler->capture, false);
    pthread_mutex_unlock(&profiler->lock);
}

static void done(void *self)
{
    pthread_mutex_destroy(&((struct profiler *)self)->lock);
}

static const struct rpc_method methods[] = {
    {"Profile", profile, &tensorflow__profile_request__descriptor, RPC_SLOW},
    {"Terminate", terminate, &tensorflow__terminate_request__descriptor},
};

static const struct rpc_service service = {"tensorflow.ProfilerService", methods,
                                           ARRAY_SIZE(methods)};

const struct feature profiler_feature = {.services = {&service},
                                         .size = sizeof(struct profiler),
                                         .init = init,
                                         .stop = stop,
                                         .done = done};
