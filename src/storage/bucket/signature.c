#include "storage/bucket/signature.h"

#include <assert.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/clock.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define NO_PAYLOAD_HASH "UNSIGNED-PAYLOAD"
#define HEADERS_MAX 16

struct digest {
    unsigned char bytes[crypto_hash_sha256_BYTES];
};

struct hex {
    char text[2 * sizeof(struct digest) + 1];
};

struct signing {
    struct buffer names, canonical, scope, secret, statement;
    char time[sizeof "20130524T000000Z"];
};

static struct hex hex_of(struct digest digest)
{
    struct hex hex;

    sodium_bin2hex(hex.text, sizeof hex.text, digest.bytes, sizeof digest.bytes);
    return hex;
}

static struct digest hash(struct span text)
{
    struct digest digest;

    crypto_hash_sha256(digest.bytes, (const unsigned char *)text.data, text.size);
    return digest;
}

static struct digest hmac(const void *key, size_t key_size, struct span text)
{
    crypto_auth_hmacsha256_state state;
    struct digest digest;

    crypto_auth_hmacsha256_init(&state, key, key_size);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)text.data, text.size);
    crypto_auth_hmacsha256_final(&state, digest.bytes);
    return digest;
}

/* The key passes through each piece of the scope in turn. */
static struct digest sign(struct span secret, struct span scope, struct span statement)
{
    struct digest key = hmac(secret.data, secret.size, span_take_until(&scope, '/'));

    while (scope.size)
        key = hmac(key.bytes, sizeof key.bytes, span_take_until(&scope, '/'));
    return hmac(key.bytes, sizeof key.bytes, statement);
}

/* The span of each name runs on into its value. */
static void add_canonical_headers(struct signing *signing, struct span headers)
{
    struct span names[HEADERS_MAX];
    size_t count = 0;

    while (headers.size) {
        struct span header = span_take_until(&headers, '\0');

        assert(count < HEADERS_MAX);
        if (strncmp(header.data, "x-", 2) == 0 || strncmp(header.data, "host:", 5) == 0)
            names[count++] = span_take_until(&header, ':');
    }
    qsort(names, count, sizeof *names, span_order);
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&signing->canonical, "%s\n", names[i].data);
        buffer_printf(&signing->names, "%s%.*s", i ? ";" : "", SPAN_ARGS(names[i]));
    }
}

static struct status *authorize(struct signing *signing, struct exchange *exchange,
                                const struct credentials *credentials)
{
    const char *host = strstr(exchange->url.data, "//") + 2, *path = strchr(host, '/');
    const char *query = strchrnul(path, '?');
    struct buffer *headers = &exchange->headers;

    http_add_header(headers, "host:%.*s", (int)(path - host), host);
    http_add_header(headers, "x-amz-content-sha256:" NO_PAYLOAD_HASH);
    http_add_header(headers, "x-amz-date:%s", signing->time);
    if (credentials->session_token)
        http_add_header(headers, "x-amz-security-token:%s", credentials->session_token);
    TRY(buffer_status(headers));

    buffer_printf(&signing->canonical, "%s\n%.*s\n%s\n", exchange->method, (int)(query - path),
                  path, *query ? query + 1 : "");
    add_canonical_headers(signing, buffer_span(headers));
    buffer_printf(&signing->canonical, "\n%s\n" NO_PAYLOAD_HASH, buffer_string(&signing->names));
    buffer_printf(&signing->scope, "%.8s/%s/s3/aws4_request", signing->time, credentials->region);
    buffer_printf(&signing->statement, ALGORITHM "\n%s\n%s\n%s", signing->time,
                  buffer_string(&signing->scope),
                  hex_of(hash(buffer_span(&signing->canonical))).text);
    buffer_printf(&signing->secret, "AWS4%s", credentials->secret);
    http_add_header(
        headers, "authorization:" ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
        credentials->key_id, buffer_string(&signing->scope), buffer_string(&signing->names),
        hex_of(sign(buffer_span(&signing->secret), buffer_span(&signing->scope),
                    buffer_span(&signing->statement)))
            .text);
    return NULL;
}

struct status *signature_add(struct exchange *exchange, const struct credentials *credentials,
                             int64_t wall_time)
{
    struct signing signing = {0};
    struct buffer *buffers[] = {&signing.names, &signing.canonical, &signing.scope, &signing.secret,
                                &signing.statement};
    struct tm time;

    if (credentials->bearer_token)
        http_add_header(&exchange->headers, "authorization:Bearer %s", credentials->bearer_token);
    if (!credentials->key_id)
        return NULL;
    TRY(buffer_status(&exchange->url));
    strftime(signing.time, sizeof signing.time, "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){wall_time / SECOND}, &time));

    struct status *status = authorize(&signing, exchange, credentials);
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++) {
        status = status ? status : buffer_status(buffers[i]);
        buffer_done(buffers[i]);
    }
    return status;
}
