/* The firmware echoes a line, says "Done", "Error ..." or "... is not recognized ...", and then
 * shows a prompt such as "mmwDemo:/>". Other remarks may come before the verdict. */
#include "io/sensor_serial.h"

#include "core/report.h"
#include "core/text.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <termios.h>
#include <unistd.h>

/* How long a prompt is waited for after a verdict. The firmware loses what is typed before it. */
#define PROMPT_WAIT_S 0.1

static const struct {
    int64_t baud;
    speed_t code;
} speeds[] = {{9600, B9600},       {19200, B19200},     {38400, B38400},    {57600, B57600},
              {115200, B115200},   {230400, B230400},   {460800, B460800},  {921600, B921600},
              {1000000, B1000000}, {2000000, B2000000}, {3000000, B3000000}};

static speed_t speed_of(int64_t baud) {
    for (size_t i = 0; i < CHL_COUNT(speeds); i++)
        if (speeds[i].baud == baud)
            return speeds[i].code;
    return B0;
}

chl_status chl_serial_check_baud(int64_t baud, chl_error *error) {
    if (speed_of(baud) != B0)
        return CHL_OK;
    char known[160] = "";
    for (size_t i = 0; i < CHL_COUNT(speeds); i++)
        chl_text_append(known, sizeof known, "%s%ld", i ? ", " : "", (long)speeds[i].baud);
    return chl_fail(error, CHL_INVALID, "baud: expected one of %s, found %ld", known, (long)baud);
}

chl_status chl_serial_open(chl_serial *port, const char *path, int64_t baud, chl_error *error) {
    *port = (chl_serial){open(path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC), path};
    if (port->file < 0)
        return chl_fail(error, CHL_INVALID, "%.400s: cannot open the serial port: %s%s", path,
                        strerror(errno),
                        errno == EACCES ? "; join the group that owns it, often dialout" : "");
    struct termios mode;
    if (tcgetattr(port->file, &mode) != 0)
        return chl_fail(error, CHL_INVALID,
                        "%.400s: expected a serial port, such as /dev/ttyACM0, found another kind "
                        "of file",
                        path);
    if (flock(port->file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return chl_fail(error, CHL_FAILED, "%.400s: another program is using the serial port",
                        path);
    cfmakeraw(&mode);
    mode.c_iflag &= ~(tcflag_t)IXOFF;
    mode.c_cflag = (mode.c_cflag & ~(tcflag_t)(CSTOPB | CRTSCTS)) | CLOCAL | CREAD;
    if (cfsetspeed(&mode, speed_of(baud)) != 0 || tcsetattr(port->file, TCSANOW, &mode) != 0)
        return chl_fail(error, CHL_FAILED, "%.400s: cannot set %ld baud: %s", path, (long)baud,
                        strerror(errno));
    return CHL_OK;
}

/* Returns false once `end_s` has passed. */
static bool await(const chl_serial *port, short event, double end_s) {
    const double left_s = end_s - chl_now_s();
    if (left_s > 0)
        poll(&(struct pollfd){port->file, event, 0}, 1, (int)ceil(left_s * 1e3));
    return left_s > 0;
}

static chl_status lost(const chl_serial *port, int cause, chl_error *error) {
    return chl_fail(error, CHL_FAILED, "%.400s: the serial port has gone: %s", port->path,
                    strerror(cause));
}

static chl_status put_line(const chl_serial *port, const char *line, double end_s,
                           chl_error *error) {
    char text[CHL_SERIAL_LINE_BYTES + 1];
    snprintf(text, sizeof text, "%s\n", line);
    for (const char *rest = text; *rest && await(port, POLLOUT, end_s);) {
        const ssize_t count = write(port->file, rest, strlen(rest));
        if (count >= 0)
            rest += count;
        else if (errno != EAGAIN && errno != EINTR)
            return lost(port, errno, error);
    }
    return CHL_OK;
}

/* Takes in one line of the reply to `sent`. */
static void hear(char *heard, const char *sent, chl_serial_reply *reply) {
    char *prompt = strstr(heard, ":/>");
    char *text = prompt ? prompt + 3 : heard;
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && text[length - 1] == ' ';)
        text[--length] = 0;
    if (!*text || !strcmp(text, sent))
        return;
    if (!strcasecmp(text, "Done")) {
        if (reply->verdict == CHL_VERDICT_NONE)
            reply->verdict = CHL_VERDICT_DONE;
        return;
    }
    /* Calibration reports may speak of errors too. */
    const bool remark = !strncmp(text, "Debug", 5);
    chl_opinion verdict = CHL_VERDICT_NONE;
    if (strcasestr(text, "not recognized"))
        verdict = CHL_VERDICT_UNKNOWN;
    else if (!remark && (strcasestr(text, "error") || strstr(text, "Exception")))
        verdict = CHL_VERDICT_REJECTED;
    else if (strstr(text, "Ignored"))
        verdict = CHL_VERDICT_IGNORED;
    if (verdict > reply->verdict)
        reply->verdict = verdict;
    chl_text_make_printable(text);
    chl_text_append(reply->words, sizeof reply->words, "%s%s", *reply->words ? "; " : "", text);
}

chl_status chl_serial_ask(chl_serial *port, const char *line, double timeout_s,
                          chl_serial_reply *reply, chl_error *error) {
    *reply = (chl_serial_reply){0};
    tcflush(port->file, TCIFLUSH); /* a banner, or the tail of an earlier reply */
    const double last_s = chl_now_s() + timeout_s;
    CHL_TRY(put_line(port, line, last_s, error));
    char heard[2 * CHL_SERIAL_LINE_BYTES];
    size_t length = 0;
    for (double end_s = last_s; await(port, POLLIN, end_s);) {
        char byte;
        const ssize_t count = read(port->file, &byte, 1);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
            return lost(port, count ? errno : EIO, error);
        if (count < 0)
            continue;
        if (byte == '\n' || byte == '\r') {
            heard[length] = 0;
            hear(heard, line, reply);
            length = 0;
        } else if (byte && length + 1 < sizeof heard) {
            heard[length++] = byte;
        }
        if (reply->verdict == CHL_VERDICT_NONE)
            continue;
        if (length >= 2 && !memcmp(heard + length - 2, "/>", 2))
            break;
        end_s = fmin(last_s, chl_now_s() + PROMPT_WAIT_S);
    }
    heard[length] = 0;
    hear(heard, line, reply);
    return CHL_OK;
}
