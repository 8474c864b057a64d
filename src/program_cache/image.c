/* The entries that no folder has, in an image. Each is as in the body of its file. */
#include "program_cache/format.h"
#include "program_cache/programs.h"

static void save_entry(struct image_writer *writer, void *item)
{
    const struct listed_program *listed = item;
    struct wire_writer body = {0};

    program_body_write(&body, listed->entry, listed->is_pinned);
    image_put_encoded(writer, &body);
}

void programs_save(void *self, struct image_writer *writer)
{
    struct programs *programs = self;
    struct listed_program *list;
    size_t count = 0;

    if (!programs->directory)
        image_check(writer, program_cache_list(programs->cache, image_writer_scope(writer)->arena,
                                               &list, &count));
    for (size_t i = 0; i < count; i++)
        image_put_item(writer, save_entry, &list[i]);
    image_end_list(writer);
}

static struct status *load_entry(struct image_reader *reader, void *cache)
{
    struct span body = image_get_bytes(reader);
    struct program_entry *entry;

    TRY(program_entry_new(&entry));
    TRY(arena_adopt(image_reader_scope(reader)->arena, entry));
    if (!(body.data = arena_string(entry->arena, body)))
        return arena_failure(entry->arena);
    TRY(program_body_read(body, entry));
    return program_cache_admit(cache, entry);
}

struct status *programs_load(void *self, struct image_reader *reader)
{
    return image_get_list(reader, load_entry, ((struct programs *)self)->cache);
}
