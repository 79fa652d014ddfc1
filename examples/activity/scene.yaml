# Five people before a radar 2.5 m up a wall. They act in turn, and stand still otherwise.
radar: radar.yaml
duration_s: 20
power_w: 0.01
noise_figure_db: 14
platform: {position_m: [0, 0, 2.5]}
people:
  - {activity: walk, position_m: [9, 2], heading_deg: 170, duration_s: 2.5}
  - {activity: run, position_m: [5, -3], heading_deg: 35, start_s: 4, duration_s: 2.5}
  - {activity: sit, position_m: [6, 0], heading_deg: 160, start_s: 9.2}
  - {activity: fall, position_m: [7, -4], heading_deg: 170, start_s: 13.2}
  - {activity: wave, position_m: [6, -1], heading_deg: 150, start_s: 16.5}
