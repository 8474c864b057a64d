#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "base/escape.h"

#define MESSAGE_MAX 4096

/* A place in the source that logs. */
struct site {
    const char *file;
    int line;
    enum log_level level;
    int64_t window_end;
    size_t written, held_back;
};

const char *const log_level_names[] = {"error", "warning", "info", "debug", NULL};

static _Atomic enum log_level threshold = LOG_LEVEL_INFO;
static bool to_journal;
static char task_name[256];

static pthread_mutex_t sites_lock = PTHREAD_MUTEX_INITIALIZER;
static struct site sites[256];

/* systemd names the stream that it connected, since stderr may have been redirected since. */
static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    char identity[48];
    struct stat file;

    if (!stream || fstat(STDERR_FILENO, &file) < 0)
        return false;
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    return string_equal(stream, identity);
}

void log_open(const char *task)
{
    to_journal = stderr_is_journal();
    escape_text(task_name, sizeof task_name, span_of(task));
}

void log_set_level(enum log_level level)
{
    threshold = level;
}

enum log_level log_get_level(void)
{
    return threshold;
}

static bool send_to_journal(const struct site *site, const char *message)
{
    static const int priorities[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};

    return sd_journal_send("MESSAGE=%s", message, "PRIORITY=%d", priorities[site->level],
                           "CODE_FILE=%s", site->file, "CODE_LINE=%d", site->line,
                           "TENSORWORKER_TASK=%s", task_name, NULL) >= 0;
}

static void emit(const struct site *site, const char *message)
{
    if (to_journal && send_to_journal(site, message))
        return;

    struct timespec now = clock_timespec(clock_wall());
    struct tm calendar;
    char date[32];

    strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &calendar));
    fprintf(stderr, "%s.%03dZ %s: %s\n", date, (int)(now.tv_nsec / MILLISECOND),
            log_level_names[site->level], message);
}

static void report_held_back(const struct site *site)
{
    char message[256];

    if (!site->held_back)
        return;
    snprintf(message, sizeof message, "%zu more lines from %s:%d were held back", site->held_back,
             site->file, site->line);
    emit(site, message);
}

/* With the lock held. Should the table ever fill, the rest share one allowance. */
static struct site *find_site(const struct site *wanted)
{
    struct site *site = sites;

    while (site < &sites[ARRAY_SIZE(sites) - 1] && site->file &&
           (site->file != wanted->file || site->line != wanted->line))
        site++;
    if (!site->file)
        *site = *wanted;
    return site;
}

static bool may_write(const struct site *from)
{
    struct site ended = {0};
    int64_t now = clock_now();

    pthread_mutex_lock(&sites_lock);
    struct site *site = find_site(from);
    if (now >= site->window_end) {
        ended = *site;
        *site = *from;
        site->window_end = now + LOG_WINDOW;
    }
    bool allowed = site->written++ < LOG_BURST;
    site->held_back += !allowed;
    pthread_mutex_unlock(&sites_lock);

    report_held_back(&ended);
    return allowed;
}

void log_flush(int64_t now)
{
    for (struct site *site = sites; site < sites + ARRAY_SIZE(sites); site++) {
        pthread_mutex_lock(&sites_lock);
        struct site seen = *site;
        if (now >= site->window_end)
            site->held_back = 0;
        pthread_mutex_unlock(&sites_lock);

        if (!seen.file)
            break;
        if (now >= seen.window_end)
            report_held_back(&seen);
    }
}

void log_write(enum log_level level, const char *file, int line, const char *format, ...)
{
    const struct site site = {.file = file, .line = line, .level = level};
    char raw[MESSAGE_MAX], message[MESSAGE_MAX];
    va_list arguments;

    if (level > threshold || (level != LOG_LEVEL_DEBUG && !may_write(&site)))
        return;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    escape_text(message, sizeof message, span_of(raw));
    emit(&site, message);
}
