#include "base/pool.h"

#include <pthread.h>

#include "base/denormals.h"
#include "base/memory.h"

#define MAX_HELPERS 63
#define RANGES_PER_THREAD 4

/* A helper looks for other jobs between ranges, so those must not be long. */
#define RANGE_MAX_GRAINS 16

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t work_arrived, helper_left;
    struct list jobs, urgent;
    size_t queued, running, thread_count;
    size_t threads_for_jobs; /* that those which are not urgent may still take */
    atomic_size_t submitted; /* the queued jobs that are not helpers */
    enum pace pace;
    bool stopping;
    pthread_t threads[];
};

/* One call of pool_split. It lives on the caller's stack. */
struct split {
    struct pool *pool;
    range_fn *work;
    void *context;
    int64_t count, stride;
    atomic_int_fast64_t next;
    size_t helping; /* under the pool's lock */
};

struct helper {
    struct job job;
    struct split *split;
};

static _Thread_local const struct pool *own_pool;

static void help(struct job *job);

static void *serve(void *argument)
{
    struct pool *pool = argument;

    own_pool = pool;
    flush_denormals();
    pthread_setname_np(pthread_self(), pool->pace == PACE_SLOW ? "tw-slow" : "tw-compute");
    pthread_mutex_lock(&pool->lock);
    while (pool->queued || pool->running || !pool->stopping) {
        bool is_ordinary = list_is_empty(&pool->urgent);
        struct job *job = LIST_FIRST(is_ordinary ? &pool->jobs : &pool->urgent, struct job, link);

        if (!job || (is_ordinary && !pool->threads_for_jobs)) {
            pthread_cond_wait(&pool->work_arrived, &pool->lock);
            continue;
        }
        list_remove(&job->link);
        pool->queued--;
        pool->submitted -= job->run != help;
        pool->running++;
        pool->threads_for_jobs -= is_ordinary;
        pthread_mutex_unlock(&pool->lock);
        job->run(job);
        pthread_mutex_lock(&pool->lock);
        pool->running--;
        pool->threads_for_jobs += is_ordinary;
        if (is_ordinary && !list_is_empty(&pool->urgent))
            pthread_cond_signal(&pool->work_arrived); /* for a job that waited for this one */
    }
    pthread_cond_broadcast(&pool->work_arrived);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct status *pool_new(enum pace pace, size_t threads, struct pool **pool)
{
    struct pool *new = mem_zalloc(1, sizeof *new + threads * sizeof new->threads[0]);

    if (!new)
        return status_no_memory();
    pthread_mutex_init(&new->lock, NULL);
    pthread_cond_init(&new->work_arrived, NULL);
    pthread_cond_init(&new->helper_left, NULL);
    list_init(&new->jobs);
    list_init(&new->urgent);
    new->pace = pace;
    new->threads_for_jobs = threads - (pace == PACE_SLOW && threads > 1);
    for (; new->thread_count < threads; new->thread_count++) {
        int error = pthread_create(&new->threads[new->thread_count], NULL, serve, new);

        if (error) {
            pool_free(new);
            return status_from_errno(error, "cannot start %zu threads", threads);
        }
    }
    *pool = new;
    return NULL;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work_arrived);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->helper_left);
    pthread_cond_destroy(&pool->work_arrived);
    pthread_mutex_destroy(&pool->lock);
    mem_free(pool);
}

static void enqueue(struct pool *pool, struct list *queue, struct job *job)
{
    list_append(queue, &job->link);
    pool->queued++;
    pthread_cond_signal(&pool->work_arrived);
}

static void submit(struct pool *pool, struct list *queue, struct job *job)
{
    pthread_mutex_lock(&pool->lock);
    pool->submitted++;
    enqueue(pool, queue, job);
    pthread_mutex_unlock(&pool->lock);
}

void pool_submit(struct pool *pool, struct job *job)
{
    submit(pool, &pool->jobs, job);
}

void pool_submit_urgent(struct pool *pool, struct job *job)
{
    submit(pool, &pool->urgent, job);
}

enum pace thread_pace(void)
{
    return own_pool ? own_pool->pace : PACE_SERVING;
}

bool pool_is_busy(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    bool busy = pool->queued || pool->running;
    pthread_mutex_unlock(&pool->lock);
    return busy;
}

/* False if none was left. */
static bool take_range(struct split *split)
{
    int64_t begin = atomic_fetch_add(&split->next, split->stride);

    if (begin < split->count)
        split->work(split->context, begin, MIN(begin + split->stride, split->count));
    return begin < split->count;
}

static void help(struct job *job)
{
    struct split *split = CONTAINER_OF(job, struct helper, job)->split;
    struct pool *pool = split->pool;

    while (!pool->submitted && take_range(split))
        continue;
    pthread_mutex_lock(&pool->lock);
    if (--split->helping == 0)
        pthread_cond_broadcast(&pool->helper_left);
    pthread_mutex_unlock(&pool->lock);
}

void pool_split(struct pool *pool, int64_t count, int64_t grain, range_fn *work, void *context)
{
    if (count <= 0)
        return;
    grain = MAX(grain, 1);
    if (!pool || count / 2 < grain) {
        work(context, 0, count);
        return;
    }

    struct split split = {.pool = pool, .work = work, .context = context, .count = count};
    struct helper helpers[MAX_HELPERS];

    pthread_mutex_lock(&pool->lock);
    size_t taken = pool->queued + pool->running + (own_pool != pool);
    size_t idle = pool->thread_count - MIN(pool->thread_count, taken);
    size_t wanted = MIN(MIN(idle, MAX_HELPERS), (size_t)(count / grain - 1));
    int64_t ranges = wanted ? (int64_t)(wanted + 1) * RANGES_PER_THREAD : 1;
    split.stride = MAX(grain, DIVIDE_UP(count, ranges));
    if (wanted && split.stride / RANGE_MAX_GRAINS > grain)
        split.stride = RANGE_MAX_GRAINS * grain;
    split.helping = wanted;
    for (size_t i = 0; i < wanted; i++) {
        helpers[i] = (struct helper){.job.run = help, .split = &split};
        enqueue(pool, &pool->jobs, &helpers[i].job);
    }
    pthread_mutex_unlock(&pool->lock);

    while (take_range(&split))
        continue;
    if (!wanted)
        return;

    /* A helper that has not started is withdrawn: its thread may be waiting for our locks. */
    pthread_mutex_lock(&pool->lock);
    for (size_t i = 0; i < wanted; i++) {
        if (!list_is_empty(&helpers[i].job.link)) {
            list_remove(&helpers[i].job.link);
            pool->queued--;
            split.helping--;
        }
    }
    while (split.helping)
        pthread_cond_wait(&pool->helper_left, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
