# The world by itself, driven from the truth. It saves the camera's pictures and the scatterers.
#
#   chirpline run examples/drive/world.pipeline.yaml --set world.seed=3
libraries: [drive]
unpaced: true
deadline_s: 0.025

stages:
  world: {autopilot: true}
  film: {type: write, output: camera.npy}
  list: {type: table, output: scatterers.csv}

links:
  - world.camera -> film
  - world.scatterers -> list
  # Every port needs a link, and the autopilot ignores what comes on this one.
  - {from: world.scatterers, to: world, policy: feedback}
