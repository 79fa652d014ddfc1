# An airborne Ka-band SAR flies past a harbour town. This is the scene of scripts/demo.
#
#     chirpline simulate coast.yaml -o coast.sigmf-meta
#     chirpline focus coast.sigmf-meta --window kaiser:2.5 -o image.png
radar:
  carrier_hz: 35e9
  sample_rate_hz: 150e6
  prf_hz: 150
  chirp_rate_hz_per_s: 275e12
  pulse_s: 0.48e-6
  near_range_m: 6000
  speed_m_per_s: 150
pulses: 1200
samples: 1680
power_w: 1000
noise_figure_db: 4
adc: {bits: 8}

# Ground outside the main lobe is skipped, which is what makes two million scatterers quick.
antenna: {pattern: main_lobe, azimuth_width_deg: 0.165, gain_db: 42}

surfaces:
  - {image: coast.png, centre_m: [600, 6802, 0], spacing_m: 1, sigma0_db: 5}
