#include "daemon/notify.h"

#include <stdarg.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "daemon/restart/letter.h"

#define DIRECTLY (-2)

static atomic_int route = DIRECTLY;

void notify(const char *format, ...)
{
    int line = route;
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (line == DIRECTLY)
        sd_notify(false, text);
    else if (line >= 0)
        letter_post(line, json_pack("{ss ss}", "type", "notify", "text", text));
}

void notify_through(int line)
{
    route = line;
}
