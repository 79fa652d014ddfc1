# A 24 GHz sensor with one channel, which sweeps 160 MHz without a pause. It sees 15 m in 16 range
# bins, and speeds of up to 8 m/s either way.
waveform: fmcw
start_hz: 24.05e9
chirp_rate_hz_per_s: 500e9
sample_rate_hz: 50e3
chirp_period_s: 390.625e-6
samples: 16
loops: 128
