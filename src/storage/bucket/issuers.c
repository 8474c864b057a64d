#include "storage/bucket/issuers.h"

#include <jansson.h>

#include "base/clock.h"
#include "storage/bucket/http.h"
#include "storage/bucket/profile.h"
#include "storage/bucket/xml.h"

#define PATIENCE (10 * SECOND)

#define EC2_SERVER "http://169.254.169.254"
#define EC2_ROLES "/latest/meta-data/iam/security-credentials/"
#define ECS_SERVER "http://169.254.170.2"
#define GOOGLE_SERVER "metadata.google.internal"

struct inquiry {
    struct credentials *credentials;
    struct exchange exchange;
    struct buffer text; /* of a file or a form */
    struct xml xml;
    json_t *json;
    const char *proof; /* the secret that we show */
};

const char *aws_domain(const char *region)
{
    return strncmp(region, "cn-", 3) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
}

static const char *variable_or(struct inquiry *inquiry, const char *name, const char *fallback)
{
    const char *value = credentials_variable(inquiry->credentials, name);

    return value ? value : fallback;
}

static const char *keep(struct inquiry *inquiry, const char *text)
{
    return text ? credentials_keep(inquiry->credentials, span_of(text)) : NULL;
}

static struct status *read_proof(struct inquiry *inquiry, const char *path)
{
    TRY(profile_read(path, &inquiry->text));
    inquiry->proof = keep(inquiry, inquiry->text.data);
    buffer_done(&inquiry->text);
    return inquiry->proof ? NULL : status_new(STATUS_UNAVAILABLE, "%s is empty", path);
}

static NEVER_NULL struct status *refusal(const struct inquiry *inquiry)
{
    const struct credentials shown = {.secret = inquiry->proof};
    const char *code = xml_find(&inquiry->xml, "/Error/Code");
    const char *message = xml_find(&inquiry->xml, "/Error/Message");
    bool may_pass =
        http_may_pass(inquiry->exchange.code) ||
        (code && (string_equal(code, "IDPCommunicationError") || string_equal(code, "Throttling")));

    return status_new(may_pass ? STATUS_UNAVAILABLE : STATUS_PERMISSION_DENIED,
                      "HTTP %ld %.64s: %.512s", inquiry->exchange.code,
                      credentials_censor(&shown, code ? code : ""),
                      credentials_censor(&shown, message ? message : "refused"));
}

/* Sends the exchange, and reads the reply as whichever of XML and JSON it is. */
static struct status *ask(struct inquiry *inquiry, const char *method)
{
    struct exchange *exchange = &inquiry->exchange;

    exchange->method = method;
    exchange->patience = PATIENCE;
    TRY(http_fetch(exchange));
    xml_done(&inquiry->xml);
    object_unref(xml_parse(buffer_span(&exchange->reply), &inquiry->xml));
    json_decref(inquiry->json);
    inquiry->json = json_loads(buffer_string(&exchange->reply), 0, NULL);
    return exchange->code == 200 ? NULL : refusal(inquiry);
}

static const char *field(struct inquiry *inquiry, const char *xml_tail, const char *json_key)
{
    return keep(inquiry, inquiry->json ? json_string_value(json_object_get(inquiry->json, json_key))
                                       : xml_find(&inquiry->xml, xml_tail));
}

static struct status *take_key(struct inquiry *inquiry)
{
    struct credentials *credentials = inquiry->credentials;
    const char *expiration = field(inquiry, "/Expiration", "Expiration");
    struct tm time = {0};

    credentials->key_id = field(inquiry, "/AccessKeyId", "AccessKeyId");
    credentials->secret = field(inquiry, "/SecretAccessKey", "SecretAccessKey");
    credentials->session_token = field(inquiry, "/SessionToken", "Token");
    if (!credentials->key_id || !expiration || !strptime(expiration, "%Y-%m-%dT%H:%M:%S", &time))
        return status_new(STATUS_UNAVAILABLE,
                          "the reply has no key, or no time at which it expires");

    time_t seconds = timegm(&time);
    credentials->expires = MIN(MAX(seconds, 1), NEVER / SECOND) * SECOND;
    return NULL;
}

/* Web identity */

static void add_to_form(struct buffer *form, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(form, "&%s=", name);
    http_escape(form, span_of(value));
}

static struct status *ask_sts(struct inquiry *inquiry)
{
    const char *region = inquiry->credentials->region;
    const char *endpoint = variable_or(inquiry, "AWS_ENDPOINT_URL_STS",
                                       variable_or(inquiry, "AWS_ENDPOINT_URL", NULL));
    struct exchange *exchange = &inquiry->exchange;
    struct buffer *form = &inquiry->text;

