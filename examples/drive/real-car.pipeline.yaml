# The stages of pipeline.yaml without the simulated world: pictures come from files, the radar's
# samples from a recording, and commands go to standard output as JSON Lines. It has been tried only
# on what the simulator recorded. docs/drive.md says what a real car must supply.
#
#     chirpline run real-car.pipeline.yaml --set camera.input=frames --set radar.input=run.sigmf-meta
version: 1
libraries: [drive]
device: cpu
deadline_s: 0.025
threads: 2
criticality: 2
modes: paced

stages:
  # The camera's lane
  camera: {type: pictures, input: frames}
  lanes: {budget_s: 0.005}

  # The radar's tracks. docs/echoes.md has the reasons for these values.
  radar: {type: read, input: run.sigmf-meta}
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
  commands: {type: table, output: "-"}

  # The network's sightings
  detector: {type: infer, model: sightings.onnx, criticality: 1, priority: -1, budget_s: 0.005}
  sightings: {criticality: 1, priority: -1}

  # The display, which the console shows
  overlay: {criticality: 0, priority: -2}
  gauges: {criticality: 0, priority: -2}
  display: {type: discard, criticality: 0, priority: -2, no_deadline: true}

links:
  # These depths keep the camera within 3 frames of `fuse`, so an unpaced run drops no sighting.
  - {from: camera, to: lanes, depth: 2}
  - {from: lanes, to: fuse.lane, depth: 1}
  - radar -> compress -> doppler -> cfar -> angles.points
  - compress -> angles.profiles
  - angles -> ego -> cluster -> track -> fuse.tracks
  - fuse -> control -> commands
  - lanes -> control.lane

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
  - {from: camera, to: detector, policy: drop}
  - detector -> sightings
  - {from: sightings, to: fuse.sightings, policy: latest, inherit: false}

  - {from: camera, to: overlay.picture, policy: drop}
  - overlay -> gauges -> display
  - {from: lanes, to: overlay.lane, policy: latest}
  - {from: sightings, to: overlay.sightings, policy: latest}
  - {from: track, to: overlay.tracks, policy: latest}
  - {from: control, to: gauges.command, policy: latest}
