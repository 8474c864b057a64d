/* The program cache's files. The input is one without its checksum, which is added here. */
#include "base/checksum.h"
#include "fuzz/fuzz.h"
#include "program_cache/format.h"
#include "task/task.h"

#define FILE_NAME "program"

static void ask_for_programs(const struct program_entry *entry)
{
    struct program_query query = entry->query;
    struct span reply;

    REQUIRE(program_query_name(&query).string[0]);
    for (query.core = -1; query.core < 3; query.core++)
        for (query.target = 0; query.target <= PROGRAM_TARGETS + 1; query.target++)
            if (succeeded(program_entry_reply(entry, &query, &reply)))
                REQUIRE(program_parse(reply, &(struct program){0}));
}

static bool run(struct span input)
{
    struct program_entry *entry;
    struct buffer bytes = {0};
    struct file file;

    buffer_append(&bytes, input.data, input.size);
    buffer_append(&bytes, &(uint32_t){checksum_extend(0, input.data, input.size)},
                  sizeof(uint32_t));
    write_whole_file(FILE_NAME, buffer_span(&bytes));
    buffer_done(&bytes);

    MUST(file_open(fuzz_task()->storage, span_of(FILE_NAME), &file));
    MUST(program_entry_new(&entry));
    bool accepted = succeeded(program_file_read(&file, entry));
    if (accepted)
        ask_for_programs(entry);
    object_unref(entry);
    file_done(&file);
    return accepted;
}

static bool example(size_t index, struct buffer *input)
{
    const struct program_source sources[PROGRAM_TARGETS] = {
        {.is_present = true, .code = {4, "code"}, .metadata = {2, "\x08\x01"}}};
    const struct storage *storage = fuzz_task()->storage;
    struct program_entry *entry;
    struct draft *draft;
    struct file file;

    if (index)
        return false;
    MUST(program_entry_of_upload(&(struct program_upload){span_of("key"), sources, 1}, &entry));
    entry->query.uid = 1;
    MUST(draft_new(storage, span_of(FILE_NAME), 0, &draft));
    MUST(program_file_write(draft, entry, true));
    MUST(draft_finish(draft));
    MUST(drafts_publish(&draft, 1));
    MUST(file_open(storage, span_of(FILE_NAME), &file));

    size_t size = file.size - sizeof(uint32_t);
    MUST(file_read(&file, 0, buffer_extend(input, size), size));
    file_done(&file);
    object_unref(draft);
    object_unref(entry);
    return true;
}

const struct fuzz_target program_target = {"program", run, example, .quick_runs = 300};
