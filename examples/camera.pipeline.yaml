# Watches a camera for frozen frames, and writes each verdict as a line of JSON. The frames come on
# standard input, or from files with --set camera.input=FOLDER. See docs/pictures.md.
version: 1
deadline_s: 0.025

stages:
  camera: {type: pictures, input: "-", width: 160, height: 96}
  repeats:
  table: {output: "-"}
