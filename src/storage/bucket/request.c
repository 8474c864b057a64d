#include "storage/bucket/request.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "storage/bucket/issuers.h"
#include "storage/bucket/signature.h"
#include "storage/storage.h"

#define BACKOFF_FIRST (100 * MILLISECOND)
#define BACKOFF_MAX (10 * SECOND)

/* So many silent attempts fit in storage.retry_for. */
#define SILENCES 4
#define SILENCE_MIN (5 * SECOND)

static atomic_uint_fast64_t attempts, retries, bytes_sent, bytes_received;

struct request_stats request_stats(void)
{
    return (struct request_stats){attempts, retries, bytes_sent, bytes_received};
}

void request_done(struct request *request)
{
    exchange_done(&request->exchange);
    xml_done(&request->xml);
    buffer_done(&request->query);
    buffer_done(&request->headers);
    object_unref(request->credentials);
    *request = (struct request){0};
}

/* Sending */

void request_add_query(struct request *request, const char *name, const char *value)
{
    buffer_printf(&request->query, "%c%s=", request->query.size ? '&' : '?', name);
    http_escape(&request->query, span_of(value));
}

/* `path` is empty, or starts with a slash. */
static void append_names(struct buffer *to, const char *path)
{
    for (size_t size; *path++; path += size) {
        size = strcspn(path, "/");
        buffer_append(to, "/", 1);
        http_escape(to, (struct span){path, size});
    }
}

void request_append_path(struct buffer *to, const char *url)
{
    append_names(to, strchr(url, '/') + 1);
}

/* Amazon's certificates cover no further dots, and some old names are no host's. */
static bool suits_a_host(struct span bucket)
{
    for (size_t i = 0; i < bucket.size; i++)
        if (!islower((unsigned char)bucket.data[i]) && !isdigit((unsigned char)bucket.data[i]) &&
            bucket.data[i] != '-')
            return false;
    return true;
}

void request_append_address(struct buffer *to, const struct request *request)
{
    const struct credentials *credentials = request->credentials;
    const char *region = credentials->region, *name = strchr(request->url, '/') + 2;
    struct span bucket = {name, strcspn(name, "/")};

    if (credentials->endpoint) {
        buffer_printf(to, "%s", credentials->endpoint);
        request_append_path(to, request->url);
    } else if (suits_a_host(bucket)) {
        buffer_printf(to, "https://%.*s.s3.%s.%s", SPAN_ARGS(bucket), region, aws_domain(region));
        append_names(to, name[bucket.size] ? name + bucket.size : "/");
    } else {
        buffer_printf(to, "https://s3.%s.%s", region, aws_domain(region));
        request_append_path(to, request->url);
    }
    buffer_append(to, request->query.data, request->query.size);
}

static struct status *attempt(struct requests *requests, struct request *request)
{
    struct exchange *exchange = &request->exchange;
    const struct credentials *credentials;

    exchange_done(exchange);
    xml_done(&request->xml);
    TRY(buffer_status(&request->query));
    TRY(buffer_status(&request->headers));
    TRY(store_credentials(requests->store, request->was_refused ? request->credentials : NULL,
                          &credentials));
    object_unref(request->credentials);
    request->credentials = credentials;
    request->was_refused = false;

    *exchange = (struct exchange){.method = request->method,
                                  .body = request->body,
                                  .room = request->room,
                                  .room_size = request->room_size,
                                  .patience = MAX(requests->retry_for / SILENCES, SILENCE_MIN)};
    request_append_address(&exchange->url, request);
    buffer_append(&exchange->headers, request->headers.data, request->headers.size);
    if (*request->method == 'P')
        http_add_header(&exchange->headers, "content-type:application/octet-stream");
    TRY(signature_add(exchange, credentials, clock_wall()));
    attempts++;
    return http_start(requests->http, exchange);
}

/* Judging the reply */

bool request_got(const struct request *request, const char *code)
{
    const char *own = xml_find(&request->xml, "/Error/Code");

    return own && string_equal(own, code);
}

static bool doubts_credentials(const struct request *request)
{
    return request->exchange.code == 401 || request->exchange.code == 403 ||
           request_got(request, "ExpiredToken") || request_got(request, "InvalidToken") ||
           request_got(request, "TokenRefreshRequired");
}

static enum status_code code_of(const struct request *request)
{
    long code = request->exchange.code;

    if (code == 507 || request_got(request, "EntityTooLarge") ||
        request_got(request, "XMinioAdminBucketQuotaExceeded"))
        return STATUS_RESOURCE_EXHAUSTED;
    if (doubts_credentials(request) || request_got(request, "AccessDenied"))
        return STATUS_PERMISSION_DENIED;
    if (code == 404 || request_got(request, "NoSuchUpload"))
        return STATUS_NOT_FOUND;
    if (http_may_pass(code) || code == 200 || request_got(request, "RequestTimeout") ||
        request_got(request, "IncompleteBody") || request_got(request, "OperationAborted"))
        return STATUS_UNAVAILABLE;
    return code == 501 ? STATUS_UNIMPLEMENTED : STATUS_FAILED_PRECONDITION;
}

