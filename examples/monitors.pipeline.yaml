# Watches a radar's echoes and tracks. The scene has an oncoming car's radar, so `jamming` gives an
# alarm; `--set sensor.fault=freeze` or `replay` gives `repeats` one too.
#
#     chirpline run monitors.pipeline.yaml --unpaced --set sensor.fault=replay
version: 1
deadline_s: 0.1
stages:
  echoes: {type: simulate, scene: fmcw.yaml}
  sensor: {type: spoil, from_s: 0.5, span_s: 0.3}
  blank:
  compress: {window: hann}
  doppler:
  cfar: {max_detections: 64}
  angles:
  cluster:
  track: {max_tracks: 16}
  repeats:
  jamming: {every: 2}
  physics: {lag_s: 0.2}
  alarms:
  discard:
links:
  - echoes -> sensor -> blank -> compress -> doppler -> cfar -> angles -> cluster -> track -> physics
  - compress -> angles.profiles
  - sensor -> repeats -> alarms -> discard
  - sensor -> jamming
  - {from: jamming, to: alarms.b, policy: latest}
  - {from: physics, to: alarms.c, policy: latest}
