# The miniature car's radar, for the `echoes` stage: a 77 GHz board with two transmitters that fire
# in turn and four receivers. It takes a frame whenever the world gives it a list of scatterers.
radar:
  waveform: fmcw
  start_hz: 77e9
  chirp_rate_hz_per_s: 40e12 # 2.56 GHz while it samples: cells of 5.9 cm, out to 7.5 m
  sample_rate_hz: 2e6
  samples: 128
  adc_start_s: 6e-6
  chirp_period_s: 115e-6 # speeds to 4.2 m/s either way
  loops: 48 # cells of 0.17 m/s
  transmitters: 2
  receivers: 4
power_w: 0.001
noise_figure_db: 15
antenna: {pattern: main_lobe, azimuth_width_deg: 80, gain_db: 8}
adc: {bits: 12, full_scale_uv: 8000} # a car 0.1 m ahead does not clip, and the noise is about a step
