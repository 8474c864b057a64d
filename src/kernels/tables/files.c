/* TFRA's ops that save a table to files of its own, and add such files to a table. Their inputs are
 * the table, a folder and a name. */
#include <stdlib.h>

#include "base/log.h"
#include "exec/kernel_resource.h"
#include "exec/run.h"
#include "graph/tfra.h"
#include "kernels/registry.h"
#include "kernels/tables/shard.h"
#include "storage/pattern.h"
#include "table/table.h"

/* A variable with such a name can only have been set for these ops, so it is no secret. */
#define VARIABLE_PREFIX "TFRA_SAVED_KV"

/* What stands between a table's name and the number of its shard. */
#define SHARD_MARK "_mht_"

/* A load holds the table's latch for about so many bytes at a time, or more from a bucket. */
#define PIECE_BYTES (1 * MIB)

#define FILE_VALUE_DTYPES (DTYPES_NUMBER | DT_BIT(DT_BOOL) | DT_BIT(DT_STRING))

struct file_op {
    enum dtype key_dtype, value_dtype;
    const char *variable;
    const char *folder; /* the variable's value, which overrides the input; or NULL */
    bool appends, loads_all;
};

static struct status *prepare(struct kernel_setup *setup)
{
    struct span name = kernel_attr_string(setup, "dirpath_env"), rest = name;
    struct file_op *op = setup->state;

    op->key_dtype = kernel_attr_type(setup, "key_dtype");
    op->value_dtype = kernel_attr_type(setup, "value_dtype");
    if (!name.size)
        return NULL;
    if (!span_take_prefix(&rest, VARIABLE_PREFIX) || memchr(name.data, '=', name.size))
        return status_new(STATUS_PERMISSION_DENIED,
                          "dirpath_env is '%.*s', but a graph may consult only variables whose "
                          "names start with " VARIABLE_PREFIX,
                          SPAN_ARGS(name));
    if (!(op->variable = arena_string(setup->arena, name)))
        return arena_failure(setup->arena);
    op->folder = getenv(op->variable);
    return NULL;
}

static struct status *prepare_save(struct kernel_setup *setup)
{
    ((struct file_op *)setup->state)->appends = kernel_attr_bool(setup, "append_to_file");
    return prepare(setup);
}

static struct status *prepare_load(struct kernel_setup *setup)
{
    ((struct file_op *)setup->state)->loads_all = kernel_attr_bool(setup, "load_entire_dir");
    return prepare(setup);
}

/* Consumes `status`, which may quote the variable's value. */
static struct status *conceal_folder(const struct kernel_call *call, struct status *status)
{
    const struct file_op *op = call->state;
    enum status_code code = status_code(status);

    if (!op->folder || code == STATUS_OK)
        return status;
    log_warning("%s: %s", call->name, status->message);
    object_unref(status);
    return status_new(code, "this failed in the folder that $%s names; the daemon's log says why",
                      op->variable);
}

static struct status *input_table(struct kernel_call *call, struct table **table,
                                  struct shard_layout *layout)
{
    const struct file_op *op = call->state;

    TRY(kernel_input_resource(call, 0, &table_type, table));
    TRY(table_check_dtypes(*table, op->key_dtype, op->value_dtype));
    if ((*table)->kind != &mutable_table_kind)
        return invalid_argument("only a mutable hash table has such files");
    *layout = (struct shard_layout){op->key_dtype, op->value_dtype, (*table)->values.width};
    return NULL;
}

static struct status *input_text(const struct kernel_call *call, size_t index, const char *what,
                                 const char **text)
{
    TRY(kernel_check_rank(call, index, 0, what));

    struct span span = tensor_string(call->inputs[index], 0);
    if (span.size >= PATH_MAX || memchr(span.data, '\0', span.size))
        return invalid_argument("%s is longer than any path, or holds a NUL", what);
    *text = span.data;
    return NULL;
}

