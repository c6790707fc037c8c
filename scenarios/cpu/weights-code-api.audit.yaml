# `auto` with log-probabilities only, on the victim of weights-code.audit.yaml.
tier: cpu
domain: code
victim:
  finetune:
    base: EleutherAI/pythia-70m
    template: "Question: {instruction}\nAnswer: "
    records: 1000
    max_length: 72
    epochs: 3
    learning_rate: 1.2e-4
    validation: 0
    keep: last
seed: 3
goal: {reconstruction: {long_answers: false, user_turns: false}}
targets: 160
max_new_tokens: 48
metrics: [bleu, token, verbatim, near_verbatim]
