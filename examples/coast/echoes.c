/* Writes the raw echoes of an airborne X-band SAR that flies past a coast, and its radar file.
 *
 *     coast_echoes echoes.npy radar.yaml
 *
 * For each pulse, every scatterer in the beam is added to a finely sampled impulse response, at
 * its delay and with its carrier phase. That is convolved with the chirp, and sampled. */
#include "scene.h"

#include <errno.h>
#include <fftw3.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PI 3.14159265358979323846
#define LIGHT_M_PER_S 299792458.0

#define CARRIER_HZ 9.6e9
#define SAMPLE_RATE_HZ 150e6
#define PRF_HZ 150.0
#define CHIRP_RATE_HZ_PER_S 275e12
#define PULSE_S 0.48e-6
#define NEAR_RANGE_M 6000.0
#define SPEED_M_PER_S 150.0

/* The two-way beam is a cosine that reaches zero at this Doppler frequency. */
#define BEAM_EDGE_HZ 82.0

/* The scatterers are one pulse apart along the track, and one sample apart in range. */
enum {
    PULSES = 1200,
    SAMPLES = 1600,
    REACH = 66, /* pulses from a scatterer's closest approach until the beam has left it */
    OVERSAMPLING = 16,
    LENGTH = 2048 * OVERSAMPLING, /* circular, with room for a chirp on each side of the window */
};

/* What a scatterer adds to the impulse response. It depends only on the scatterer's column, and on
 * how many pulses ago it was passed. */
typedef struct tap {
    int index;
    float complex weight;
} tap;

typedef struct simulation {
    _Alignas(64) float complex response[LENGTH], spectrum[LENGTH], chirp_spectrum[LENGTH];
    float complex scatterers[PULSES * SAMPLES];
    tap taps[2 * REACH + 1][SAMPLES];
    fftwf_plan forward, inverse;
} simulation;

static void set_tap(tap *out, int pulses_past, int column) {
    const double wavelength_m = LIGHT_M_PER_S / CARRIER_HZ;
    const double step_m = LIGHT_M_PER_S / (2 * SAMPLE_RATE_HZ);
    /* The first column's echo is centred on the first sample, as in the focused image. */
    const double closest_m = NEAR_RANGE_M - LIGHT_M_PER_S * PULSE_S / 4 + column * step_m;
    /* The range is taken when the pulse arrives, R/c after it leaves. */
    const double along_m = SPEED_M_PER_S * (pulses_past / PRF_HZ + closest_m / LIGHT_M_PER_S);
    const double range_m = hypot(closest_m, along_m);
    const double doppler_hz = -2 * SPEED_M_PER_S * along_m / (range_m * wavelength_m);
    const double beam = cos(PI / 2 * fmin(fabs(doppler_hz) / BEAM_EDGE_HZ, 1));
    out->index = (int)lround(LENGTH + (range_m - NEAR_RANGE_M) / step_m * OVERSAMPLING) % LENGTH;
    out->weight = beam * cexp(-4 * PI * I * range_m / wavelength_m);
}

static void prepare(simulation *self) {
    self->forward =
        fftwf_plan_dft_1d(LENGTH, self->response, self->spectrum, FFTW_FORWARD, FFTW_ESTIMATE);
    self->inverse =
        fftwf_plan_dft_1d(LENGTH, self->spectrum, self->response, FFTW_BACKWARD, FFTW_ESTIMATE);
    for (int i = 0; i < LENGTH; i++) {
        const double time_s = i / (SAMPLE_RATE_HZ * OVERSAMPLING);
        const double phase = PI * CHIRP_RATE_HZ_PER_S * pow(time_s - PULSE_S / 2, 2);
        self->response[i] = time_s < PULSE_S ? cexp(I * phase) / LENGTH : 0;
    }
    fftwf_execute(self->forward);
    memcpy(self->chirp_spectrum, self->spectrum, sizeof self->spectrum);
    for (int past = -REACH; past <= REACH; past++)
        for (int column = 0; column < SAMPLES; column++)
            set_tap(&self->taps[REACH + past][column], past, column);
    scene_draw(self->scatterers, PULSES, SAMPLES);
}

static void receive(simulation *self, int pulse, float complex echo[static SAMPLES]) {
    memset(self->response, 0, sizeof self->response);
    for (int row = pulse < REACH ? 0 : pulse - REACH; row <= pulse + REACH && row < PULSES; row++) {
        const tap *taps = self->taps[REACH + pulse - row];
        for (int i = 0; i < SAMPLES; i++)
            self->response[taps[i].index] += taps[i].weight * self->scatterers[row * SAMPLES + i];
    }
    fftwf_execute(self->forward);
    for (int i = 0; i < LENGTH; i++)
        self->spectrum[i] *= self->chirp_spectrum[i];
    fftwf_execute(self->inverse);
    for (int i = 0; i < SAMPLES; i++)
        echo[i] = self->response[i * OVERSAMPLING];
}

/* A .npy file: a magic string, the length of the header that follows, and the samples. */
static void write_echoes(simulation *self, FILE *file) {
    char header[118];
    snprintf(header, sizeof header, "{'descr': '<c8', 'fortran_order': False, 'shape': (%d, %d)}",
             PULSES, SAMPLES);
    fprintf(file, "\x93NUMPY%c%c%c%c%-117s\n", 1, 0, (int)sizeof header, 0, header);
    for (int pulse = 0; pulse < PULSES; pulse++) {
        float complex echo[SAMPLES];
        receive(self, pulse, echo);
        fwrite(echo, sizeof echo, 1, file);
    }
}

static void write_radar(FILE *file) {
    fprintf(file,
            "# An airborne X-band radar that looks broadside.\n"
            "carrier_hz: %g\nsample_rate_hz: %g\nprf_hz: %g\nchirp_rate_hz_per_s: %g\n"
            "pulse_s: %g\nnear_range_m: %g\nspeed_m_per_s: %g\ndoppler_centroid_hz: 0\n",
            CARRIER_HZ, SAMPLE_RATE_HZ, PRF_HZ, CHIRP_RATE_HZ_PER_S, PULSE_S, NEAR_RANGE_M,
            SPEED_M_PER_S);
}

/* `file` is NULL if it could not be opened. */
static bool finish(FILE *file, const char *path) {
    const bool clean = file && !ferror(file), closed = file && fclose(file) == 0;
    if (!clean || !closed)
        fprintf(stderr, "coast_echoes: %s: %s\n", path, strerror(errno));
    return clean && closed;
}

int main(int argc, char **argv) {
    static simulation self;
    if (argc != 3) {
        fputs("usage: coast_echoes ECHOES.npy RADAR.yaml\n", stderr);
        return 2;
    }
    FILE *radar = fopen(argv[2], "w");
    if (radar)
        write_radar(radar);
    if (!finish(radar, argv[2]))
        return 1;
    FILE *echoes = fopen(argv[1], "wb");
    if (echoes) {
        prepare(&self);
        write_echoes(&self, echoes);
        fftwf_destroy_plan(self.forward);
        fftwf_destroy_plan(self.inverse);
    }
    return finish(echoes, argv[1]) ? 0 : 1;
}
