#include "device/fft.h"

#include "core/memory.h"

#include <fftw3.h>
#include <pthread.h>

struct chl_fft {
    fftwf_plan forward, inverse;
};

/* FFTW's planner is not thread-safe. Running a plan takes no lock. */
static pthread_mutex_t planner = PTHREAD_MUTEX_INITIALIZER;

chl_status chl_fft_create(int64_t length, chl_fft_effort effort, chl_fft **fft, chl_error *error) {
    const size_t stride = chl_round_up((size_t)length, CHL_ALIGNMENT);
    chl_fft *self = chl_alloc(1, sizeof *self, error);
    fftwf_complex *sample = self ? chl_alloc(2 * stride, sizeof *sample, error) : NULL;
    if (sample) {
        const unsigned flags = effort == CHL_FFT_MEASURE ? FFTW_MEASURE : FFTW_ESTIMATE;
        pthread_mutex_lock(&planner);
        self->forward =
            fftwf_plan_dft_1d((int)length, sample, sample + stride, FFTW_FORWARD, flags);
        self->inverse =
            fftwf_plan_dft_1d((int)length, sample, sample + stride, FFTW_BACKWARD, flags);
        pthread_mutex_unlock(&planner);
        chl_free(sample);
        if (self->forward && self->inverse) {
            *fft = self;
            return CHL_OK;
        }
        chl_error_set(error, "cannot plan a transform of %ld points", (long)length);
    }
    chl_fft_destroy(self);
    *fft = NULL;
    return CHL_FAILED;
}

void chl_fft_forward(const chl_fft *fft, const chl_cf32 *in, chl_cf32 *out) {
    fftwf_execute_dft(fft->forward, (fftwf_complex *)in, (fftwf_complex *)out);
}

void chl_fft_inverse(const chl_fft *fft, const chl_cf32 *in, chl_cf32 *out) {
    fftwf_execute_dft(fft->inverse, (fftwf_complex *)in, (fftwf_complex *)out);
}

void chl_fft_destroy(chl_fft *fft) {
    if (!fft)
        return;
    pthread_mutex_lock(&planner);
    if (fft->forward)
        fftwf_destroy_plan(fft->forward);
    if (fft->inverse)
        fftwf_destroy_plan(fft->inverse);
    pthread_mutex_unlock(&planner);
    chl_free(fft);
}

int64_t chl_fft_length(int64_t minimum) {
    for (int64_t power = 16;; power *= 2)
        for (int64_t factor = 4; factor <= 6; factor++)
            if (factor * power >= minimum)
                return factor * power;
}
