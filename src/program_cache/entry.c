#include "program_cache/entry.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"

enum {
    REPLY_CODE = 1,
    REPLY_MAY_MODIFY_VARIABLES = 3,
    REPLY_METADATA = 4,
    REPLY_IS_EMPTY = 5,
    BLOB_DATA = 1
};

#define FLAG_SIZE 2 /* of a true bool with a field number below 16 */

static const char empty_reply[FLAG_SIZE] = {REPLY_IS_EMPTY << 3 | WIRE_VARINT, true};

/* Queries */

struct program_name program_query_name(const struct program_query *query)
{
    struct program_name name;

    if (query->key.size)
        snprintf(name.string, sizeof name.string, "\"%.*s:%d\" (target %d)", (int)query->key.size,
                 query->key.data, query->core, query->target);
    else
        snprintf(name.string, sizeof name.string, "uid %" PRId64 ", core %d (target %d)",
                 query->uid, query->core, query->target);
    return name;
}

struct status *program_query_parse(const char *text, struct program_query *query)
{
    const char *colon = strrchr(text, ':');
    size_t key_size = colon ? (size_t)(colon - text) : 0;
    uint64_t core;

    /* TensorFlow compares the whole text, so "k:01" is not "k:1". */
    if (!key_size || key_size > PROGRAM_KEY_MAX ||
        !span_to_unsigned(span_of(colon + 1), 10, &core) || core > INT32_MAX ||
        (colon[1] == '0' && colon[2]))
        return not_found("no program has the key \"%.200s\", which is not KEY:CORE", text);
    query->key = (struct span){text, key_size};
    query->core = (int32_t)core;
    return NULL;
}

struct status *program_key_check(struct span key)
{
    if (!key.size || key.size > PROGRAM_KEY_MAX)
        return invalid_argument("a key takes 1 to %d bytes, not %zu", PROGRAM_KEY_MAX, key.size);
    if (memchr(key.data, '\0', key.size) || !utf8_is_valid(key))
        return invalid_argument("a key must be UTF-8, without NUL");
    return NULL;
}

/* Encoding a reply */

static size_t blob_size(uint32_t number, const struct program_bytes *bytes)
{
    return wire_field_size(number, wire_field_size(BLOB_DATA, bytes->size));
}

static size_t reply_size(const struct program_source *source)
{
    if (!source->is_present)
        return sizeof empty_reply;
    return blob_size(REPLY_CODE, &source->code) + (source->may_modify_variables ? FLAG_SIZE : 0) +
           (source->metadata.size ? blob_size(REPLY_METADATA, &source->metadata) : 0);
}

static char *write_header(char *at, uint32_t number, size_t size)
{
    *at++ = (char)(number << 3 | WIRE_BYTES);
    for (; size >= 0x80; size >>= 7)
        *at++ = (char)(size | 0x80);
    *at++ = (char)size;
    return at;
}

static struct status *read_file(const struct program_bytes *bytes, char *destination)
{
    for (size_t done = 0; done < bytes->size;) {
        ssize_t got = pread(bytes->fd, destination + done, bytes->size - done, (off_t)done);

        if (got < 0 && errno != EINTR)
            return status_from_errno(errno, "cannot read %s", bytes->file_name);
        if (got == 0)
            return failed_precondition("%s shrank while it was read", bytes->file_name);
        done += (size_t)MAX(got, 0);
    }
    return NULL;
}

/* Moves `at` past what it writes. */
static struct status *write_blob(char **at, uint32_t number, const struct program_bytes *bytes)
{
    char *data = write_header(write_header(*at, number, wire_field_size(BLOB_DATA, bytes->size)),
                              BLOB_DATA, bytes->size);

    *at = data + bytes->size;
    if (bytes->file_name)
        return read_file(bytes, data);
    if (bytes->size)
        memcpy(data, bytes->data, bytes->size);
    return NULL;
}

static struct status *encode_reply(struct arena *arena, const struct program_source *source,
                                   struct span *reply)
{
    *reply = (struct span){empty_reply, reply_size(source)};
    if (!source->is_present)
        return NULL;

    char *at = arena_reserve(arena, reply->size);
    if (!at)
        return arena_failure(arena);
    reply->data = at;
    TRY(write_blob(&at, REPLY_CODE, &source->code));
    if (source->may_modify_variables) {
        *at++ = REPLY_MAY_MODIFY_VARIABLES << 3 | WIRE_VARINT;
        *at++ = true;
    }
    return source->metadata.size ? write_blob(&at, REPLY_METADATA, &source->metadata) : NULL;
}

/* Decoding one */

static bool parse_blob(struct wire_reader blob, struct span *data)
{
    for (struct wire_field field; blob.left;) {
        if (!wire_read_field(&blob, &field))
            return false;
        if (wire_field_is(&field, BLOB_DATA, WIRE_BYTES))
            *data = wire_span(field.bytes);
    }
    return true;
}

bool program_parse(struct span reply, struct program *program)
{
    struct wire_reader reader = wire_reader_of(reply);
    bool is_sound = true;

    *program = (struct program){0};
    for (struct wire_field field; is_sound && reader.left;) {
        if (!wire_read_field(&reader, &field))
            return false;
        if (wire_field_is(&field, REPLY_CODE, WIRE_BYTES))
            is_sound = parse_blob(field.bytes, &program->code);
        else if (wire_field_is(&field, REPLY_METADATA, WIRE_BYTES))
            is_sound = parse_blob(field.bytes, &program->metadata);
        else if (wire_field_is(&field, REPLY_MAY_MODIFY_VARIABLES, WIRE_VARINT))
            program->may_modify_variables = field.value;
        else if (wire_field_is(&field, REPLY_IS_EMPTY, WIRE_VARINT))
            program->is_empty = field.value;
    }
    return is_sound;
}

