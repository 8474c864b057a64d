#include "kernels/optimizers/update.h"

#include "kernels/sparse/precision.h"
#include "tensor/scattered.h"

#define WIDENED_BLOCK 128

/* Runs the loop of a wider dtype on copies of a few elements at a time. */
struct widened_update {
    const struct update *update;
    stretches_fn *loop;
    enum dtype dtype;
};

static void update_block(const struct widened_update *widened, int64_t target, int64_t source,
                         int64_t length)
{
    union {
        float f32[WIDENED_BLOCK];
        double complex c128[WIDENED_BLOCK];
    } variables[UPDATE_MAX_VARIABLES], gradient;
    const struct update *narrow = widened->update;
    int64_t size = (int64_t)dtype_size(widened->dtype);
    struct update wide = *narrow;
    struct stretches whole;

    whole.count = 1;
    whole.length = length;
    whole.target[0] = whole.source[0] = 0;
    wide.gradient = &gradient;
    elements_widen(widened->dtype, &gradient, (const char *)narrow->gradient + source * size,
                   length);
    for (int i = 0; i < UPDATE_MAX_VARIABLES && narrow->variables[i]; i++) {
        wide.variables[i] = &variables[i];
        elements_widen(widened->dtype, &variables[i], (char *)narrow->variables[i] + target * size,
                       length);
        for (int earlier = 0; earlier < i; earlier++)
            if (narrow->variables[earlier] == narrow->variables[i])
                wide.variables[i] = wide.variables[earlier];
    }
    widened->loop(&wide, &whole);
    for (int i = 0; i < UPDATE_MAX_VARIABLES && narrow->variables[i]; i++)
        elements_narrow(widened->dtype, (char *)narrow->variables[i] + target * size,
                        wide.variables[i], length);
}

static void update_widened(const void *context, const struct stretches *stretches)
{
    for (int k = 0; k < stretches->count; k++)
        for (int64_t done = 0; done < stretches->length; done += WIDENED_BLOCK)
            update_block(context, stretches->target[k] + done, stretches->source[k] + done,
                         MIN(stretches->length - done, WIDENED_BLOCK));
}

static stretches_fn *loop_for(enum rule rule, enum dtype wide)
{
    const struct update_loops *loops = wide == DT_FLOAT ? ISA_SELECT(float_update_loops, isa_best())
                                       : wide == DT_DOUBLE ? &double_update_loops
                                                           : &complex_update_loops;

    return loops->rule[rule];
}

static int64_t element_cost(enum dtype wide)
{
    return UPDATE_MAX_VARIABLES * (int64_t)dtype_size(wide);
}

void update_rows(const struct kernel_call *call, enum rule rule, enum dtype dtype,
                 const struct update *update, const struct row_pairs *pairs)
{
    enum dtype wide = dtype_widened(dtype);

    if (wide == dtype)
        rows_visit(call, pairs, element_cost(wide), loop_for(rule, wide), update);
    else
        rows_visit(call, pairs, element_cost(wide), update_widened,
                   &(struct widened_update){update, loop_for(rule, wide), dtype});
}

struct scattered_update {
    const struct update *update;
    stretches_fn *loop;
    const struct tensor *gradient;
};

/* It goes by cache lines of the variables. Only a line that two pieces share is copied. */
static void update_lines(void *context, int64_t begin, int64_t end)
{
    const struct scattered_update *scattered = context;
    size_t size = dtype_size(scattered->gradient->dtype);
    size_t stop = MIN((size_t)end * CACHE_LINE, tensor_bytes(scattered->gradient));
    struct update update = *scattered->update;
    char shared[CACHE_LINE];
    struct stretches one;

    one.count = 1;
    one.source[0] = 0;
    for (size_t offset = (size_t)begin * CACHE_LINE, bytes; offset < stop; offset += bytes) {
        struct span piece = scattered_at(scattered->gradient, offset);

        bytes = MIN(stop - offset, MAX(piece.size / CACHE_LINE, 1) * CACHE_LINE);
        update.gradient = bytes <= piece.size ? piece.data : shared;
        if (bytes > piece.size)
            scattered_read(scattered->gradient, offset, bytes, shared);
        one.target[0] = (int64_t)(offset / size);
        one.length = (int64_t)(bytes / size);
        scattered->loop(&update, &one);
    }
}

void update_from_scattered(const struct kernel_call *call, enum rule rule,
                           const struct update *update, const struct tensor *gradient)
{
    kernel_split(call, (int64_t)DIVIDE_UP(tensor_bytes(gradient), CACHE_LINE),
                 UPDATE_MAX_VARIABLES * CACHE_LINE, update_lines,
                 &(struct scattered_update){update, loop_for(rule, gradient->dtype), gradient});
}