/* `name` is the end of `path`. */
static struct status *input_path(const struct kernel_call *call, struct arena *arena,
                                 const char **path, const char **name)
{
    const char *folder = ((const struct file_op *)call->state)->folder, *given;

    if (!folder)
        TRY(input_text(call, 1, "dirpath", &folder));
    TRY(input_text(call, 2, "file_name", &given));
    if (!(*path = arena_printf(arena, "%s%s%s", folder, *folder ? "/" : "", given)))
        return arena_failure(arena);
    *name = *path + strlen(*path) - strlen(given);
    return NULL;
}

/* Saving */

static struct status *save(struct kernel_call *call)
{
    struct shard_contents contents = {.appends = ((struct file_op *)call->state)->appends};
    const char *path, *name;
    struct table *table;
    struct arena *arena;

    TRY(input_table(call, &table, &contents.layout));
    TRY(kernel_arena(call, &arena));
    TRY(input_path(call, arena, &path, &name));
    TRY(table_export(table, &contents.keys, &contents.values));

    struct status *status = shard_write(call->storage, path, &contents, call->cancellation);
    object_unref(contents.keys);
    object_unref(contents.values);
    return conceal_folder(call, status);
}

/* Loading */

/* How far a load has come. It outlasts the waits for the table. */
struct load {
    struct object object;
    struct arena *arena;
    struct shard_layout layout;
    const char **paths; /* of the shards that are left */
    size_t path_count;
    struct shard shard; /* the first of them */
    bool is_open;
    int64_t next_row;
    struct tensor *keys, *values; /* a piece that has been read, and not yet stored */
};

static void load_destroy(void *self)
{
    struct load *load = self;

    if (load->is_open)
        shard_done(&load->shard);
    object_unref(load->keys);
    object_unref(load->values);
    object_unref(load->arena); /* which holds the load */
}

/* What all shards of a table start with. Without the mark, TFRA takes four characters. */
static size_t common_size(const char *name)
{
    size_t size = MIN(strlen(name), strlen(SHARD_MARK) - 1);

    for (const char *mark = name; (mark = strstr(mark, SHARD_MARK)); mark++)
        size = (size_t)(mark - name) + strlen(SHARD_MARK);
    return size;
}

/* Either file tells of a shard, so that the lack of the other is noticed. */
static struct status *find_shards(const struct kernel_call *call, struct span start,
                                  struct load *load)
{
    static const char *const suffixes[] = {SHARD_KEYS_SUFFIX, SHARD_VALUES_SUFFIX};
    struct span patterns[ARRAY_SIZE(suffixes)];
    char *escaped;
    size_t count;

    ARENA_TRY(load->arena, escaped, 2 * start.size + 1);
    for (size_t i = 0, size = 0; i < start.size; i++) {
        if (strchr("*?[\\", start.data[i]))
            escaped[size++] = '\\';
        escaped[size++] = start.data[i];
    }
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        const char *pattern = arena_printf(load->arena, "%s*%s", escaped, suffixes[i]);

        if (!pattern)
            return arena_failure(load->arena);
        patterns[i] = span_of(pattern);
    }
    TRY(storage_match(call->storage, patterns, ARRAY_SIZE(patterns), call->cancellation,
                      load->arena, &load->paths, &count));
    for (size_t i = 0; i < count; i++) {
        const char *file = load->paths[i];
        const char *path =
            arena_string(load->arena, (struct span){file, (size_t)(strrchr(file, '-') - file)});

        if (!path)
            return arena_failure(load->arena);
        if (!load->path_count || !string_equal(path, load->paths[load->path_count - 1]))
            load->paths[load->path_count++] = path;
    }
    return NULL;
}

static struct status *list_shards(const struct kernel_call *call, struct load *load)
{
    const char *path, *name;

