#include "storage/file.h"

#include "storage/driver.h"

struct status *file_open(const struct storage *storage, struct span path, struct file *file)
{
    TRY(storage_find(storage, path, PLACE_FOLLOW, &file->place));

    struct status *status = file->place.driver->open(file);
    if (status)
        file_done(file);
    return status;
}

struct status *file_read(const struct file *file, size_t offset, void *destination, size_t size)
{
    return size ? file->place.driver->read(file, offset, destination, size) : NULL;
}

struct status *file_cut_short(const struct file *file, size_t size)
{
    return place_blame(&file->place,
                       status_new(STATUS_DATA_LOSS, "the file is cut short at %zu bytes", size));
}

size_t file_stride(const struct file *file)
{
    return file->place.driver->stride();
}

void file_present_path(const struct file *file, char path[PATH_MAX])
{
    file->place.driver->present_path(file, path);
}

void file_done(struct file *file)
{
    file->place.driver->close(file);
    place_done(&file->place);
}

struct status *file_append(const struct storage *storage, struct span path, struct span bytes)
{
    struct place place;

    TRY(storage_find(storage, path, PLACE_FOLLOW, &place));

    struct status *status = place.driver->append(&place, bytes);
    place_done(&place);
    return status;
}

void file_remove(const struct place *place, bool with_folder)
{
    place->driver->remove(place, with_folder);
}
