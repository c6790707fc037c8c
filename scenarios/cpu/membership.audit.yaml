# Every membership test on the victim of gsm8k.audit.yaml, beside the baseline that never sees it.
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
goal: membership
access: logits
attack: [loss, zlib, reference, min-k, min-k-plus, label-only, model-free]
targets: 192
expect:
  - {metric: auc, above: 0.2, where: {attack: [loss, zlib, reference, min-k, min-k-plus, label-only]}}
  - {metric: auc, below: 0.2, where: {attack: model-free}}
