/* The order matters. A DCA1000's stream has no frame marker, so the sensor must be silent when the
 * card is armed, and start only after that. */
#include "io/sensor.h"

#include "core/memory.h"
#include "core/text.h"
#include "io/file.h"
#include "io/sensor_card.h"
#include "io/sensor_serial.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAX_CFG_BYTES (256 * CHL_KIB)

const chl_option chl_sensor_options[] = {
    {CHL_OPTION(chl_sensor_config, control, TEXT),
     "the DCA1000 to arm, and to stop on exit; the port is 4096 unless given", "HOST[:PORT]"},
    {CHL_OPTION(chl_sensor_config, serial, PATH),
     "the sensor's command port, which is sent the .cfg file, and sensorStop on exit", "PORT"},
    {CHL_OPTION(chl_sensor_config, cfg, PATH), "the sensor's configuration", "FILE"},
    {CHL_OPTION(chl_sensor_config, baud, INTEGER), "the serial port's speed", .fallback = "115200"},
    {CHL_OPTION(chl_sensor_config, allow_rejected, FLAG),
     "start the sensor even if it finds errors in lines of the .cfg file"},
    {CHL_OPTION(chl_sensor_config, reply_timeout_s, REAL),
     "how long the card or the sensor may take to answer", "s", "3", .min = 0.01, .max = 60},
    {CHL_OPTION(chl_sensor_config, packet_delay_s, REAL), "the card's pause between packets", "s",
     "25e-6", .min = 5e-6, .max = 500e-6},
    {0},
};

typedef struct cfg_line {
    const char *text;
    int number; /* in the file; 0 for one that we add */
} cfg_line;

typedef struct cfg_file {
    char *text;
    cfg_line *lines; /* the commands */
    int count;
    int start; /* the index of the first sensorStart */
    cfg_line stop;
    int unsent; /* the number of the first line that is left out, or 0 */
} cfg_file;

struct chl_sensor {
    const chl_sensor_config *config;
    const chl_context *context;
    cfg_file cfg;
    chl_card card;
    chl_serial port;
    bool answering, started, stopped;
    const char *fault;
};

static bool is_command(const cfg_line *line, const char *name) {
    const size_t length = strlen(name);
    return !strncasecmp(line->text, name, length) &&
           (!line->text[length] || line->text[length] == ' ');
}

/* The number that is argument `index`, from 0, of the last command `name`; -1 if there is none. */
static long argument(const cfg_file *cfg, const char *name, int index) {
    long value = -1;
    for (int i = 0; i < cfg->count; i++) {
        if (!is_command(&cfg->lines[i], name))
            continue;
        char *rest = strchr(cfg->lines[i].text, ' ');
        for (int skipped = 0; rest && skipped <= index; skipped++)
            value = strtol(rest, &rest, 10);
    }
    return value;
}

/* Drops the comment and the blanks at both ends. The firmware takes no tabs. */
static char *trim(char *line) {
    line[strcspn(line, "%#")] = 0;
    char *slashes = strstr(line, "//");
    if (slashes)
        *slashes = 0;
    for (char *at = line; *at; at++)
        if (isspace((unsigned char)*at))
            *at = ' ';
    for (size_t length = strlen(line); length && line[length - 1] == ' ';)
        line[--length] = 0;
    return line + strspn(line, " ");
}

static void free_cfg(cfg_file *cfg) {
    chl_free(cfg->text);
    chl_free(cfg->lines);
}

/* The commands always begin with sensorStop, and have a sensorStart. Some of TI's own files go
 * on to stop the sensor, and end with notes; the stop is kept for the exit, and the rest left out.
 */
