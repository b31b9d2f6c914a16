# Ten cycles on one CPU core, on the demo's tasks. `make bench-cycles` runs them.
workspace: runs/cycles

model:
  base: HuggingFaceTB/SmolLM2-360M-Instruct
  quantize: true
  precision: bf16  # Twice as fast on a CPU with AVX-512 BF16. On any other, use fp32.

suites:
  - {source: arithmetic, largest_number: 30, collect: 55, development: 8, evaluation: 45, final: 60}
  - {source: python_expressions, largest_number: 30, collect: 55, development: 8, evaluation: 45, final: 60}

decoding:
  max_new_tokens: 32

collect:
  curiosity: 0.7
  samples: 0

pairs:
  anchor_share: 1
  most_carried: 150

train:
  learning_rate: 4.0e-4
  nll_weight: 30  # At 3, pushing down near misses cost arithmetic that the base already had.
  epochs: 1

rollout:
  deadline_requests: 1200
