#include "storage/bucket/download.h"

#include <stdio.h>

#include "base/memory.h"

/* A request takes as long as megabytes do, so a small read fetches what follows it too. */
#define WINDOW_SIZE (256 * KIB)

/* A large one is cut into ranges that arrive side by side, straight where they belong. */
#define RANGE_SIZE_MIN MIB
#define RANGE_SIZE_MAX (16 * MIB)
#define STRIDE_MAX (32 * MIB)

struct download {
    struct store *store;
    struct buffer tag;
    pthread_mutex_t lock; /* for the window */
    void *window;
    size_t window_offset, window_size;
};

static void ask_for_range(struct request *request, const char *url, size_t offset, void *to,
                          size_t size)
{
    *request = (struct request){"GET", url, .room = to, .room_size = size};
    http_add_header(&request->headers, "range:bytes=%zu-%zu", offset, offset + size - 1);
}

/* Checks that the reply starts at `offset` and is as long as it can be. Gives the object's size. */
static struct status *check_range(const struct request *request, size_t offset, size_t *size)
{
    const struct exchange *exchange = &request->exchange;
    struct span range = exchange_header(exchange, "content-range");
    uint64_t first = 0, total = exchange->received;
    bool is_read = exchange->code == 200;

    if (exchange->code == 206 && span_take_prefix(&range, "bytes ") &&
        span_to_unsigned(span_take_until(&range, '-'), 10, &first)) {
        span_take_until(&range, '/');
        is_read = span_to_unsigned(range, 10, &total);
    }
    if (!is_read || first != offset || total < first || total > INT64_MAX ||
        exchange->received != MIN(request->room_size, total - first))
        return status_new(STATUS_UNKNOWN, "the store sent other bytes than it was asked for");
    *size = total;
    return NULL;
}

/* The first bytes come with the size, and with an error's cause, which a HEAD would not give. */
static struct status *fetch_start(struct file *file, struct request *request)
{
    struct download *download = file->download;

    TRY(bulk_alloc(WINDOW_SIZE, &download->window));
    ask_for_range(request, file->place.path, 0, download->window, WINDOW_SIZE);

    struct status *status = request_perform(download->store, request);
    if (request->exchange.code == 416) { /* it has no first byte */
        object_unref(status);
        return NULL;
    }
    TRY(status);
    TRY(check_range(request, 0, &file->size));
    download->window_size = request->exchange.received;

    struct span tag = exchange_header(&request->exchange, "etag");
    buffer_append(&download->tag, tag.data, tag.size);
    return buffer_status(&download->tag);
}

struct status *download_open(struct file *file)
{
    struct request request = {0};

    file->size = 0;
    if (!(file->download = mem_zalloc(1, sizeof *file->download)))
        return status_no_memory();
    file->download->store = object_ref(file->place.store);
    pthread_mutex_init(&file->download->lock, NULL);

    struct status *status = fetch_start(file, &request);
    request_done(&request);
    return place_explain(&file->place, "open", status);
}

void download_close(struct file *file)
{
    struct download *download = file->download;

    if (!download)
        return;
    object_unref(download->store);
    buffer_done(&download->tag);
    bulk_free(download->window, WINDOW_SIZE);
    pthread_mutex_destroy(&download->lock);
    mem_free(download);
    file->download = NULL;
}

const char *download_tag(const struct file *file)
{
    return buffer_string(&file->download->tag);
}

bool download_has_header(struct store *store, const char *url, const char *name, const char *value)
{
    struct request request;

    ask_for_range(&request, url, 0, &(char){0}, 1);

    struct status *status = request_perform(store, &request);
    bool has_it = !status && span_equal(exchange_header(&request.exchange, name), span_of(value));
    request_done(&request);
    object_unref(status);
    return has_it;
}

/* Ranges */

struct fetch {
    const struct file *file;
    size_t offset, size;
    char *to;
    struct requests requests;
    struct request lanes[REQUEST_LANES];
};

static struct status *await_range(struct fetch *fetch, struct request **request)
{
    size_t size = 0;

    TRY(requests_next(&fetch->requests, request));
    TRY(check_range(*request, fetch->offset + (size_t)((*request)->room - fetch->to), &size));
    request_done(*request);
    return size == fetch->file->size ? NULL : failed_precondition("its size has changed");
}

static struct status *run_fetch(struct fetch *fetch)
{
    size_t range = MIN(MAX(DIVIDE_UP(fetch->size, REQUEST_LANES), RANGE_SIZE_MIN), RANGE_SIZE_MAX);
    const char *tag = download_tag(fetch->file);
    struct request *request;

    for (size_t done = 0; done < fetch->size; done += range) {
        if (fetch->requests.count < REQUEST_LANES)
            request = &fetch->lanes[fetch->requests.count];
        else
            TRY(await_range(fetch, &request));
        ask_for_range(request, fetch->file->place.path, fetch->offset + done, fetch->to + done,
                      MIN(range, fetch->size - done));
        if (*tag)
            http_add_header(&request->headers, "if-match:%s", tag);
        requests_add(&fetch->requests, request);
    }
    while (fetch->requests.count)
        TRY(await_range(fetch, &request));
    return NULL;
}

static struct status *fetch_ranges(const struct file *file, size_t offset, void *to, size_t size)
{
    struct fetch fetch = {file, offset, size, to};

    requests_init(&fetch.requests, file->download->store);

    struct status *status = run_fetch(&fetch);
    for (const struct request *request; (request = requests_drop(&fetch.requests));)
        if (request->exchange.code == 412)
            status = status_prefix(status, "it was replaced after it was opened: ");
    for (size_t i = 0; i < REQUEST_LANES; i++)
        request_done(&fetch.lanes[i]);
    return place_explain(&file->place, "read", status);
}

static struct status *read_through_window(const struct file *file, size_t offset, void *to,
                                          size_t size)
{
    struct download *download = file->download;

    if (offset < download->window_offset ||
        offset + size > download->window_offset + download->window_size) {
        download->window_size = 0;
        TRY(fetch_ranges(file, offset, download->window, MIN(WINDOW_SIZE, file->size - offset)));
        download->window_offset = offset;
        download->window_size = MIN(WINDOW_SIZE, file->size - offset);
    }
    memcpy(to, (char *)download->window + (offset - download->window_offset), size);
    return NULL;
}

struct status *download_read(const struct file *file, size_t offset, void *to, size_t size)
{
    if (offset > file->size || size > file->size - offset)
        return file_cut_short(file, file->size);
    if (size > WINDOW_SIZE)
        return fetch_ranges(file, offset, to, size);

    pthread_mutex_lock(&file->download->lock);
    struct status *status = read_through_window(file, offset, to, size);
    pthread_mutex_unlock(&file->download->lock);
    return status;
}

size_t download_stride(void)
{
    size_t affordable = budget_spare() / 4;

    return MIN(MAX(affordable, WINDOW_SIZE), STRIDE_MAX);
}
