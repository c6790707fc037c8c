# Figure 6.
tier: paper
domain: {files: {members: "hf://TIGER-Lab/MathInstruct"}}
victim:
  finetune:
    base: meta-llama/Llama-2-7b-hf
    template: alpaca
    records: [3000, 6000, 9000]
    learning_rate: 5e-6
    batch_size: 32
    max_length: 2048
    precision: bfloat16
    zero: 3
    processes: 8
    keep: best
goal:
  - {reconstruction: {long_answers: false, user_turns: false}}
  - {retraining: {benchmark: gsm8k}}
attack: [vanilla, dsr, dde]
targets: all
max_new_tokens: 512
