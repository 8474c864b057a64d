/* The `program` commands. They wait for a disk or an upstream, so each has a thread of its own. */
#include <errno.h>
#include <inttypes.h>
#include <semaphore.h>
#include <unistd.h>

#include "admin/call.h"
#include "program_cache/programs.h"

static const char *const target_names[] = {
    [PROGRAM_MAIN] = "main", [PROGRAM_SHARDING] = "sharding", [PROGRAM_UNSHARDING] = "unsharding"};

/* What this thread waits for, while another puts or fetches. */
struct handoff {
    union {
        struct program_put put;
        struct program_waiter waiter;
    };
    sem_t ended;
    struct status *status;
    struct program_entry *entry;
};

static void end_handoff(struct handoff *handoff, struct status *status, struct program_entry *entry)
{
    handoff->status = status;
    handoff->entry = status ? NULL : object_ref(entry);
    sem_post(&handoff->ended);
}

/* On success the entry lasts as long as the call. */
static struct status *await_handoff(struct admin_call *call, struct handoff *handoff)
{
    while (sem_wait(&handoff->ended) < 0)
        continue;
    sem_destroy(&handoff->ended);
    return handoff->status ? handoff->status : arena_adopt(call->arena, handoff->entry);
}

static struct programs *programs_of(const struct admin_call *call)
{
    return task_feature(call->task, &program_cache_feature);
}

static struct admin_words words_of(const struct admin_call *call)
{
    return (struct admin_words){call->request->command, call->request->arguments};
}

static const char *key_of(const struct admin_call *call)
{
    struct admin_words words = words_of(call);

    while (admin_words_next(&words) && words.option)
        continue;
    return words.value;
}

static bool has_option(const struct admin_call *call, const char *option)
{
    for (struct admin_words words = words_of(call); admin_words_next(&words);)
        if (words.option && string_equal(words.option, option))
            return true;
    return false;
}

/* Anything else, such as a pipe, could block for ever. */
static struct status *check_regular(int fd, const char *name, size_t *size)
{
    struct stat facts;

    if (fstat(fd, &facts) < 0)
        return status_from_errno(errno, "cannot examine %s", name);
    if (!S_ISREG(facts.st_mode))
        return failed_precondition("%s is not a regular file", name);
    *size = (size_t)facts.st_size;
    return NULL;
}

/* A string, since many readers of JSON round large numbers. */
static json_t *uid_json(const struct program_entry *entry)
{
    bool is_known = entry->is_whole || !entry->query.key.size;

    return is_known ? json_sprintf("%" PRId64, entry->query.uid) : json_null();
}

/* put */

/* The files of one kind, a core each, in the order given. */
struct role {
    const char *option;
    enum program_target target;
    bool is_metadata;
    size_t count;
};

static struct status *assign_file(struct role *role, const char *name, int fd,
                                  struct program_source *sources)
{
    struct program_source *source =
        &sources[role->count++ * PROGRAM_TARGETS + role->target - PROGRAM_MAIN];
    struct program_bytes *bytes = role->is_metadata ? &source->metadata : &source->code;

    source->is_present |= !role->is_metadata;
    *bytes = (struct program_bytes){.file_name = name, .fd = fd};
    return check_regular(fd, name, &bytes->size);
}

static struct status *read_upload(struct admin_call *call, struct program_upload *upload)
{
    struct role roles[] = {{"", PROGRAM_MAIN},
                           {"--metadata", PROGRAM_MAIN, .is_metadata = true},
                           {"--sharding", PROGRAM_SHARDING},
                           {"--unsharding", PROGRAM_UNSHARDING}};
    const int *descriptor = call->request->descriptors;
    struct program_source *sources;

    ARENA_TRY(call->arena, sources, call->request->descriptor_count * PROGRAM_TARGETS);
    for (struct admin_words words = words_of(call); admin_words_next(&words);)
        for (struct role *role = roles; words.is_file && role < roles + ARRAY_SIZE(roles); role++)
            if (string_equal(role->option, words.option ? words.option : ""))
                TRY(assign_file(role, words.value, *descriptor++, sources));

    size_t core_count = roles[0].count;
    for (size_t i = 1; i < ARRAY_SIZE(roles); i++)
        if (roles[i].count > core_count)
            return invalid_argument("%s is given for %zu cores, but there are %zu", roles[i].option,
                                    roles[i].count, core_count);
    for (size_t core = 0; core < core_count; core++)
        sources[core * PROGRAM_TARGETS].may_modify_variables =
            has_option(call, "--may-modify-variables");
    *upload = (struct program_upload){span_of(key_of(call)), sources, core_count,
                                      has_option(call, "--pin")};
    return NULL;
}

