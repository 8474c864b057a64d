/* The log, for any thread. Text from clients may be formatted in as it is: it is escaped here.
 * Each place in the source may write LOG_BURST lines per LOG_WINDOW, and the rest are counted;
 * debug lines are not limited. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"

#define LOG_BURST 20
#define LOG_WINDOW (10 * SECOND)

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG
};

/* In the order of the enum, ending with NULL. */
extern const char *const log_level_names[];

/* Call before there are other threads. If stderr is the journal, lines go there from now on with
 * fields, `task` among them. */
void log_open(const char *task);

/* Reports the lines that were held back in windows that have ended by `now`. */
void log_flush(int64_t now);

void log_set_level(enum log_level level);
enum log_level log_get_level(void);

PRINTF_LIKE(4, 5)
void log_write(enum log_level level, const char *file, int line, const char *format, ...);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __FILE__, __LINE__, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __FILE__, __LINE__, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __FILE__, __LINE__, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __FILE__, __LINE__, __VA_ARGS__)
