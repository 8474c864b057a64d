#include "storage/bucket/multipart.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "storage/bucket/download.h"

#define STREAM_PART_SIZE (8 * MIB)
#define PARTS_PER_DOUBLING 1000
#define COPY_PART_SIZE (32 * MIB)

#define MARK_HEADER "x-%s-meta-tensorworker-upload"
#define ABORT_RETRY_FOR (8 * SECOND)

struct part {
    struct list link;
    struct request request;
    void *block;
    size_t block_size;
    struct buffer tag; /* once it has arrived */
};

/* That reaches 7.8 TiB, and a larger part is at most a five-hundredth of what has been sent. */
size_t multipart_stream_part_size(size_t parts_so_far)
{
    return STREAM_PART_SIZE << MIN(parts_so_far, PART_COUNT_MAX - 1) / PARTS_PER_DOUBLING;
}

size_t multipart_copy_part_size(size_t object_size)
{
    return MAX(COPY_PART_SIZE, DIVIDE_UP(object_size, PART_COUNT_MAX));
}

void multipart_init(struct multipart *multipart, struct store *store, const char *url)
{
    *multipart = (struct multipart){url};
    requests_init(&multipart->requests, store);
    list_init(&multipart->parts);
    snprintf(multipart->mark, sizeof multipart->mark, "%016" PRIx64, random_id());
}

static struct status *keep_text(struct buffer *to, struct span text, const char *what)
{
    if (!text.size)
        return status_new(STATUS_UNKNOWN, "the store's reply has no %s", what);
    buffer_append(to, text.data, text.size);
    return buffer_status(to);
}

static struct span text_of(const struct request *request, const char *tail)
{
    const char *text = xml_find(&request->xml, tail);

    return span_of(text ? text : "");
}

static struct status *begin(struct multipart *multipart)
{
    struct request request = {"POST", multipart->url, .wants_xml = true};
    struct store *store = multipart->requests.store;

    request_add_query(&request, "uploads", "");
    http_add_header(&request.headers, MARK_HEADER ":%s", store->vendor, multipart->mark);

    struct status *status = request_perform(store, &request);
    if (!status)
        status = keep_text(&multipart->id, text_of(&request, "/UploadId"), "UploadId");
    request_done(&request);
    return status;
}

/* Parts */

static struct status *add_part(struct multipart *multipart, struct part **added)
{
    char number[24];

    if (!multipart->id.size)
        TRY(begin(multipart));
    if (multipart->count == PART_COUNT_MAX)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "it is larger than an object can be");

    struct part *part = mem_alloc(sizeof *part);
    if (!part)
        return status_no_memory();
    *part = (struct part){.request = {"PUT", multipart->url}};
    snprintf(number, sizeof number, "%zu", ++multipart->count);
    request_add_query(&part->request, "partNumber", number);
    request_add_query(&part->request, "uploadId", multipart->id.data);
    list_append(&multipart->parts, &part->link);
    requests_add(&multipart->requests, &part->request);
    *added = part;
    return NULL;
}

static void lighten(struct part *part)
{
    request_done(&part->request);
    bulk_free(part->block, part->block_size);
    part->block = NULL;
}

struct status *multipart_add(struct multipart *multipart, void *block, size_t block_size,
                             size_t size)
{
    struct part *part;
    struct status *status = add_part(multipart, &part);

    if (status) {
        bulk_free(block, block_size);
        return status;
    }
    part->block = block;
    part->block_size = block_size;
    part->request.body = (struct span){block, size};
    return NULL;
}

struct status *multipart_send(struct multipart *multipart, size_t left)
{
    while (multipart->requests.count > left) {
        struct request *request;

        TRY(requests_next(&multipart->requests, &request));

        struct part *part = CONTAINER_OF(request, struct part, request);
        TRY(keep_text(&part->tag,
                      request->wants_xml ? text_of(request, "/ETag")
                                         : exchange_header(&request->exchange, "etag"),
                      "ETag"));
        lighten(part);
    }
    return NULL;
}