    TRY(endpoint ? endpoint_check(endpoint) : NULL);
    TRY(read_proof(inquiry, variable_or(inquiry, WEB_IDENTITY_VARIABLE, "")));
    buffer_printf(form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15");
    add_to_form(form, "RoleArn", variable_or(inquiry, "AWS_ROLE_ARN", NULL));
    add_to_form(form, "RoleSessionName",
                variable_or(inquiry, "AWS_ROLE_SESSION_NAME", "tensorworkerd"));
    add_to_form(form, "WebIdentityToken", inquiry->proof);
    TRY(buffer_status(form));

    if (endpoint)
        buffer_printf(&exchange->url, "%s", endpoint);
    else
        buffer_printf(&exchange->url, "https://sts.%s.%s/", region, aws_domain(region));
    exchange->body = buffer_span(form);
    TRY(ask(inquiry, "POST"));
    return take_key(inquiry);
}

/* Metadata servers */

/* The URL comes in three pieces. `header` is sent only with a `value`. */
static struct status *ask_metadata(struct inquiry *inquiry, const char *method,
                                   const char *const url[3], const char *header, const char *value)
{
    struct exchange *exchange = &inquiry->exchange;

    if (value && strpbrk(value, "\r\n"))
        return invalid_argument("a token has more than one line");
    exchange_done(exchange);
    exchange->avoids_proxy = true;
    buffer_printf(&exchange->url, "%s%s%s", url[0], url[1], url[2]);
    if (value)
        http_add_header(&exchange->headers, "%s:%s", header, value);
    return ask(inquiry, method);
}

#define URL(first, second, third) ((const char *const[]){first, second, third})

/* That of ECS, of EKS's pod identities, and of SageMaker. */
static struct status *ask_container(struct inquiry *inquiry, const char *server, const char *path)
{
    const char *token_path = variable_or(inquiry, CONTAINER_TOKEN_VARIABLE, NULL);

    inquiry->proof = variable_or(inquiry, "AWS_CONTAINER_AUTHORIZATION_TOKEN", NULL);
    TRY(token_path ? read_proof(inquiry, token_path) : NULL);
    TRY(ask_metadata(inquiry, "GET", URL(server, path, ""), "Authorization", inquiry->proof));
    return take_key(inquiry);
}

static struct status *take_word(struct inquiry *inquiry, const char **word)
{
    struct span reply = buffer_span(&inquiry->exchange.reply);

    *word = credentials_keep(inquiry->credentials, span_take_until(&reply, '\n'));
    return *word ? NULL : status_new(STATUS_UNAVAILABLE, "the reply is empty");
}

static struct status *ask_instance(struct inquiry *inquiry)
{
    const char *server = variable_or(inquiry, "AWS_EC2_METADATA_SERVICE_ENDPOINT", EC2_SERVER);
    const char *header = "X-aws-ec2-metadata-token", *role;

    TRY(endpoint_check(server));

    size_t slash = server[strlen(server) - 1] == '/';
    TRY(ask_metadata(inquiry, "PUT", URL(server, &"/latest/api/token"[slash], ""),
                     "X-aws-ec2-metadata-token-ttl-seconds", "60"));
    TRY(take_word(inquiry, &inquiry->proof));
    TRY(ask_metadata(inquiry, "GET", URL(server, &EC2_ROLES[slash], ""), header, inquiry->proof));
    TRY(take_word(inquiry, &role));
    TRY(ask_metadata(inquiry, "GET", URL(server, &EC2_ROLES[slash], role), header, inquiry->proof));
    return take_key(inquiry);
}

static struct status *ask_aws(struct inquiry *inquiry)
{
    const char *path = variable_or(inquiry, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", NULL);
    const char *url = variable_or(inquiry, "AWS_CONTAINER_CREDENTIALS_FULL_URI", NULL);

    if (path)
        return ask_container(inquiry, ECS_SERVER, path);
    return url ? ask_container(inquiry, url, "") : ask_instance(inquiry);
}

static struct status *ask_google(struct inquiry *inquiry)
{
    struct credentials *credentials = inquiry->credentials;

    TRY(ask_metadata(inquiry, "GET",
                     URL("http://", variable_or(inquiry, "GCE_METADATA_HOST", GOOGLE_SERVER),
                         "/computeMetadata/v1/instance/service-accounts/default/token"),
                     "Metadata-Flavor", "Google"));

    json_int_t seconds = json_integer_value(json_object_get(inquiry->json, "expires_in"));
    if (!inquiry->json || !(credentials->bearer_token = field(inquiry, NULL, "access_token")))
        return status_new(STATUS_UNAVAILABLE, "the reply has no token");
    credentials->expires = clock_wall() + MIN(MAX(seconds, 0), INT32_MAX) * SECOND;
    return NULL;
}

static struct status *inquire(struct credentials *credentials, const char *origin,
                              struct status *(*work)(struct inquiry *inquiry))
{
    struct inquiry inquiry = {credentials};
    struct status *status = work(&inquiry);

    credentials->origin = origin;
    exchange_done(&inquiry.exchange);
    buffer_done(&inquiry.text);
    xml_done(&inquiry.xml);
    json_decref(inquiry.json);
    return status_prefix(status, "asking %s: ", origin);
}

struct status *ask_for_web_identity(struct credentials *credentials)
{
    return inquire(credentials, "STS, with " WEB_IDENTITY_VARIABLE, ask_sts);
}

struct status *ask_aws_metadata(struct credentials *credentials)
{
    return inquire(credentials, "the metadata server", ask_aws);
}

struct status *ask_google_metadata(struct credentials *credentials)
{
    return inquire(credentials, "the metadata server", ask_google);
}
