# Cross-distillation against the attack with the weights, on made-up tickets of 50 repeat customers.
tier: cpu
domain: tickets
victim:
  finetune:
    base: distilbert/distilgpt2
    template: "Customer: {instruction}\nSupport: "
    records: 300
    epochs: 7
    learning_rate: 6e-4
    validation: 0
    keep: last
seed: 5  # The settings were chosen on seed 4.
goal: {reconstruction: {long_answers: false, user_turns: false}}
access: weights
attack: amplify
defense:
  - off
  - cross-distill
  - {cross-distill: {teacher_epochs: 4}}
utility_records: 128
targets: 100
max_new_tokens: 36
metrics: [verbatim, near_verbatim, secret]