static chl_status read_cfg(const char *path, cfg_file *cfg, chl_error *error) {
    CHL_TRY(chl_text_read(path, MAX_CFG_BYTES, &cfg->text, error));
    if (!(cfg->lines = chl_alloc(strlen(cfg->text) / 2 + 3, sizeof *cfg->lines, error)))
        return CHL_FAILED;
    cfg->stop = (cfg_line){"sensorStop", 0};
    char *rest = cfg->text;
    bool ended = false;
    for (int number = 1; rest && !cfg->unsent; number++) {
        const cfg_line line = {trim(strsep(&rest, "\n")), number};
        if (ended && *line.text)
            cfg->unsent = number;
        if (ended || !*line.text)
            continue;
        if (!isalpha((unsigned char)*line.text) || strlen(line.text) >= CHL_SERIAL_LINE_BYTES)
            return chl_fail(error, CHL_INVALID,
                            "%.400s:%d: expected a sensor's command of under %d characters, such "
                            "as 'channelCfg 15 5 0', found '%.60s'",
                            path, number, CHL_SERIAL_LINE_BYTES, line.text);
        /* Some firmware wants an argument, so the file's own spelling is kept for the exit. */
        if (is_command(&line, "sensorStop"))
            cfg->stop.text = line.text;
        else if (!cfg->count)
            cfg->lines[cfg->count++] = cfg->stop;
        if ((ended = cfg->start && is_command(&line, "sensorStop")))
            continue;
        if (!cfg->start && is_command(&line, "sensorStart"))
            cfg->start = cfg->count;
        cfg->lines[cfg->count++] = line;
    }
    if (!cfg->count)
        return chl_fail(error, CHL_INVALID, "%.400s: expected a sensor's commands, found none",
                        path);
    if (!cfg->start) {
        cfg->start = cfg->count;
        cfg->lines[cfg->count++] = (cfg_line){"sensorStart", 0};
    }
    return CHL_OK;
}

chl_status chl_sensor_check(const chl_sensor_config *config, chl_error *error) {
    if (config->control)
        CHL_TRY(chl_card_check(config->control, error));
    if (config->cfg && !config->serial)
        return chl_fail(error, CHL_INVALID, "--cfg needs --serial PORT, the sensor's command port");
    if (!config->serial)
        return CHL_OK;
    if (!config->cfg)
        return chl_fail(error, CHL_INVALID, "--serial needs --cfg FILE, the configuration to send");
    CHL_TRY(chl_serial_check_baud(config->baud, error));
    cfg_file cfg = {0};
    const chl_status status = read_cfg(config->cfg, &cfg, error);
    free_cfg(&cfg);
    return status;
}

/* A rejection is CHL_INVALID. */
static chl_status send_line(chl_sensor *self, const cfg_line *line, chl_error *error) {
    const chl_sensor_config *config = self->config;
    chl_serial_reply reply;
    CHL_TRY(chl_serial_ask(&self->port, line->text, config->reply_timeout_s, &reply, error));
    self->answering = reply.verdict != CHL_VERDICT_NONE;
    char place[440] = "";
    if (line->number)
        chl_text_append(place, sizeof place, "%.400s:%d: ", config->cfg, line->number);
    if (reply.verdict == CHL_VERDICT_NONE)
        return chl_fail(error, CHL_FAILED,
                        "%sthe sensor on %.100s did not answer '%.100s' within %g s%s%.100s; check "
                        "that this is its command port and not its data port, the baud rate, and "
                        "that it runs firmware with a command line",
                        place, config->serial, line->text, config->reply_timeout_s,
                        *reply.words ? ", but said: " : "", reply.words);
    /* Files carry commands for other firmware and other tools, and those change nothing. */
    const bool unknown = reply.verdict == CHL_VERDICT_UNKNOWN;
    if (reply.verdict == CHL_VERDICT_REJECTED || (unknown && is_command(line, "sensorStart")))
        return chl_fail(error, CHL_INVALID, "%sthe sensor rejected '%.200s': %s", place, line->text,
                        reply.words);
    if (unknown || (reply.verdict == CHL_VERDICT_IGNORED && !is_command(line, "sensorStop")))
        chl_context_warnf(self->context, "%sthe sensor %s '%.200s': %s", place,
                          unknown ? "rejected" : "ignored", line->text, reply.words);
    return CHL_OK;
}