static void was_put(struct program_put *put, struct status *status, struct program_entry *entry)
{
    end_handoff(CONTAINER_OF(put, struct handoff, put), status, entry);
}

/* Not on this thread, whose allocations may pass server.memory_limit. */
struct status *admin_program_put(struct admin_call *call)
{
    struct handoff handoff = {.put.done = was_put};

    TRY(read_upload(call, &handoff.put.upload));
    sem_init(&handoff.ended, false, 0);
    programs_put(programs_of(call), &handoff.put);
    TRY(await_handoff(call, &handoff));
    call->result = json_pack("{ss so sI sI}", "key", key_of(call), "uid", uid_json(handoff.entry),
                             "cores", (json_int_t)handoff.put.upload.core_count, "bytes",
                             (json_int_t)handoff.entry->size);
    return NULL;
}

/* get */

static void was_fetched(struct program_waiter *waiter, struct status *status,
                        struct program_entry *entry)
{
    end_handoff(CONTAINER_OF(waiter, struct handoff, waiter), status, entry);
}

static struct status *write_output(int fd, struct span bytes)
{
    TRY(check_regular(fd, "the output", &(size_t){0}));
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = pwrite(fd, bytes.data + done, bytes.size - done, (off_t)done);

        if (written == 0 || (written < 0 && errno != EINTR))
            return status_from_errno(written ? errno : ENOSPC, "cannot write the output");
        done += (size_t)MAX(written, 0);
    }
    if (ftruncate(fd, (off_t)bytes.size) < 0)
        return status_from_errno(errno, "cannot write the output");
    return NULL;
}

static struct status *read_query(const struct admin_call *call, struct program_query *query)
{
    bool sharding = has_option(call, "--sharding"), unsharding = has_option(call, "--unsharding");

    if (sharding && unsharding)
        return invalid_argument("choose one of --sharding and --unsharding");
    query->target = sharding ? PROGRAM_SHARDING : unsharding ? PROGRAM_UNSHARDING : PROGRAM_MAIN;
    return program_query_parse(key_of(call), query);
}

struct status *admin_program_get(struct admin_call *call)
{
    struct handoff handoff = {.waiter.done = was_fetched};
    struct program_query *query = &handoff.waiter.query;
    struct program program;
    struct span reply;

    TRY(read_query(call, query));
    sem_init(&handoff.ended, false, 0);
    programs_fetch(programs_of(call), &handoff.waiter);
    TRY(await_handoff(call, &handoff));
    TRY(program_entry_reply(handoff.entry, query, &reply));
    if (!program_parse(reply, &program) || program.is_empty)
        return not_found("\"%s\" has no %s program", key_of(call), target_names[query->target]);

    struct span bytes = has_option(call, "--metadata") ? program.metadata : program.code;
    TRY(write_output(call->request->descriptors[0], bytes));
    call->result = json_pack("{ss sI sb}", "key", key_of(call), "bytes", (json_int_t)bytes.size,
                             "may_modify_variables", program.may_modify_variables);
    return NULL;
}

/* list and evict */

static json_t *listed_json(const struct listed_program *listed)
{
    const struct program_entry *entry = listed->entry;
    const struct program_query *query = &entry->query;
    bool is_named = query->target >= PROGRAM_MAIN && query->target <= PROGRAM_UNSHARDING;
    bool is_whole = entry->is_whole;

    /* clang-format off */
    return json_pack("{so so ss so so ss? sI sb sI}",
        "key",    query->key.size ? json_stringn(query->key.data, query->key.size) : json_null(),
        "uid",    uid_json(entry),
        "origin", is_whole ? "put" : "upstream",
        "cores",  is_whole ? json_integer(entry->reply_count / PROGRAM_TARGETS) : json_null(),
        "core",   is_whole ? json_null() : json_integer(query->core),
        "target", is_named ? target_names[query->target] : NULL,
        "bytes",  (json_int_t)entry->size,
        "pinned", listed->is_pinned,
        "hits",   (json_int_t)listed->hits);
    /* clang-format on */
}

struct status *admin_program_list(struct admin_call *call)
{
    json_t *rows = admin_result_list(call, "programs");
    struct listed_program *listed;
    size_t count;

    TRY(program_cache_list(programs_of(call)->cache, call->arena, &listed, &count));
    for (size_t i = 0; i < count; i++)
        TRY(admin_append(rows, listed_json(&listed[i])));
    return NULL;
}

struct status *admin_program_evict(struct admin_call *call)
{
    struct cache_stats dropped;

    TRY(program_cache_evict(programs_of(call)->cache, key_of(call), &dropped));
    call->result = json_pack("{ss sI sI}", "key", key_of(call), "entries",
                             (json_int_t)dropped.entries, "bytes", (json_int_t)dropped.bytes);
    return NULL;
}
