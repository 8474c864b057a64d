#include "kernels/files/lines.h"

#include "storage/file.h"

static struct status *split_file(const struct file *file, struct arena *arena, struct lines *lines)
{
    char *bytes = arena_reserve(arena, file->size);
    struct buffer list = {0};

    if (!bytes)
        return arena_failure(arena);
    TRY(file_read(file, 0, bytes, file->size));
    for (struct span rest = {bytes, file->size}; rest.size;) {
        struct span line = span_take_until(&rest, '\n');

        line.size -= line.size && line.data[line.size - 1] == '\r';
        buffer_append(&list, &line, sizeof line);
    }
    return arena_take_array(arena, &list, sizeof *lines->list, &lines->list, &lines->count);
}

struct status *lines_read(const struct storage *storage, struct span path, struct arena *arena,
                          struct lines *lines)
{
    struct file file;

    TRY(file_open(storage, path, &file));

    struct status *status = split_file(&file, arena, lines);
    file_done(&file);
    return status;
}