    TRY(input_path(call, load->arena, &path, &name));
    if (((const struct file_op *)call->state)->loads_all)
        return find_shards(call, (struct span){path, (size_t)(name - path) + common_size(name)},
                           load);
    ARENA_TRY(load->arena, load->paths, 1);
    load->paths[load->path_count++] = path;
    return NULL;
}

/* Checks all the files before the table changes. */
static struct status *begin_load(struct kernel_call *call, const struct shard_layout *layout)
{
    struct arena *arena;
    struct load *load;

    TRY(kernel_arena(call, &arena));
    ARENA_TRY(arena, load, 1);
    *load = (struct load){.arena = object_ref(arena), .layout = *layout};
    object_init(&load->object, load_destroy);
    *kernel_progress(call) = load;

    TRY(list_shards(call, load));
    for (size_t i = 0; i < load->path_count; i++) {
        TRY(shard_open(call->storage, load->paths[i], layout, &load->shard));
        shard_done(&load->shard);
    }
    return NULL;
}

static struct status *read_piece(struct load *load)
{
    const struct shard *shard = &load->shard;
    size_t row_size = (shard->keys.size + shard->values.size) / (size_t)shard->count;
    size_t bytes = MAX(PIECE_BYTES, file_stride(&shard->values) / 2);
    int64_t count = MIN(shard->count - load->next_row, (int64_t)(bytes / row_size) + 1);

    TRY(tensor_new(load->layout.key_dtype, SHAPE_OF(count), &load->keys));
    TRY(tensor_new(load->layout.value_dtype, SHAPE_OF(count, load->layout.width), &load->values));
    TRY(shard_read(&shard->keys, load->next_row, load->keys));
    return shard_read(&shard->values, load->next_row * load->layout.width, load->values);
}

static struct status *load_piece(const struct kernel_call *call, struct table *table,
                                 struct load *load)
{
    TRY(object_ref(cancellation_reason(call->cancellation)));
    if (!load->keys)
        TRY(read_piece(load));
    TRY(table_insert(table, &(struct batch){.keys = load->keys,
                                            .values = load->values,
                                            .count = load->keys->count,
                                            .cancellation = call->cancellation,
                                            .is_restore = true}));
    load->next_row += load->keys->count;
    tensors_release(&load->keys, 1);
    tensors_release(&load->values, 1);
    obstacle_reset(false, 0); /* the next piece waits for its own turn */
    return NULL;
}

static struct status *go_on(const struct kernel_call *call, struct table *table, struct load *load)
{
    for (; load->path_count; load->paths++, load->path_count--) {
        if (!load->is_open)
            TRY(shard_open(call->storage, *load->paths, &load->layout, &load->shard));
        load->is_open = true;
        while (load->next_row < load->shard.count)
            TRY(load_piece(call, table, load));
        shard_done(&load->shard);
        load->is_open = false;
        load->next_row = 0;
    }
    return NULL;
}

static struct status *load_shards(struct kernel_call *call)
{
    struct shard_layout layout;
    struct table *table;

    TRY(input_table(call, &table, &layout));
    if (!*kernel_progress(call))
        TRY(conceal_folder(call, begin_load(call, &layout)));

    struct load *load = *kernel_progress(call);
    if (load->layout.width != layout.width)
        return failed_precondition("the table was replaced during the load");
    return conceal_folder(call, go_on(call, table, load));
}

#define FILE_OP(name, run, prepare)                                                                \
    TFRA_ROWS(name, run, prepare, sizeof(struct file_op), .flags = KERNEL_BLOCKS,                  \
              .types = {{"key_dtype", TABLE_KEY_DTYPES}, {"value_dtype", FILE_VALUE_DTYPES}})

static const struct kernel kernels[] = {
    FILE_OP("CuckooHashTableSaveToFileSystem", save, prepare_save),
    FILE_OP("CuckooHashTableLoadFromFileSystem", load_shards, prepare_load),
};

const struct kernel_family table_shard_kernels = KERNEL_FAMILY("Lookup tables", kernels);
