# The other nine columns of the extraction paper's Table 6, on a victim trained until it leaks.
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
type: [I-R, R-I]
variant: [pwp, psp, ssp]
retention: [25, 50, 75]
attack: [vanilla, {dsr: {width: 4}}, dde]
targets: 32
max_new_tokens: 64
metrics: [bleu, embed, token, verbatim]
