# A running average, out = 0.1 in + 0.9 out, which has a fan-out, a join and a feedback link.
version: 1
deadline_s: 0.02

stages:
  source: {type: generate, rows: 16, columns: 256, period_s: 0.01, frames: 100}
  sum: {type: add, factor_a: 0.1, factor_b: 0.9}
  residue: {type: add, factor_b: -1}
  check: {type: digest}

links:
  - source -> sum.a
  - {from: sum, to: sum.b, policy: feedback, exact: true}
  - source -> residue.a
  - sum -> residue.b -> check
