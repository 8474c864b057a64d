#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

#define ALIGNMENT alignof(max_align_t)
#define FIRST_CHUNK 1000 /* within glibc's per-thread cache */
#define LARGEST_CHUNK (128 * KIB)

struct chunk {
    struct chunk *next;
    size_t size;
    alignas(ALIGNMENT) char bytes[];
};

struct adopted {
    struct adopted *next;
    const void *object;
};

struct arena {
    struct object object;
    struct chunk *chunks;
    struct adopted *adopted;
    struct status *failure;
    char *free;
    size_t room, next_chunk;
    alignas(ALIGNMENT) char bytes[];
};

static void arena_destroy(void *self)
{
    struct arena *arena = self;

    for (struct adopted *adopted = arena->adopted; adopted; adopted = adopted->next)
        object_unref(adopted->object);
    for (struct chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        bulk_free(chunk, chunk->size);
    }
    object_unref(arena->failure);
    mem_free(arena);
}

struct status *arena_new(struct arena **arena)
{
    /* Not counted, so that a request to free memory can be decoded when there is none. */
    struct arena *new = mem_alloc(FIRST_CHUNK);

    if (!new)
        return status_no_memory();
    *new = (struct arena){
        .free = new->bytes, .room = FIRST_CHUNK - sizeof *new, .next_chunk = 4 * KIB};
    object_init(&new->object, arena_destroy);
    *arena = new;
    return NULL;
}

static char *add_chunk(struct arena *arena, size_t room)
{
    void *block;
    struct status *failure = bulk_alloc(sizeof(struct chunk) + room, &block);

    if (failure) {
        object_unref(arena->failure);
        arena->failure = failure;
        return NULL;
    }
    struct chunk *chunk = block;
    *chunk = (struct chunk){.next = arena->chunks, .size = sizeof *chunk + room};
    arena->chunks = chunk;
    return chunk->bytes;
}

void *arena_reserve(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = DIVIDE_UP(size, ALIGNMENT) * ALIGNMENT;
    if (size > arena->room) {
        if (size > arena->next_chunk / 4)
            return add_chunk(arena, size);

        char *bytes = add_chunk(arena, arena->next_chunk);
        if (!bytes)
            return NULL;
        arena->free = bytes;
        arena->room = arena->next_chunk;
        arena->next_chunk = MIN(2 * arena->next_chunk, LARGEST_CHUNK);
    }
    arena->free += size;
    arena->room -= size;
    return arena->free - size;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t bytes;
    void *block = __builtin_mul_overflow(count, size, &bytes) ? NULL : arena_reserve(arena, bytes);

    return block ? memset(block, 0, bytes) : NULL;
}

char *arena_string(struct arena *arena, struct span span)
{
    char *string = arena_alloc(arena, span.size + 1, 1);

    return string && span.size ? memcpy(string, span.data, span.size) : string;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *string = size < INT32_MAX ? arena_reserve(arena, size + 1) : NULL;
    if (!string)
        return NULL;
    va_start(arguments, format);
    vsnprintf(string, size + 1, format, arguments);
    va_end(arguments);
    return string;
}

struct status *arena_failure(const struct arena *arena)
{
    if (!arena->failure)
        return status_no_memory();
    object_ref(arena->failure);
    return arena->failure;
}

struct status *arena_adopt(struct arena *arena, const void *counted)
{
    struct adopted *adopted = arena_reserve(arena, sizeof *adopted);

    if (!adopted) {
        object_unref(counted);
        return arena_failure(arena);
    }
    *adopted = (struct adopted){.next = arena->adopted, .object = counted};
    arena->adopted = adopted;
    return NULL;
}

struct status *arena_take_array(struct arena *arena, struct buffer *items, size_t item_size,
                                void *array, size_t *count)
{
    struct status *status = buffer_status(items);
    char *copy = status ? NULL : arena_string(arena, buffer_span(items));

    if (copy) {
        memcpy(array, &copy, sizeof copy);
        *count = items->size / item_size;
    }
    buffer_done(items);
    return copy || status ? status : arena_failure(arena);
}