bool program_replies_agree(struct span a, struct span b)
{
    struct program first, second;

    return program_parse(a, &first) && program_parse(b, &second) &&
           first.is_empty == second.is_empty &&
           first.may_modify_variables == second.may_modify_variables &&
           span_equal(first.metadata, second.metadata) && span_equal(first.code, second.code);
}

/* Entries */

static void entry_destroy(void *self)
{
    object_unref(((struct program_entry *)self)->arena);
}

struct status *program_entry_new(struct program_entry **entry)
{
    struct arena *arena;

    TRY(arena_new(&arena));
    struct program_entry *new = arena_alloc(arena, 1, sizeof *new);
    if (!new) {
        struct status *status = arena_failure(arena);

        object_unref(arena);
        return status;
    }
    object_init(&new->object, entry_destroy);
    list_init(&new->by_use);
    new->arena = arena;
    new->file_id = random_id();
    *entry = new;
    return NULL;
}

static struct status *set_up(struct program_entry *entry, struct program_query query,
                             size_t reply_count)
{
    if (!(query.key.data = arena_string(entry->arena, query.key)))
        return arena_failure(entry->arena);
    entry->query = query;
    entry->reply_count = reply_count;
    ARENA_TRY(entry->arena, entry->replies, reply_count);
    return NULL;
}

/* Gives `new` to the caller, or drops it if `status` is a failure. */
static struct status *hand_over(struct status *status, struct program_entry *new,
                                struct program_entry **entry)
{
    if (status)
        object_unref(new);
    else
        *entry = new;
    return status;
}

struct status *program_upload_measure(const struct program_upload *upload, size_t *size)
{
    size_t total = 0;

    TRY(program_key_check(upload->key));
    if (!upload->core_count || upload->core_count > PROGRAM_CORES_MAX)
        return invalid_argument("an entry has 1 to %d cores, not %zu", PROGRAM_CORES_MAX,
                                upload->core_count);
    for (size_t i = 0; i < upload->core_count * PROGRAM_TARGETS; i++) {
        const struct program_source *source = &upload->sources[i];
        size_t largest = MAX(source->code.size, source->metadata.size);
        size_t needed = largest > WIRE_MESSAGE_MAX ? largest : reply_size(source);

        if (i % PROGRAM_TARGETS == 0 && !source->is_present)
            return invalid_argument("core %zu has no main program", i / PROGRAM_TARGETS);
        if (needed > WIRE_MESSAGE_MAX)
            return status_new(STATUS_RESOURCE_EXHAUSTED,
                              "a program of %zu bytes is over the %zu that a reply can carry",
                              source->code.size + source->metadata.size, WIRE_MESSAGE_MAX);
        total += needed;
    }
    *size = total;
    return NULL;
}

static struct status *fill_from_upload(struct program_entry *entry,
                                       const struct program_upload *upload)
{
    struct program_query query = {upload->key, (int64_t)MAX(entry->file_id >> 1, 1)};

    TRY(set_up(entry, query, upload->core_count * PROGRAM_TARGETS));
    entry->is_whole = true;
    entry->is_pinned = upload->pin;
    for (size_t i = 0; i < entry->reply_count; i++) {
        TRY(encode_reply(entry->arena, &upload->sources[i], &entry->replies[i]));
        entry->size += entry->replies[i].size;
    }
    return NULL;
}

struct status *program_entry_of_upload(const struct program_upload *upload,
                                       struct program_entry **entry)
{
    struct program_entry *new;

    TRY(program_entry_new(&new));
    return hand_over(fill_from_upload(new, upload), new, entry);
}

static struct status *fill_from_reply(struct program_entry *entry,
                                      const struct program_query *query, struct wire_reader reply)
{
    TRY(set_up(entry, *query, 1));
    entry->size = reply.left;

    char *copy = arena_reserve(entry->arena, MAX(entry->size, 1));
    if (!copy)
        return arena_failure(entry->arena);
    entry->replies[0] = (struct span){copy, entry->size};
    if (!wire_read(&reply, copy, entry->size) ||
        !program_parse(entry->replies[0], &(struct program){0}))
        return status_new(STATUS_DATA_LOSS, "the reply is not a program");
    return NULL;
}

struct status *program_entry_of_reply(const struct program_query *query, struct wire_reader reply,
                                      struct program_entry **entry)
{
    struct program_entry *new;

    TRY(program_entry_new(&new));
    return hand_over(fill_from_reply(new, query, reply), new, entry);
}

struct status *program_entry_reply(const struct program_entry *entry,
                                   const struct program_query *query, struct span *reply)
{
    size_t core_count = entry->reply_count / PROGRAM_TARGETS;

    if (!entry->is_whole) {
        *reply = entry->replies[0];
        return NULL;
    }
    if (query->core < 0 || (size_t)query->core >= core_count)
        return not_found("no program %s: the last core of its entry is %zu",
                         program_query_name(query).string, core_count - 1);
    if (query->target < PROGRAM_MAIN || query->target > PROGRAM_UNSHARDING)
        return invalid_argument("fetch target %d is not MAIN, SHARDING or UNSHARDING",
                                query->target);
    *reply = entry->replies[query->core * PROGRAM_TARGETS + query->target - PROGRAM_MAIN];
    return NULL;
}
