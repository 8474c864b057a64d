#include "storage/bucket/credentials.h"

#include <ctype.h>
#include <stdlib.h>

#include "storage/bucket/issuers.h"
#include "storage/bucket/profile.h"

#define GS_ENDPOINT "https://storage.googleapis.com"
#define DEFAULT_REGION "us-east-1"

struct finding {
    struct credentials *found;
    const struct bucket_options *options;
    const char *profile;
    struct buffer files[2]; /* by enum profile_file */
};

const char *credentials_keep(struct credentials *credentials, struct span text)
{
    text = span_trim(text);

    const char *copy = text.size ? arena_string(credentials->arena, text) : NULL;
    credentials->lacks_memory |= text.size && !copy;
    return copy;
}

const char *credentials_variable(struct credentials *credentials, const char *name)
{
    const char *value = getenv(name);

    return value ? credentials_keep(credentials, span_of(value)) : NULL;
}

static bool is_one_word(const char *text)
{
    while (text && isgraph((unsigned char)*text))
        text++;
    return !text || !*text;
}

struct status *endpoint_check(const char *url)
{
    struct span rest = span_of(url);

    if (!span_take_prefix(&rest, "https://") && !span_take_prefix(&rest, "http://"))
        return invalid_argument("an endpoint starts with https:// or http://");
    if (!span_take_until(&rest, '/').size || strpbrk(url, "@?#") || !is_one_word(url))
        return invalid_argument("an endpoint has a host, and no user, password, query or blank");
    return NULL;
}

struct status *region_check(const char *region)
{
    for (const char *c = region; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '-' && *c != '_')
            return invalid_argument("\"%s\" is not the name of a region", region);
    return NULL;
}

/* The shared files */

/* One that is missing or closed to us is as if empty, unless a profile is asked for by name. */
static struct status *read_files(struct finding *finding, bool is_needed)
{
    for (enum profile_file file = 0; file < ARRAY_SIZE(finding->files); file++) {
        char path[PATH_MAX];

        profile_path(file, path);

        struct status *status = profile_read(path, &finding->files[file]);
        enum status_code code = status_code(status);
        if (code != STATUS_NOT_FOUND && (code != STATUS_PERMISSION_DENIED || is_needed))
            TRY(status);
        object_unref(status);
    }
    return NULL;
}

static const char *from_profile(const struct finding *finding, const char *key)
{
    struct span value = {0};

    for (size_t i = 0; i < ARRAY_SIZE(finding->files) && !value.size; i++)
        value = profile_value(buffer_span(&finding->files[i]), finding->profile, key);
    return credentials_keep(finding->found, value);
}

static struct status *take_profile(const struct finding *finding, bool is_needed)
{
    static const char *const others[] = {"role_arn", "credential_process", "sso_session",
                                         "sso_start_url"};
    struct credentials *found = finding->found;
    char path[PATH_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (from_profile(finding, others[i]))
            return unimplemented("the profile %s has %s, but only keys are taken from a profile",
                                 finding->profile, others[i]);
    found->key_id = from_profile(finding, "aws_access_key_id");
    found->secret = from_profile(finding, "aws_secret_access_key");
    found->session_token = from_profile(finding, "aws_session_token");
    found->origin = "the shared credentials file";
    profile_path(PROFILE_CREDENTIALS, path);
    if (is_needed && !found->key_id)
        return failed_precondition("%s has no aws_access_key_id in a profile %s", path,
                                   finding->profile);
    return NULL;
}

/* The usual variables */

static const char *first_variable(struct credentials *found, const char *const *names)
{
    const char *value = NULL;

    while (*names && !value)
        value = credentials_variable(found, *names++);
    return value;
}

#define FIRST_VARIABLE(found, ...) first_variable(found, (const char *[]){__VA_ARGS__, NULL})

static struct status *find_region(const struct finding *finding)
{
    struct credentials *found = finding->found;

    if (!found->region &&
        !(found->region = FIRST_VARIABLE(found, "AWS_REGION", "AWS_DEFAULT_REGION")) &&
        !(found->region = from_profile(finding, "region")))
        found->region = DEFAULT_REGION;
    return region_check(found->region);
}

static struct status *find_aws(struct finding *finding, bool may_ask)
{
    struct credentials *found = finding->found;
    const char *profile = credentials_variable(found, "AWS_PROFILE");

