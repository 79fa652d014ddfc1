# A stage from a shared library, in a pulse-Doppler radar's stream:
#   build/chirpline run examples/canceller.pipeline.yaml --library build/examples/canceller.so
# A file can also name its libraries itself, as in `libraries: [canceller.so]`.
version: 1

stages:
  radar: {type: simulate, scene: pulse-doppler.yaml}
  compress: {window: hann}
  canceller: {weight: 1}
  digest:
