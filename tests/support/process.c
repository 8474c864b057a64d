#include "support/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Reachable to the end, so no test needs to free one and no leak checker minds. */
static struct kept {
    struct kept *next;
    char text[];
} * _Atomic kept_texts;

static char *keep(size_t length)
{
    struct kept *kept = calloc(1, sizeof *kept + length + 1);

    ck_assert_ptr_nonnull(kept);
    kept->next = atomic_exchange(&kept_texts, kept);
    return kept->text;
}

const char *formatted(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    ck_assert_int_ge(length, 0);

    char *kept = memcpy(keep(length), text, length);
    free(text);
    return kept;
}

const char *read_descriptor(int fd)
{
    struct stat file;

    ck_assert_int_eq(fstat(fd, &file), 0);
    char *text = keep(file.st_size);
    ck_assert_int_eq(pread(fd, text, file.st_size, 0), file.st_size);
    return text;
}

const char *read_path(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    ck_assert_msg(fd >= 0, "cannot open %s", path);
    const char *text = read_descriptor(fd);
    close(fd);
    return text;
}

const char *built_program(const char *name)
{
    const char *build = getenv("TENSORWORKER_BUILD");

    return formatted("%s/%s", build ? build : "build", name);
}

static int output_file(void)
{
    int fd = memfd_create("output", MFD_CLOEXEC);

    ck_assert_int_eq(fcntl(fd, F_SETFL, O_APPEND), 0);
    return fd;
}

struct process process_start(const char *const *words, const char *const *changes)
{
    struct process process = {.out = output_file(), .err = output_file()};

    process.pid = fork();
    if (process.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(process.out, STDOUT_FILENO);
        dup2(process.err, STDERR_FILENO);
        for (; changes && *changes; changes++)
            strchr(*changes, '=') ? putenv((char *)*changes) : unsetenv(*changes);
        execvp(words[0], (char *const *)words);
        perror(words[0]);
        _exit(127);
    }
    ck_assert_int_gt(process.pid, 0);
    return process;
}

int process_wait(struct process *process)
{
    int status;

    ck_assert_int_gt(process->pid, 0);
    ck_assert_int_eq(waitpid(process->pid, &status, 0), process->pid);
    process->pid = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

struct outcome process_finish(struct process *process)
{
    struct outcome outcome = {.exit_code = process_wait(process)};

    outcome.out = read_descriptor(process->out);
    outcome.err = read_descriptor(process->err);
    close(process->out);
    close(process->err);
    return outcome;
}

struct outcome process_run(const char *const *words, const char *const *changes)
{
    struct process process = process_start(words, changes);

    return process_finish(&process);
}

void check_contains(const char *text, const char *words, const char *file, int line)
{
    ck_assert_msg(text && strstr(text, words), "%s:%d: no \"%s\" in: %.1500s", file, line, words,
                  text ? text : "(null)");
}