void request_add_source(struct request *request, const struct store *store, const char *source,
                        const char *tag)
{
    buffer_printf(&request->headers, "x-%s-copy-source:", store->vendor);
    request_append_path(&request->headers, source);
    buffer_append(&request->headers, "", 1);
    if (*tag)
        http_add_header(&request->headers, "x-%s-copy-source-if-match:%s", store->vendor, tag);
    request->wants_xml = true;
}

/* S3 copies no range of a small object, and no part from an empty one. */
struct status *multipart_add_copy(struct multipart *multipart, const struct file *source)
{
    size_t size = source->size, step = multipart_copy_part_size(size);
    struct part *part;

    if (!size)
        TRY(add_part(multipart, &part));
    for (size_t done = 0; done < size; done += step) {
        TRY(multipart_send(multipart, REQUEST_LANES - 1));
        TRY(add_part(multipart, &part));
        request_add_source(&part->request, multipart->requests.store, source->place.path,
                           download_tag(source));
        if (size > step)
            http_add_header(&part->request.headers, "x-amz-copy-source-range:bytes=%zu-%zu", done,
                            MIN(done + step, size) - 1);
    }
    return multipart_send(multipart, 0);
}

/* Ending */

static void list_parts(const struct multipart *multipart, struct buffer *document)
{
    size_t number = 0;

    buffer_printf(document, "<CompleteMultipartUpload>");
    LIST_EACH (part, &multipart->parts, struct part, link) {
        buffer_printf(document, "<Part><PartNumber>%zu</PartNumber><ETag>", ++number);
        xml_append_text(document, buffer_span(&part->tag));
        buffer_printf(document, "</ETag></Part>");
    }
    buffer_printf(document, "</CompleteMultipartUpload>");
}

/* An attempt whose reply was lost may have succeeded, and the upload is then no longer known. On a
 * connection that was used before, libcurl repeats such an attempt without a word. */
static bool was_completed_before(const struct multipart *multipart, const struct request *request)
{
    struct store *store = multipart->requests.store;
    char header[sizeof MARK_HEADER + 8];

    snprintf(header, sizeof header, MARK_HEADER, store->vendor);
    return request_got(request, "NoSuchUpload") &&
           download_has_header(store, multipart->url, header, multipart->mark);
}

struct status *multipart_complete(struct multipart *multipart)
{
    struct request request = {"POST", multipart->url, .wants_xml = true};
    struct buffer document = {0};

    list_parts(multipart, &document);
    request.body = buffer_span(&document);
    request_add_query(&request, "uploadId", multipart->id.data);

    struct status *status = document.failure ? buffer_status(&document)
                                             : request_perform(multipart->requests.store, &request);
    if (status && was_completed_before(multipart, &request)) {
        object_unref(status);
        status = NULL;
    }
    if (!status)
        buffer_done(&multipart->id);
    request_done(&request);
    buffer_done(&document);
    return status;
}

/* This often follows a cancellation, a lack of memory or a store that is down. */
static void abort_upload(struct multipart *multipart)
{
    const struct cancellation *heeded = storage_heed(NULL);
    bool was_exempt = budget_set_exempt(true);
    struct request request = {"DELETE", multipart->url};
    struct requests *requests = &multipart->requests;

    request_add_query(&request, "uploadId", multipart->id.data);
    requests->retry_for = MIN(requests->retry_for, ABORT_RETRY_FOR);
    requests_add(requests, &request);

    struct status *status = requests_next(requests, &(struct request *){NULL});
    if (status && status->code != STATUS_NOT_FOUND)
        log_warning("an unfinished upload of %s stays in the bucket: %s", multipart->url,
                    status->message);
    object_unref(status);
    requests_drop(requests);
    request_done(&request);
    budget_set_exempt(was_exempt);
    storage_heed(heeded);
}

void multipart_done(struct multipart *multipart)
{
    while (requests_drop(&multipart->requests))
        continue;
    LIST_EACH (part, &multipart->parts, struct part, link) {
        lighten(part);
        buffer_done(&part->tag);
        mem_free(part);
    }
    list_init(&multipart->parts);
    if (multipart->id.size)
        abort_upload(multipart);
    buffer_done(&multipart->id);
}
