#include "storage/bucket/http.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"
#include "storage/storage.h"

#define LIBRARY "libcurl.so.4"

#define REPLY_MAX (16 * MIB) /* a page of a listing has a thousand names of 1 KiB at most */
#define HEADERS_MAX (256 * KIB)
#define TRANSFER_BUFFER_SIZE (256 * KIB)
#define WAIT_MAX (100 * MILLISECOND)
#define EXCHANGE_MAX (60 * MINUTE) /* for a server that sends a byte now and then */

/* The library */

/* clang-format off */
#define CURL_FUNCTIONS(X) \
    X(global_init) X(free) X(slist_append) X(slist_free_all) \
    X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
    X(easy_escape) X(easy_unescape) \
    X(multi_init) X(multi_add_handle) X(multi_remove_handle) X(multi_perform) X(multi_poll) \
    X(multi_info_read) X(multi_cleanup)
/* clang-format on */

#define DECLARE(name) __typeof__(curl_##name) *(name);
#define LOOK_UP(name) &&(curl.name = dlsym(library, "curl_" #name))

static struct {
    CURL_FUNCTIONS(DECLARE)
} curl;

static struct status *load_failure;

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);

    if (!(library CURL_FUNCTIONS(LOOK_UP)))
        load_failure =
            failed_precondition("buckets need libcurl (Debian: libcurl4): %s", dlerror());
    else if (curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        load_failure = failed_precondition("libcurl cannot start");
}

struct status *http_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    return object_ref(load_failure);
}

/* Text */

/* Consumes what libcurl made, which is NULL if memory ran out. */
static void append_made(struct buffer *to, char *made)
{
    if (made)
        buffer_append(to, made, strlen(made));
    else if (!to->failure)
        to->failure = status_no_memory();
    curl.free(made);
}

/* To libcurl a size of 0 means "up to the NUL". */
void http_escape(struct buffer *to, struct span text)
{
    append_made(to, curl.easy_escape(NULL, text.size ? text.data : "", (int)text.size));
}

void http_unescape(struct buffer *to, struct span text)
{
    append_made(to, curl.easy_unescape(NULL, text.size ? text.data : "", (int)text.size, NULL));
}

void http_add_header(struct buffer *headers, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(headers, format, arguments);
    va_end(arguments);
    buffer_append(headers, "", 1);
}

struct span exchange_header(const struct exchange *exchange, const char *name)
{
    for (struct span rest = buffer_span(&exchange->reply_headers); rest.size;) {
        struct span line = span_take_until(&rest, '\n');
        struct span own = span_take_until(&line, ':');

        if (own.size == strlen(name) && strncasecmp(own.data, name, own.size) == 0)
            return span_trim(span_take_until(&line, '\r'));
    }
    return span_of("");
}

bool http_may_pass(long code)
{
    return code == 408 || code == 429 || (code >= 500 && code != 501);
}

/* One transfer */

struct transfer {
    struct http_client *http;
    CURL *easy;
    struct curl_slist *headers;
    curl_off_t moved;
    int64_t moved_at;
    char error[CURL_ERROR_SIZE];
};

static size_t refuse_excess(struct exchange *exchange)
{
    exchange->failure = status_new(STATUS_UNKNOWN, "the server's reply is too long");
    return 0;
}

static size_t keep(struct exchange *exchange, struct buffer *to, struct span bytes, size_t most)
{
    if (bytes.size > most - to->size)
        return refuse_excess(exchange);
    buffer_append(to, bytes.data, bytes.size);
    exchange->failure = buffer_status(to);
    return exchange->failure ? 0 : bytes.size;
}

static size_t take_header(const char *data, UNUSED size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;

    curl.easy_getinfo(exchange->transfer->easy, CURLINFO_RESPONSE_CODE, &exchange->code);
    return keep(exchange, &exchange->reply_headers, (struct span){data, size}, HEADERS_MAX);
}

static size_t take_body(const char *data, UNUSED size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;

    if (!exchange->room || exchange->code / 100 != 2)
        return keep(exchange, &exchange->reply, (struct span){data, size}, REPLY_MAX);
    if (size > exchange->room_size - exchange->received)
        return refuse_excess(exchange);
    memcpy(exchange->room + exchange->received, data, size);
    exchange->received += size;
    return size;
}

/* libcurl's own limit is a rate, which the blanks that a busy store sends would fall below. */
static int watch_silence(void *context, UNUSED curl_off_t to_receive, curl_off_t received,
                         UNUSED curl_off_t to_send, curl_off_t sent)
{
    struct exchange *exchange = context;
    struct transfer *transfer = exchange->transfer;
    int64_t now = clock_now();

    if (received + sent != transfer->moved) {
        transfer->moved = received + sent;
        transfer->moved_at = now;
    }
    if (now - transfer->moved_at > exchange->patience && !exchange->failure)
        exchange->failure = status_new(STATUS_UNAVAILABLE, "the server was silent for %.3g s",
                                       clock_seconds(exchange->patience));
    return exchange->failure != NULL;
}

/* Or the next process of a restart would inherit it. */
static int close_on_exec(UNUSED void *context, curl_socket_t fd, UNUSED curlsocktype purpose)
{
    return fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ? CURL_SOCKOPT_ERROR : CURL_SOCKOPT_OK;
}

