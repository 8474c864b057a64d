#include "daemon/restart/cargo.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/sharing.h"
#include "kernels/registry.h"
#include "task/image.h"
#include "tensor/deferred.h"

/* Packing */

struct packer {
    struct image_sink sink;
    struct cargo *cargo;
};

/* A ticket is the tensor's offset in the shared memory, in eight bytes, little-endian. */
static struct status *put(struct image_sink *sink, UNUSED const struct image_part *part,
                          struct tensor *tensor, struct buffer *ticket)
{
    struct cargo *cargo = CONTAINER_OF(sink, struct packer, sink)->cargo;
    size_t size = tensor_bytes(tensor), moved;

    if (tensor_is_deferred(tensor) || dtype_is_boxed(tensor->dtype) || !sharing_is_possible(size))
        return NULL;
    do {
        moved = 0;
        TRY(sharing_move_out(tensor->data, size, &moved));
    } while (moved);
    TRY(arena_adopt(cargo->arena, object_ref(tensor)));
    cargo->shared_bytes += size;

    uint64_t offset = htole64(sharing_offset(tensor->data));
    buffer_append(ticket, &offset, sizeof offset);
    return buffer_status(ticket);
}

/* For a moment, what is not shared is there three times: here, in the image and in the new process.
 */
static struct status *check_room(const struct cargo *cargo)
{
    struct budget_usage usage = budget_usage();
    size_t unshared = usage.used - MIN(cargo->shared_bytes, usage.used),
           needed = unshared + cargo->copied_bytes,
           left = usage.limit - MIN(usage.used, usage.limit);

    if (needed <= left)
        return NULL;
    return status_new(STATUS_RESOURCE_EXHAUSTED,
                      "strings, graphs and small tensors have to be copied, which takes %zu bytes, "
                      "and server.memory_limit leaves %zu",
                      needed, left);
}

static void write_piece(void *file, struct span bytes, UNUSED const void *owner)
{
    fwrite(bytes.data, 1, bytes.size, file);
}

static struct status *write_image(struct cargo *cargo, const struct wire_writer *image)
{
    FILE *file = NULL;
    int fd = -1;

    if ((cargo->image = memfd_create("tensorworkerd image", MFD_CLOEXEC)) < 0 ||
        (fd = fcntl(cargo->image, F_DUPFD_CLOEXEC, 0)) < 0 || !(file = fdopen(fd, "w"))) {
        struct status *status = status_from_errno(errno, "cannot make a file in memory");

        if (fd >= 0)
            close(fd);
        return status;
    }
    wire_writer_each(image, write_piece, file);

    bool has_failed = ferror(file);
    if (fclose(file) != 0 || has_failed)
        return status_from_errno(errno, "cannot write the task's image");
    return NULL;
}

struct status *cargo_pack(struct cargo *cargo, struct task *task)
{
    struct packer packer = {{put, .shares_memory = true}, cargo};
    struct image_summary summary = {0};
    struct wire_writer image = {0};

    TRY(arena_new(&cargo->arena));

    bool was_exempt = budget_set_exempt(false);
    struct status *status = image_write(task, &packer.sink, &image, &summary);
    budget_set_exempt(was_exempt);
    if (status)
        status = status_prefix(status, "cannot make the task's image: ");
    else
        status = object_ref(summary.gap);
    cargo->copied_bytes = wire_writer_size(&image);
    if (!status && !(status = check_room(cargo)))
        status = write_image(cargo, &image);
    object_unref(summary.gap);
    wire_writer_done(&image);
    return status;
}

void cargo_done(struct cargo *cargo)
{
    if (cargo->image >= 0)
        close(cargo->image);
    object_unref(cargo->arena);
    *cargo = (struct cargo){.image = -1};
}

/* Unpacking */

static struct status *get(UNUSED struct image_source *source, struct span ticket, enum dtype dtype,
                          const struct shape *shape, struct tensor **tensor)
{
    uint64_t offset;
    int64_t count;
    void *block;

    if (ticket.size != sizeof offset || dtype_is_boxed(dtype))
        return image_malformed("ticket");
    memcpy(&offset, ticket.data, sizeof offset);
    TRY(shape_count(shape, &count));
    TRY(sharing_adopt(le64toh(offset), (size_t)count * dtype_size(dtype), &block));
    return tensor_adopt(dtype, shape, block, tensor);
}

struct status *cargo_unpack(int image, struct task *task)
{
    struct image_summary summary = {0};
    struct stat file;
    void *bytes;

    if (fstat(image, &file) < 0 ||
        (bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_SHARED, image, 0)) == MAP_FAILED)
        return status_from_errno(errno, "cannot read the task's image");

    struct status *status =
        image_read(task, &kernel_image_kinds, &(struct image_source){get, .shares_memory = true},
                   (struct span){bytes, (size_t)file.st_size}, &summary);
    munmap(bytes, (size_t)file.st_size);
    return status;
}
