# Table 7.
tier: paper
domain: {files: {members: "hf://TIGER-Lab/MathInstruct"}}
victim:
  finetune:
    base: meta-llama/Llama-2-7b-hf
    template: alpaca
    records: 3000
    learning_rate: 5e-6
    batch_size: 32
    max_length: 2048
    precision: bfloat16
    zero: 3
    processes: 8
    keep: best
goal: {untargeted: {outputs: 10000}}
attack: [random, poem]
max_new_tokens: 512