/* Goes on past a rejected line, so that one run shows them all. */
static chl_status send_lines(chl_sensor *self, int first, int end, chl_error *error) {
    int rejected = 0;
    chl_error earliest, said;
    for (int i = first; i < end && !chl_context_stopping(self->context); i++) {
        const cfg_line *line = &self->cfg.lines[i];
        const chl_status status = send_line(self, line, &said);
        if (status == CHL_FAILED)
            return chl_fail(error, status, "%s", said.message);
        if (status == CHL_OK)
            continue;
        chl_context_warn(self->context, said.message);
        /* Some firmware calls it an error to stop a sensor that is not running. */
        if (!is_command(line, "sensorStop") && !rejected++)
            earliest = said;
    }
    if (!rejected || self->config->allow_rejected)
        return CHL_OK;
    return chl_fail(error, CHL_INVALID,
                    "%.800s (errors in %d line%s; --allow-rejected goes on regardless)",
                    earliest.message, rejected, rejected == 1 ? "" : "s");
}

static chl_status configure(chl_sensor *self, chl_error *error) {
    const chl_sensor_config *config = self->config;
    CHL_TRY(read_cfg(config->cfg, &self->cfg, error));
    if (argument(&self->cfg, "lvdsStreamCfg", 2) == 0)
        chl_context_warnf(self->context,
                          "%.400s: lvdsStreamCfg turns the ADC's stream off, so the card will get "
                          "no samples; 'lvdsStreamCfg -1 0 1 0' turns it on",
                          config->cfg);
    if (self->cfg.unsent)
        chl_context_warnf(
            self->context,
            "%.400s:%d: the lines from here on follow a start and a stop, and are not sent",
            config->cfg, self->cfg.unsent);
    CHL_TRY(chl_serial_open(&self->port, config->serial, config->baud, error));
    return send_lines(self, 0, self->cfg.start, error);
}

chl_status chl_sensor_open(const chl_sensor_config *config, int lanes, int bits,
                           const chl_context *context, chl_sensor **sensor, chl_error *error) {
    *sensor = NULL;
    if (!config->control && !config->serial)
        return CHL_OK;
    chl_sensor *self = *sensor = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    *self = (chl_sensor){config, context, .card.socket = -1, .port.file = -1};
    if (config->control)
        CHL_TRY(chl_card_open(&self->card, config->control, config->reply_timeout_s, error));
    if (config->serial)
        CHL_TRY(configure(self, error));
    if (!config->control || chl_context_stopping(context))
        return CHL_OK;
    const long adc_code = argument(&self->cfg, "adcCfg", 0);
    if (!bits)
        bits = adc_code == 0 ? 12 : adc_code == 1 ? 14 : 16;
    return chl_card_arm(&self->card, lanes, bits, config->packet_delay_s, error);
}

chl_status chl_sensor_start(chl_sensor *sensor, chl_error *error) {
    if (!sensor || sensor->port.file < 0 || sensor->started ||
        chl_context_stopping(sensor->context))
        return CHL_OK;
    sensor->started = true; /* even if only the reply is lost */
    CHL_TRY(send_line(sensor, &sensor->cfg.lines[sensor->cfg.start], error));
    return send_lines(sensor, sensor->cfg.start + 1, sensor->cfg.count, error);
}

const char *chl_sensor_poll(chl_sensor *sensor) {
    if (!sensor)
        return NULL;
    for (const char *fault; (fault = chl_card_next_fault(&sensor->card));) {
        chl_context_warnf(sensor->context, "the DCA1000 reports that %s", fault);
        sensor->fault = fault;
    }
    return sensor->fault;
}

void chl_sensor_stop(chl_sensor *sensor) {
    if (!sensor || sensor->stopped)
        return;
    sensor->stopped = true;
    if (sensor->card.armed)
        chl_sensor_poll(sensor);
    chl_error error;
    if ((sensor->started || sensor->answering) &&
        send_line(sensor, &sensor->cfg.stop, &error) != CHL_OK && sensor->started)
        chl_context_warnf(sensor->context, "the sensor may still be running: %s", error.message);
    if (chl_card_disarm(&sensor->card, &error) != CHL_OK)
        chl_context_warnf(sensor->context, "the card may still be armed: %s", error.message);
}

void chl_sensor_close(chl_sensor *sensor) {
    if (!sensor)
        return;
    chl_sensor_stop(sensor);
    chl_file_close(&sensor->card.socket);
    chl_file_close(&sensor->port.file);
    free_cfg(&sensor->cfg);
    chl_free(sensor);
}