/* The rest of the document repeats the request, with its token. */
static NEVER_NULL struct status *refusal(const struct request *request)
{
    const struct credentials *credentials = request->credentials;
    const char *code = xml_find(&request->xml, "/Error/Code");
    const char *message = xml_find(&request->xml, "/Error/Message");
    struct span region = exchange_header(&request->exchange, "x-amz-bucket-region");
    struct status *status = status_new(code_of(request), "HTTP %ld", request->exchange.code);

    if (code)
        status = status_suffix(status, " %.64s", credentials_censor(credentials, code));
    if (message)
        status = status_suffix(status, ": %.512s", credentials_censor(credentials, message));
    if (!region.size && xml_find(&request->xml, "/Error/Region"))
        region = span_of(xml_find(&request->xml, "/Error/Region"));
    if (status->code == STATUS_FAILED_PRECONDITION && region.size &&
        !span_equal(region, span_of(credentials->region)))
        return status_suffix(status, " (set AWS_REGION or storage.s3_region to %.*s)",
                             (int)MIN(region.size, 32), region.data);
    if (status->code != STATUS_PERMISSION_DENIED)
        return status;
    if (credentials->key_id || credentials->bearer_token)
        return status_suffix(status, " (the credentials are from %s)", credentials->origin);
    return status_suffix(status, " (no credentials were found, and storage.ask_metadata_server is "
                                 "off or does not apply)");
}

static struct status *judge(struct request *request)
{
    const struct exchange *exchange = &request->exchange;
    bool is_success = exchange->code / 100 == 2;

    TRY(object_ref(exchange->failure));
    if (!is_success)
        object_unref(xml_parse(buffer_span(&exchange->reply), &request->xml));
    else if (request->wants_xml)
        TRY(xml_parse(buffer_span(&exchange->reply), &request->xml));
    if (!is_success || xml_find(&request->xml, "/Error/Code"))
        return refusal(request);
    bytes_sent += request->body.size;
    bytes_received += exchange->received + exchange->reply.size;
    return NULL;
}

/* Consumes `failure`, and returns NULL if the request is to be tried again. */
static struct status *postpone(const struct requests *requests, struct request *request,
                               struct status *failure)
{
    int64_t now = clock_now(), pause = 0;

    if (!request->failures++)
        request->failing_since = now;
    if (doubts_credentials(request) && !request->has_renewed) {
        request->was_refused = request->has_renewed = true;
    } else if (failure->code != STATUS_UNAVAILABLE) {
        return failure;
    } else if (now - request->failing_since >= requests->retry_for) {
        struct status *last = status_new(STATUS_ABORTED, "gave up after %u attempts: %s",
                                         request->failures, failure->message);
        object_unref(failure);
        return last;
    } else {
        /* At random, so that the tasks of a cluster do not come back together. */
        pause = MIN(BACKOFF_FIRST << MIN(request->failures - 1, 16), BACKOFF_MAX);
        pause = pause / 2 + (int64_t)(random_id() % (uint64_t)(pause / 2));
        log_warning("%s %s will be tried again: %s", request->method, request->url,
                    failure->message);
    }
    request->due = MIN(now + pause, request->failing_since + requests->retry_for);
    retries++;
    object_unref(failure);
    return NULL;
}

/* Several together */

void requests_init(struct requests *requests, struct store *store)
{
    *requests = (struct requests){store, store->options.retry_for};
    list_init(&requests->list);
}

void requests_add(struct requests *requests, struct request *request)
{
    list_append(&requests->list, &request->link);
    requests->count++;
}

static struct request *take_out(struct requests *requests, struct request *request)
{
    list_remove(&request->link);
    if (!--requests->count) {
        store_return_http(requests->store, requests->http);
        requests->http = NULL;
    }
    return request;
}

/* Starts those whose time has come, and brings `wait` down to the time until the next. */
static struct status *start_due(struct requests *requests, int64_t *wait)
{
    LIST_EACH (request, &requests->list, struct request, link) {
        struct status *failure;

        if (request->due <= clock_now()) {
            request->due = NEVER;
            if ((failure = attempt(requests, request)))
                TRY(postpone(requests, request, failure));
        }

        int64_t left = request->due - clock_now();
        *wait = MIN(*wait, MAX(left, 0));
    }
    return NULL;
}

struct status *requests_next(struct requests *requests, struct request **request)
{
    if (!requests->http)
        TRY(store_take_http(requests->store, &requests->http));
    for (;;) {
        int64_t wait = NEVER;

        TRY(storage_cancelled());
        TRY(start_due(requests, &wait));

        struct exchange *exchange = http_wait(requests->http, wait);
        if (!exchange)
            continue;

        struct request *ended = CONTAINER_OF(exchange, struct request, exchange);
        struct status *failure = judge(ended);
        if (!failure) {
            *request = take_out(requests, ended);
            return NULL;
        }
        TRY(postpone(requests, ended, failure));
    }
}

struct request *requests_drop(struct requests *requests)
{
    struct request *request = LIST_FIRST(&requests->list, struct request, link);

    if (!request)
        return NULL;
    if (request->exchange.transfer)
        exchange_done(&request->exchange);
    return take_out(requests, request);
}

struct status *request_perform(struct store *store, struct request *request)
{
    struct requests requests;

    requests_init(&requests, store);
    requests_add(&requests, request);

    struct status *status = requests_next(&requests, &request);
    requests_drop(&requests);
    return status;
}