static const char *trusted_certificates(void)
{
    const char *path = getenv("AWS_CA_BUNDLE");

    return path && *path ? path : getenv("SSL_CERT_FILE");
}

/* Only copying a string can fail. */
static bool set_options(struct exchange *exchange)
{
    const char *certificates = trusted_certificates();
    struct transfer *transfer = exchange->transfer;
    CURL *easy = transfer->easy;

    curl.easy_setopt(easy, CURLOPT_PRIVATE, exchange);
    curl.easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->error);
    curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, close_on_exec);
    curl.easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl.easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1); /* many sockets */
    curl.easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(EXCHANGE_MAX / MILLISECOND));
    curl.easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER_SIZE);
    curl.easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER_SIZE);
    curl.easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl.easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
    curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl.easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    curl.easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, watch_silence);
    curl.easy_setopt(easy, CURLOPT_XFERINFODATA, exchange);
    curl.easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    if (string_equal(exchange->method, "PUT") || string_equal(exchange->method, "POST")) {
        curl.easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)exchange->body.size);
        curl.easy_setopt(easy, CURLOPT_POSTFIELDS, exchange->body.size ? exchange->body.data : "");
    }
    return !curl.easy_setopt(easy, CURLOPT_URL, exchange->url.data) &&
           !curl.easy_setopt(easy, CURLOPT_CUSTOMREQUEST, exchange->method) &&
           !curl.easy_setopt(easy, CURLOPT_USERAGENT, "tensorworkerd/" VERSION) &&
           !(exchange->avoids_proxy && curl.easy_setopt(easy, CURLOPT_NOPROXY, "*")) &&
           !(certificates && *certificates && curl.easy_setopt(easy, CURLOPT_CAINFO, certificates));
}

struct status *http_start(struct http_client *http, struct exchange *exchange)
{
    TRY(buffer_status(&exchange->url));
    TRY(buffer_status(&exchange->headers));

    struct transfer *transfer = exchange->transfer = mem_zalloc(1, sizeof *transfer);
    if (!transfer || !(transfer->easy = curl.easy_init()))
        return status_no_memory();
    for (struct span rest = buffer_span(&exchange->headers); rest.size;) {
        struct curl_slist *longer =
            curl.slist_append(transfer->headers, span_take_until(&rest, '\0').data);

        if (!longer)
            return status_no_memory();
        transfer->headers = longer;
    }
    if (!set_options(exchange) || curl.multi_add_handle(http, transfer->easy))
        return status_no_memory();
    transfer->http = http;
    transfer->moved_at = clock_now();
    return NULL;
}

static void end_transfer(struct exchange *exchange)
{
    struct transfer *transfer = exchange->transfer;

    if (!transfer)
        return;
    if (transfer->http)
        curl.multi_remove_handle(transfer->http, transfer->easy);
    curl.easy_cleanup(transfer->easy);
    curl.slist_free_all(transfer->headers);
    mem_free(transfer);
    exchange->transfer = NULL;
}

void exchange_done(struct exchange *exchange)
{
    end_transfer(exchange);
    buffer_done(&exchange->url);
    buffer_done(&exchange->headers);
    buffer_done(&exchange->reply_headers);
    buffer_done(&exchange->reply);
    object_unref(exchange->failure);
    *exchange = (struct exchange){0};
}

/* Many transfers. A `struct http_client` is libcurl's multi handle. */

struct status *http_client_new(struct http_client **http)
{
    return (*http = curl.multi_init()) ? NULL : status_no_memory();
}

void http_client_free(struct http_client *http)
{
    if (http)
        curl.multi_cleanup(http);
}

static enum status_code code_of(CURLcode result)
{
    switch (result) {
    case CURLE_OUT_OF_MEMORY:
        return STATUS_RESOURCE_EXHAUSTED;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
        return STATUS_FAILED_PRECONDITION;
    default:
        return STATUS_UNAVAILABLE;
    }
}

static struct exchange *take_ended(struct http_client *http)
{
    const CURLMsg *message = curl.multi_info_read(http, &(int){0});
    struct exchange *exchange = NULL;

    if (!message)
        return NULL;
    curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &exchange);

    const char *error = exchange->transfer->error;
    CURLcode result = message->data.result;
    if (result != CURLE_OK && !exchange->failure)
        exchange->failure =
            status_new(code_of(result), "%s", *error ? error : curl.easy_strerror(result));
    end_transfer(exchange);
    return exchange;
}

struct exchange *http_wait(struct http_client *http, int64_t most)
{
    struct exchange *ended = take_ended(http);

    if (ended)
        return ended;
    curl.multi_poll(http, NULL, 0, (int)DIVIDE_UP(MIN(most, WAIT_MAX), MILLISECOND), NULL);
    curl.multi_perform(http, &(int){0});
    return take_ended(http);
}

struct status *http_fetch(struct exchange *exchange)
{
    struct http_client *http;

    TRY(http_client_new(&http));

    struct status *status = http_start(http, exchange);
    while (!status && !http_wait(http, NEVER))
        status = storage_cancelled();
    end_transfer(exchange);
    http_client_free(http);
    return status ? status : object_ref(exchange->failure);
}
