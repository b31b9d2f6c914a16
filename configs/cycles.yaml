# Ten cycles on one CPU core, on the demo's tasks. `make bench-cycles` runs them.
workspace: runs/cycles

model:
  base: HuggingFaceTB/SmolLM2-360M-Instruct
  quantize: true
  precision: bf16  # Twice as fast on a CPU with AVX-512 BF16. On any other, use fp32.

suites:
  - {source: arithmetic, largest_number: 30, collect: 90, development: 12, evaluation: 50, final: 80}
  - {source: python_expressions, largest_number: 30, collect: 90, development: 12, evaluation: 50, final: 80}

decoding:
  max_new_tokens: 32

collect:
  curiosity: 0.7
  samples: 0

pairs:
  most_carried: 400

train:
  learning_rate: 4.0e-4
  nll_weight: 30  # At 3, pushing down near misses cost arithmetic that the base already had.
  epochs: 1

rollout:
  deadline_requests: 1500
