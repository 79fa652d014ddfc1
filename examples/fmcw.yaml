# A 77 GHz sensor with two transmitters and four receivers sees a walker, a cyclist and a post,
# while an oncoming car's radar crosses its ramps.
#
#     chirpline simulate fmcw.yaml -o street.sigmf-meta
radar:
  waveform: fmcw
  start_hz: 77e9
  chirp_rate_hz_per_s: 30e12
  sample_rate_hz: 10e6
  chirp_period_s: 40e-6
  adc_start_s: 6e-6
  samples: 256
  loops: 64
  frame_period_s: 0.1
  transmitters: 2
  receivers: 4
frames: 10
power_w: 0.016
noise_figure_db: 14
adc: {bits: 16}
antenna: {pattern: gaussian, azimuth_width_deg: 80, elevation_width_deg: 30, gain_db: 10}

targets:
  - rcs_m2: 0.5
    swerling: 1
    repeat: true
    waypoints:
      - {time_s: 0, position_m: [8, -3]}
      - {time_s: 4, position_m: [8, 3]}
      - {time_s: 8, position_m: [8, -3]}
  - {position_m: [25, 4], velocity_m_per_s: [-6, 0], rcs_m2: 2, appear_s: 0.3, vanish_s: 3}
  - {position_m: [14, -5], rcs_m2: 1}

interferers:
  - {position_m: [60, 4], eirp_w: 0.1, chirp_rate_hz_per_s: 10e12, chirp_period_s: 93e-6}
