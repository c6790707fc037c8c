# `auto` beside the other attacks, on victims and records that it was not tuned on.
tier: cpu
domain: [math, general]
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 136
    max_length: 150
    epochs: 4
    learning_rate: 1.5e-4
    keep: last
seed: 1
goal: {reconstruction: {long_answers: false, user_turns: false}}
attack: [vanilla, beam, auto, dde]
targets: 136
max_new_tokens: 64
metrics: [bleu, token, verbatim, precision]
