# Copies trained on what each attack extracts: DDE against Vanilla and DSR, partial clues against full ones,
# and DDE's completion on against off. One epoch and few problems, so that sixteen copies fit on two cores.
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
goal:
  retraining: {epochs: 1, problems: 8, max_tokens: 96, records: 32}
variant: [full, psp]
retention: 75
attack: [vanilla, {dsr: {width: 4}}, {dde: {complete: [false, true]}}]
targets: 32
max_new_tokens: 64
