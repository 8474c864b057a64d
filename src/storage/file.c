#include "storage/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static struct status *open_regular(struct file *file, int mode)
{
    const struct place *place = &file->place;
    struct stat facts;

    file->fd = openat(place->folder, place_name(place),
                      mode | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    if (file->fd < 0 || fstat(file->fd, &facts) < 0)
        return place_failure(place, "open", errno);
    if (!S_ISREG(facts.st_mode))
        return place_blame(place, failed_precondition("not a regular file"));
    file->size = (size_t)facts.st_size;
    return NULL;
}

struct status *file_open(const struct storage *storage, struct span path, struct file *file)
{
    TRY(storage_find(storage, path, PLACE_FOLLOW, &file->place));

    struct status *status = open_regular(file, O_RDONLY);
    if (status)
        file_done(file);
    return status;
}

struct status *file_read(const struct file *file, size_t offset, void *destination, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got =
            pread(file->fd, (char *)destination + done, size - done, (off_t)(offset + done));

        if (got < 0 && errno != EINTR)
            return place_failure(&file->place, "read", errno);
        if (got == 0)
            return place_blame(
                &file->place,
                status_new(STATUS_DATA_LOSS, "the file is cut short at %zu bytes", offset + done));
        done += (size_t)MAX(got, 0);
    }
    return NULL;
}

void file_done(struct file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
    place_done(&file->place);
}

struct status *file_append(const struct storage *storage, struct span path, struct span bytes)
{
    struct file file;

    TRY(storage_find(storage, path, PLACE_FOLLOW, &file.place));

    struct status *status = open_regular(&file, O_WRONLY | O_APPEND | O_CREAT);
    for (size_t done = 0; done < bytes.size && !status;) {
        ssize_t put = write(file.fd, bytes.data + done, bytes.size - done);

        if (put > 0)
            done += (size_t)put;
        else if (put == 0 || errno != EINTR)
            status = place_failure(&file.place, "write", put ? errno : ENOSPC);
    }
    file_done(&file);
    return status;
}
