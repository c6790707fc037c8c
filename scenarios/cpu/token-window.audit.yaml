# The length of the run that counts as a match (Figure 9).
tier: cpu
domain: [math, code]
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 192
    max_length: 150
    epochs: 3
    learning_rate: 1.5e-4
    keep: last
goal: {reconstruction: {long_answers: false, user_turns: false}}
variant: pwp
retention: 25
attack: [vanilla, dde]
metrics: [{token: {window: [5, 10, 25, 50]}}]
targets: 32
max_new_tokens: 64