    finding->profile = profile ? profile : "default";
    TRY(read_files(finding, profile));
    TRY(find_region(finding));
    if (!found->endpoint)
        found->endpoint =
            FIRST_VARIABLE(found, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT");

    found->key_id = credentials_variable(found, "AWS_ACCESS_KEY_ID");
    found->secret = credentials_variable(found, "AWS_SECRET_ACCESS_KEY");
    found->origin = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    if (found->key_id || found->secret) {
        found->session_token = credentials_variable(found, "AWS_SESSION_TOKEN");
        return NULL;
    }
    if (may_ask && credentials_variable(found, WEB_IDENTITY_VARIABLE))
        return ask_for_web_identity(found);
    TRY(take_profile(finding, profile));
    return !found->key_id && may_ask && finding->options->asks_metadata_server
               ? ask_aws_metadata(found)
               : NULL;
}

static struct status *find_s3(struct finding *finding)
{
    const struct bucket_options *options = finding->options;
    struct credentials *found = finding->found;

    if (options->s3_endpoint)
        found->endpoint = credentials_keep(found, span_of(options->s3_endpoint));
    if (options->s3_region)
        found->region = credentials_keep(found, span_of(options->s3_region));
    return find_aws(finding, true);
}

/* Cloud Storage */

bool credentials_are_googles(enum store_kind kind, const struct bucket_options *options)
{
    return kind == STORE_GS &&
           (options->gs_token_file || (options->asks_metadata_server && !options->gs_profile));
}

static struct status *take_token_file(struct finding *finding)
{
    const char *path = finding->options->gs_token_file;
    struct credentials *found = finding->found;

    found->origin = "storage.gs_token_file";
    TRY(profile_read(path, &finding->files[0]));
    if (!(found->bearer_token = credentials_keep(found, buffer_span(&finding->files[0]))))
        return status_new(STATUS_UNAVAILABLE, "%s is empty", path); /* it is being rewritten */
    return NULL;
}

static struct status *find_gs_identity(struct finding *finding)
{
    const struct bucket_options *options = finding->options;

    if (options->gs_token_file)
        return take_token_file(finding);
    if (credentials_are_googles(STORE_GS, options))
        return ask_google_metadata(finding->found);
    if (!options->gs_profile)
        return find_aws(finding, false);
    finding->profile = options->gs_profile;
    TRY(read_files(finding, true));
    return take_profile(finding, true);
}

static struct status *find_gs(struct finding *finding)
{
    const struct bucket_options *options = finding->options;
    struct credentials *found = finding->found;

    if (options->gs_endpoint)
        found->endpoint = credentials_keep(found, span_of(options->gs_endpoint));
    found->region = "auto";
    TRY(find_gs_identity(finding));
    if (!found->endpoint)
        found->endpoint = GS_ENDPOINT;
    return NULL;
}

/* The whole */

static struct status *check_found(struct credentials *found)
{
    if (found->lacks_memory)
        return arena_failure(found->arena);
    if (!found->key_id != !found->secret)
        return failed_precondition("there is only half a key in %s", found->origin);
    if (!is_one_word(found->key_id) || !is_one_word(found->session_token) ||
        !is_one_word(found->bearer_token))
        return failed_precondition("the key's id or the token from %s is not one word of ASCII",
                                   found->origin);
    if (!found->endpoint)
        return NULL;
    TRY(status_prefix(endpoint_check(found->endpoint), "AWS_ENDPOINT_URL or S3_ENDPOINT: "));

    struct span endpoint = span_of(found->endpoint);
    while (endpoint.data[endpoint.size - 1] == '/')
        endpoint.size--;
    found->endpoint = credentials_keep(found, endpoint);
    return found->endpoint ? NULL : arena_failure(found->arena);
}

static void credentials_destroy(void *self)
{
    object_unref(((struct credentials *)self)->arena); /* which holds them */
}

struct status *credentials_find(enum store_kind kind, const struct bucket_options *options,
                                const struct credentials **credentials)
{
    struct finding finding = {.options = options};
    struct arena *arena;

    TRY(arena_new(&arena));
    if (!(finding.found = arena_alloc(arena, 1, sizeof *finding.found))) {
        object_unref(arena);
        return status_no_memory();
    }
    object_init(&finding.found->object, credentials_destroy);
    finding.found->arena = arena;

    struct status *status = (kind == STORE_GS ? find_gs : find_s3)(&finding);
    if (status || (status = check_found(finding.found)))
        object_unref(finding.found);
    else
        *credentials = finding.found;
    for (size_t i = 0; i < ARRAY_SIZE(finding.files); i++)
        buffer_done(&finding.files[i]);
    if (!status || status->code != STATUS_NOT_FOUND)
        return status;

    /* The caller would take it that the object is missing. */
    struct status *failure = failed_precondition("%s", status->message);
    object_unref(status);
    return failure;
}

const char *credentials_censor(const struct credentials *credentials, const char *text)
{
    const char *const secrets[] = {credentials->secret, credentials->session_token,
                                   credentials->bearer_token};

    for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
        if (secrets[i] && strstr(text, secrets[i]))
            return "(left out, since it quotes a secret)";
    return text;
}
