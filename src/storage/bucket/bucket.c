/* The driver for s3:// and gs://. A bucket has no folders, only names with slashes in them. */
#include "base/log.h"
#include "storage/bucket/download.h"
#include "storage/bucket/upload.h"

/* That is ten million names, and stops a store that never says "no more". */
#define PAGES_MAX 10000

static struct status *enter(struct place *place, size_t size, UNUSED size_t root_size,
                            UNUSED bool make_folders)
{
    bool names_nothing = place->path[size] && !*place_name(place);

    return names_nothing ? place_blame(place, failed_precondition("not a regular file")) : NULL;
}

/* Listing */

struct listing {
    const struct place *place;
    struct visitor *visitor;
    struct buffer bucket, prefix; /* the URL of the one, and the start of keys */
    size_t folder_size;           /* of the prefix */
    struct buffer token;          /* for the next page */
    struct buffer key;
    struct request request;
};

/* Keys are escaped as in a form, since XML cannot hold every character. */
static struct status *read_key(struct listing *listing, const char *text)
{
    buffer_done(&listing->key);
    if (!xml_find(&listing->request.xml, "/EncodingType")) {
        buffer_printf(&listing->key, "%s", text);
        return buffer_status(&listing->key);
    }
    for (size_t size;; text += size + 1) {
        http_unescape(&listing->key, (struct span){text, size = strcspn(text, "+")});
        if (!text[size])
            return buffer_status(&listing->key);
        buffer_append(&listing->key, " ", 1);
    }
}

static struct status *visit_keys(struct listing *listing, const char *tail, bool are_folders)
{
    struct span rest = buffer_span(&listing->request.xml.leaves);

    for (const char *text; (text = xml_next(&rest, tail));) {
        TRY(read_key(listing, text));
        if (listing->key.size <= listing->folder_size)
            continue;

        char *name = listing->key.data + listing->folder_size;
        name[strcspn(name, "/")] = '\0';
        if (*name)
            TRY(listing->visitor->visit(listing->visitor, name, are_folders));
    }
    return NULL;
}

static struct status *list_page(struct listing *listing)
{
    struct request *request = &listing->request;

    request_done(request);
    *request = (struct request){"GET", listing->bucket.data, .wants_xml = true};
    if (listing->token.size)
        request_add_query(request, "continuation-token", listing->token.data);
    request_add_query(request, "delimiter", "/");
    request_add_query(request, "encoding-type", "url");
    request_add_query(request, "list-type", "2");
    request_add_query(request, "prefix", buffer_string(&listing->prefix));
    TRY(request_perform(listing->place->store, request));
    TRY(visit_keys(listing, "/Contents/Key", false));
    TRY(visit_keys(listing, "/CommonPrefixes/Prefix", true));

    const char *is_truncated = xml_find(&request->xml, "/ListBucketResult/IsTruncated");
    const char *token = xml_find(&request->xml, "/NextContinuationToken");
    bool goes_on = !is_truncated || !string_equal(is_truncated, "false");
    if (goes_on && (!token || !*token || string_equal(token, buffer_string(&listing->token))))
        return status_new(STATUS_INTERNAL, "the store does not say where the listing goes on");
    buffer_done(&listing->token);
    buffer_printf(&listing->token, "%s", goes_on ? token : "");
    return buffer_status(&listing->token);
}

static struct status *list_pages(struct listing *listing)
{
    const char *url = listing->place->path, *folder = strchrnul(strchr(url, '/') + 2, '/');

    buffer_append(&listing->bucket, url, (size_t)(folder - url));
    if (*folder)
        buffer_printf(&listing->prefix, "%s/", folder + 1);
    listing->folder_size = listing->prefix.size;
    buffer_printf(&listing->prefix, "%s", listing->visitor->start);
    TRY(buffer_status(&listing->bucket));
    TRY(buffer_status(&listing->prefix));
    for (int page = 0; page < PAGES_MAX; page++) {
        TRY(list_page(listing));
        if (!listing->token.size)
            return NULL;
    }
    return status_new(STATUS_RESOURCE_EXHAUSTED, "it has more than %d pages", PAGES_MAX);
}

static struct status *list(const struct place *inside, struct visitor *visitor)
{
    struct listing listing = {inside, visitor};
    struct status *status = place_explain(inside, "list", list_pages(&listing));

    request_done(&listing.request);
    buffer_done(&listing.bucket);
    buffer_done(&listing.prefix);
    buffer_done(&listing.token);
    buffer_done(&listing.key);
    return status;
}

/* The rest */

static void remove_object(const struct place *place, UNUSED bool with_folder)
{
    struct request request = {"DELETE", place->path};
    struct status *status = request_perform(place->store, &request);

    if (status && status->code != STATUS_NOT_FOUND)
        log_warning("%s stays in the bucket: %s", place->path, status->message);
    object_unref(status);
    request_done(&request);
}

static void present_path(const struct file *file, char path[PATH_MAX])
{
    memcpy(path, file->place.path, PATH_MAX);
}

static struct status *write_after_present(struct draft *draft, struct span bytes)
{
    struct file present;
    struct status *status = file_open(draft->place.storage, span_of(draft->place.path), &present);

    if (!status) {
        status = draft_write_file(draft, &present);
        file_done(&present);
    } else if (status->code == STATUS_NOT_FOUND) {
        object_unref(status);
        status = NULL;
    }
    TRY(status);
    TRY(draft_write(draft, bytes.data, bytes.size, NULL));
    return draft_commit(draft);
}

static struct status *append(const struct place *place, struct span bytes)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    struct draft *draft;

    TRY(draft_new(place->storage, span_of(place->path), 0, &draft));
    pthread_mutex_lock(&turn);
    struct status *status = write_after_present(draft, bytes);
    pthread_mutex_unlock(&turn);
    object_unref(draft);
    return status;
}

const struct driver bucket_driver = {
    .enter = enter,
    .list = list,
    .remove = remove_object,
    .open = download_open,
    .read = download_read,
    .stride = download_stride,
    .present_path = present_path,
    .close = download_close,
    .append = append,
    .move = upload_move,
    .draft_size = sizeof(struct upload),
    .begin = upload_begin,
    .flush = upload_flush,
    .finish = upload_finish,
    .publish = upload_publish,
    .discard = upload_discard,
};
