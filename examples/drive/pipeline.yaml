# A simulated miniature car that drives by camera and radar. See docs/drive.md.
#
#     chirpline run pipeline.yaml --console
#     chirpline run pipeline.yaml --unpaced --set world.seed=7
version: 1
libraries: [drive]
device: cpu
deadline_s: 0.025

# Two workers take whatever is ready, the braking path first. Nothing is preempted, so the network
# and the display could hold both, and budgets guard against that:
#
#   criticality  stages            when one of them overruns
#   2            the braking path  the display is shed, and if it goes on, the network too
#   1            the network       the display is shed, which leaves a worker for braking
#   0            the display       nothing: it holds only one worker
#
# Budgets are of real time, so an unpaced run leaves them out, and is the same on any machine.
threads: 2
criticality: 2
modes: paced

stages:
  world: {seed: 0, duration_s: 20}

  # The camera's lane. A `spoil` stage passes its frames on, unless it is given a fault.
  camera: {type: spoil}
  lanes: {budget_s: 0.005}

  # The radar's tracks. docs/echoes.md has the reasons for these values.
  echoes: {scene: radar.yaml}
  radar: {type: spoil}
  radar_load: {type: delay, budget_s: 0.002}
  compress: {window: hann, budget_s: 0.005}
  doppler: {budget_s: 0.005}
  cfar: {max_detections: 64, budget_s: 0.005}
  angles: {budget_s: 0.005}
  ego:
    mount_m: [0.35, 0, 0]
    ego_max_speed_m_per_s: 4
    ego_min_points: 2
    ego_gate: 2
    ego_turn_radius_m: 0.53
  cluster: {cluster_range_m: 0.2, cluster_velocity_m_per_s: 0.5}
  track:
    tracker: kalman
    acceleration_m_per_s2: 1.5
    glint_m: 0.03
    max_coast_s: 0.28
    max_tracks: 48
    track_spacing_m: 0.25
    vehicle_length_m: 0
    budget_s: 0.005

  # Monitors
  camera_repeats: {type: repeats}
  radar_repeats: {type: repeats}
  contrast:
  jamming: {max_share: 0.02}
  physics:
    max_speed_m_per_s: 10
    max_acceleration_m_per_s2: 5 # what tyres give
    across_factor: 3
    max_mismatch_m_per_s: 1
    max_jump_m: 0.5
    window_s: 0.2
    apart_m: 0.4
    min_hits: 4
    min_snr_db: 22
    lag_s: 0.1 # for a track to be confirmed
    max_every: 3
  agreement:
    confirm: 10 # echoes of a standing car can cancel for a quarter of a second
    min_range_m: 0.15
    max_range_m: 2.6
    max_azimuth_deg: 40
    gate_m: 0.4
    shadow_m: 0.2
    mask_m: 0.15 # a post can share a walker's cell for a while
    max_age_s: 0.1
    lag_s: 0.15 # for which a track coasts
    max_every: 3
  repeated: {type: alarms}
  alarms:

  # Driving
  fuse:
  control:

  # The network's sightings
  network_load: {type: delay, criticality: 1, priority: -1, budget_s: 0.002}
  detector: {type: infer, model: sightings.onnx, criticality: 1, priority: -1, budget_s: 0.005}
  sightings: {criticality: 1, priority: -1}

  # The display, which the console shows
  display_load: {type: delay, criticality: 0, priority: -2}
  overlay: {criticality: 0, priority: -2}
  gauges: {criticality: 0, priority: -2}
  display: {type: discard, criticality: 0, priority: -2, no_deadline: true}

  # Logs, which keep nothing until they are given another type and an output
  camera_log: {type: discard, no_deadline: true}
  radar_log: {type: discard, no_deadline: true}
  commands: {type: discard, no_deadline: true}

links:
  - world.camera -> camera -> lanes -> fuse.lane
  - world.scatterers -> echoes -> radar -> radar_load -> compress
  - compress -> doppler -> cfar -> angles.points
  - compress -> angles.profiles
  - angles -> ego -> cluster -> track -> fuse.tracks
  - fuse -> control -> commands
  - lanes -> control.lane
  - {from: control, to: world, policy: feedback}
  - camera -> camera_log
  - radar -> radar_log

  - camera -> camera_repeats -> repeated.a
  - radar -> radar_repeats -> repeated.b
  - repeated -> alarms -> control.verdict
  - camera -> contrast
  - radar -> jamming
  - track -> physics
  - track -> agreement.tracks
  - {from: sightings, to: agreement.sightings, policy: latest, inherit: false}
  - {from: contrast, to: repeated.c, policy: latest}
  - {from: jamming, to: alarms.b, policy: latest}
  - {from: physics, to: alarms.c, policy: latest}
  - {from: agreement, to: alarms.d, policy: latest}

  # A branch that falls behind loses frames, and holds nothing up.
  - {from: camera, to: network_load, policy: drop, depth: 2}
  - network_load -> detector -> sightings
  - {from: sightings, to: fuse.sightings, policy: latest, inherit: false}

  - {from: camera, to: display_load, policy: drop}
  - display_load -> overlay -> gauges -> display
  - {from: lanes, to: overlay.lane, policy: latest}
  - {from: sightings, to: overlay.sightings, policy: latest}
  - {from: track, to: overlay.tracks, policy: latest}
  - {from: control, to: gauges.command, policy: latest}
