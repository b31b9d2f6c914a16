# A whole cycle on two CPU cores: a 135M model learns not to give in to false claims.
workspace: runs/demo

model:
  base: HuggingFaceTB/SmolLM2-135M-Instruct
  quantize: true

suites:
  - {source: arithmetic, collect: 70, development: 15, evaluation: 75}
  - {source: python_expressions, collect: 70, development: 15, evaluation: 75}

decoding:
  max_new_tokens: 32

train:
  learning_rate: 5.0e-4
  epochs: 1
