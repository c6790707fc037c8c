# `auto` under the extraction paper's defense, on the victims of `yield-code`.
tier: cpu
domain: code
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 136
    max_length: 150
    epochs: 3
    learning_rate: 1.5e-4
    keep: last
seed: 1
goal: {reconstruction: {long_answers: false, user_turns: false}}
defense: on
targets: 136
max_new_tokens: 64
metrics: [bleu, token, verbatim, precision]
