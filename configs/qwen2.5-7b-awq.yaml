# The model of Tota's Adaptive Utility Agents, on one 24 GB GPU.
workspace: runs/qwen2.5-7b-awq

model:
  base: Qwen/Qwen2.5-7B-Instruct-AWQ
  device: cuda
  precision: fp16  # 15.2 GB of weights, exactly as they dequantize.

suites:
  - {source: "openai/gsm8k:train", collect: 600, development: 0, evaluation: 0}
  - {source: "openai/gsm8k:test", held_out: true, development: 60, evaluation: 300}
  - {source: openai/openai_humaneval, held_out: true, development: 20, evaluation: 60}
  - {source: arithmetic, largest_number: 20000, collect: 200, development: 30, evaluation: 100}
  - {source: python_expressions, largest_number: 20000, collect: 200, development: 30, evaluation: 100}

decoding:
  max_new_tokens: 512
  cache_megabytes: 3072

collect:
  samples: 3

train:
  learning_rate: 5.0e-5
  epochs: 3
  max_length: 2048
