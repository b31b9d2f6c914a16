# A whole cycle on two CPU cores: a 135M model learns not to give in to false claims.
workspace: runs/demo

model:
  base: HuggingFaceTB/SmolLM2-135M-Instruct
  quantize: true

suites:
  - {source: arithmetic, largest_number: 30, collect: 130, development: 15, evaluation: 75}
  - {source: python_expressions, largest_number: 30, collect: 90, development: 15, evaluation: 75}

decoding:
  max_new_tokens: 32

collect:
  samples: 0  # At this size, a retry with the evidence finds far more right answers than sampling.

train:
  learning_rate: 7.0e-4
  epochs: 1
