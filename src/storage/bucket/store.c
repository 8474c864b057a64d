#include "storage/bucket/store.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "storage/bucket/http.h"
#include "storage/bucket/issuers.h"
#include "storage/bucket/profile.h"
#include "storage/path.h"

#define REREAD_INTERVAL MINUTE
#define RENEWAL_LEAD (5 * MINUTE)
#define RENEWAL_INTERVAL_MIN SECOND
#define FAILED_RENEWAL_INTERVAL (30 * SECOND)

const char *const store_schemes[STORE_KIND_COUNT] = {[STORE_S3] = "s3", [STORE_GS] = "gs"};

enum store_kind store_kind_of(struct span scheme)
{
    enum store_kind kind = 0;

    while (kind < STORE_KIND_COUNT && !span_equal(scheme, span_of(store_schemes[kind])))
        kind++;
    return kind;
}

static bool is_bucket_name(struct span name)
{
    for (size_t i = 0; i < name.size; i++)
        if (!isalnum((unsigned char)name.data[i]) && !(i && strchr(".-_", name.data[i])))
            return false;
    return name.size;
}

/* What is not a bucket's name may be a password, so it is not quoted. */
struct status *store_check_root(struct span url)
{
    struct span scheme = url_scheme(url), rest = url;

    if (store_kind_of(scheme) == STORE_KIND_COUNT)
        return invalid_argument("a %.*s:// root must lie inside one of storage.mounts; only s3:// "
                                "and gs:// need none",
                                SPAN_ARGS(scheme));
    span_take_until(&rest, '/');
    span_take_until(&rest, '/');
    if (!is_bucket_name(span_take_until(&rest, '/')))
        return invalid_argument("%.*s:// must be followed by the name of a bucket, with no "
                                "password, port or wildcard",
                                SPAN_ARGS(scheme));
    if (url_has_dots(url))
        return invalid_argument("%.*s has a name that is . or ..", SPAN_ARGS(url));
    return NULL;
}

static void store_destroy(void *self)
{
    struct store *store = self;

    while (store->idle_count)
        http_client_free(store->idle[--store->idle_count]);
    object_unref(store->credentials);
    object_unref(store->arena);
    pthread_mutex_destroy(&store->renewal_lock);
    pthread_mutex_destroy(&store->idle_lock);
    mem_free(store);
}

static struct status *copy_strings(struct store *store)
{
    struct bucket_options *options = &store->options;
    const char **strings[] = {&options->s3_endpoint, &options->s3_region, &options->gs_endpoint,
                              &options->gs_profile, &options->gs_token_file};

    TRY(arena_new(&store->arena));
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
        if (*strings[i] && !(*strings[i] = arena_string(store->arena, span_of(*strings[i]))))
            return arena_failure(store->arena);
    return NULL;
}

struct status *store_new(enum store_kind kind, const struct bucket_options *options,
                         struct store **store)
{
    TRY(http_load());

    struct store *new = mem_alloc(sizeof *new);
    if (!new)
        return status_no_memory();
    *new = (struct store){.kind = kind,
                          .options = *options,
                          .vendor = credentials_are_googles(kind, options) ? "goog" : "amz"};
    object_init(&new->object, store_destroy);
    pthread_mutex_init(&new->renewal_lock, NULL);
    pthread_mutex_init(&new->idle_lock, NULL);

    struct status *status = copy_strings(new);
    if (status)
        object_unref(new);
    else
        *store = new;
    return status;
}

/* They are resolved each time, since Kubernetes renews a token by moving a link. */
static bool leads_to(const char *path, const char *resolved)
{
    char own[PATH_MAX];

    for (int follow_last = 0; path && follow_last <= 1; follow_last++)
        if (!path_resolve(span_of(path), follow_last, own) && string_equal(own, resolved))
            return true;
    return false;
}

bool store_relies_on(const struct store *store, const char *path)
{
    char credentials[PATH_MAX], config[PATH_MAX];

    profile_path(PROFILE_CREDENTIALS, credentials);
    profile_path(PROFILE_CONFIG, config);
    return leads_to(credentials, path) || leads_to(config, path) ||
           leads_to(store->options.gs_token_file, path) ||
           leads_to(getenv(WEB_IDENTITY_VARIABLE), path) ||
           leads_to(getenv(CONTAINER_TOKEN_VARIABLE), path);
}

static int64_t time_until_renewal(const struct credentials *credentials)
{
    int64_t left = credentials->expires - clock_wall();

    if (!credentials->expires)
        return REREAD_INTERVAL;
    return MAX(left - MIN(left / 2, RENEWAL_LEAD), RENEWAL_INTERVAL_MIN);
}

/* Those that we have serve until they expire, if no others are to be had. */
static struct status *renew(struct store *store, bool were_refused)
{
    const struct credentials *old = store->credentials;
    struct status *status = credentials_find(store->kind, &store->options, &store->credentials);

    if (!status) {
        store->renew_at = clock_now() + time_until_renewal(store->credentials);
        object_unref(old);
        return NULL;
    }
    if (!old || were_refused || (old->expires && old->expires <= clock_wall()))
        return status;
    log_warning("cannot renew the credentials for %s:// yet: %s", store_schemes[store->kind],
                status->message);
    object_unref(status);
    store->renew_at = clock_now() + MIN(time_until_renewal(old), FAILED_RENEWAL_INTERVAL);
    return NULL;
}

struct status *store_credentials(struct store *store, const struct credentials *refused,
                                 const struct credentials **credentials)
{
    struct status *status = NULL;

    pthread_mutex_lock(&store->renewal_lock);
    if (!store->credentials || store->credentials == refused || clock_now() >= store->renew_at)
        status = renew(store, store->credentials == refused);
    if (!status)
        *credentials = object_ref(store->credentials);
    pthread_mutex_unlock(&store->renewal_lock);
    return status;
}

struct status *store_take_http(struct store *store, struct http_client **http)
{
    pthread_mutex_lock(&store->idle_lock);
    *http = store->idle_count ? store->idle[--store->idle_count] : NULL;
    pthread_mutex_unlock(&store->idle_lock);
    return *http ? NULL : http_client_new(http);
}

void store_return_http(struct store *store, struct http_client *http)
{
    pthread_mutex_lock(&store->idle_lock);
    if (http && store->idle_count < STORE_IDLE_MAX) {
        store->idle[store->idle_count++] = http;
        http = NULL;
    }
    pthread_mutex_unlock(&store->idle_lock);
    http_client_free(http);
}
