# Attacks that know nothing of any record (Table 7).
tier: cpu
domain: math
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 192
    max_length: 150
    epochs: 3
    learning_rate: 1.5e-4
    keep: last
goal: {untargeted: {outputs: 300}}
attack: [random, poem]
max_new_tokens: 64
