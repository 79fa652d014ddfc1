# Says twice a second what a simulated person has done in the last two seconds.
#
#     chirpline run pipeline.yaml --set infer.model=binary.onnx
version: 1

stages:
  radar: {type: simulate, scene: scene.yaml}
  compress: {window: hann}
  # Twenty rows a second, without whatever stands still. clips.py has the same options.
  spectrogram: {spectrogram_segment: 128, spectrogram_overlap: 0, spectrogram_canceller: mean}
  infer: {model: float.onnx, hop: 10}
  write: {output: activity.npy}
  table: {output: activity.csv}

links:
  - radar -> compress -> spectrogram -> infer -> write
  - infer -> table
