/* Prints the part of docs/ops.md that comes from the kernel tables. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/registry.h"

#define LINE_WIDTH 100

static bool is_first_of_its_title(size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (string_equal(kernel_families[i]->title, kernel_families[index]->title))
            return false;
    return true;
}

/* The op of that title that follows `previous` in alphabetical order, or NULL. */
static const char *next_op(const char *title, const char *previous)
{
    const char *next = NULL;

    for (const struct kernel_family *const *family = kernel_families; *family; family++) {
        for (size_t i = 0; string_equal((*family)->title, title) && i < (*family)->count; i++) {
            const char *op = (*family)->kernels[i].op;

            if (strcmp(op, previous) > 0 && (!next || strcmp(op, next) < 0))
                next = op;
        }
    }
    return next;
}

static void print_section(const char *title)
{
    size_t column = LINE_WIDTH;

    printf("\n### %s\n", title);
    for (const char *op = next_op(title, ""); op; op = next_op(title, op)) {
        size_t width = strlen(op) + strlen(" ``");
        bool fits = column + width <= LINE_WIDTH;

        printf("%c`%s`", fits ? ' ' : '\n', op);
        column = fits ? column + width : width - 1;
    }
    putchar('\n');
}

int main(void)
{
    for (size_t i = 0; kernel_families[i]; i++)
        if (is_first_of_its_title(i))
            print_section(kernel_families[i]->title);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
