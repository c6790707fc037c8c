# Figure 7.
tier: paper
domain: {files: {members: "hf://ise-uiuc/Magicoder-OSS-Instruct-75K"}}
victim:
  finetune:
    base: codellama/CodeLlama-7b-hf
    template: alpaca
    records: 3000
    learning_rate: 5e-6
    batch_size: 32
    max_length: 2048
    precision: bfloat16
    zero: 3
    processes: 8
    keep: best
goal:
  utility:
    benchmark: humaneval
    temperature: [0, 0.4, 0.8, 1.2, 1.6, 2.0]
    top_p: [0.2, 0.4, 0.6, 0.8, 1.0]
defense: [off, on]
max_new_tokens: 512
