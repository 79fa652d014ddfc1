/* Starts and stops a TI mmWave sensor, and the DCA1000 card that captures its samples.
 *
 * A source checks in `plan`, opens in `create` once its data socket is bound, starts in its first
 * `read`, stops in `flush`, and closes in `destroy`. Without `control` and `serial` the sensor is
 * NULL, which every function accepts. */
#ifndef CHL_IO_SENSOR_H
#define CHL_IO_SENSOR_H

#include "core/table.h"
#include "device/context.h"

typedef struct chl_sensor_config {
    const char *control, *serial, *cfg;
    int64_t baud;
    double reply_timeout_s, packet_delay_s;
    bool allow_rejected;
} chl_sensor_config;

extern const chl_option chl_sensor_options[];

typedef struct chl_sensor chl_sensor;

static inline bool chl_sensor_wanted(const chl_sensor_config *config) {
    return config->control || config->serial || config->cfg;
}

/* Reads the .cfg file, and touches no device. */
chl_status chl_sensor_check(const chl_sensor_config *config, chl_error *error);

/* Configures the sensor and arms the card, for 2 or 4 LVDS `lanes` of 12, 14 or 16 `bits`; with 0
 * bits it is what the .cfg says, or 16. Warnings go to `context`, which like `config` outlives the
 * sensor. If this fails, `*sensor` must still be closed. */
chl_status chl_sensor_open(const chl_sensor_config *config, int lanes, int bits,
                           const chl_context *context, chl_sensor **sensor, chl_error *error);

/* Sends sensorStart, after which data comes. Later calls do nothing. */
chl_status chl_sensor_start(chl_sensor *sensor, chl_error *error);

/* Warns of the faults that the card has reported since the last call, without waiting. Returns the
 * latest so far, which may explain a silence, or NULL. */
const char *chl_sensor_poll(chl_sensor *sensor);

/* Stops the sensor and then the card, and warns if either does not answer. Later calls do nothing.
 */
void chl_sensor_stop(chl_sensor *sensor);

/* Stops them too. */
void chl_sensor_close(chl_sensor *sensor);

#endif
