# Audits the victims of distill-tickets.audit.yaml, for their values and their membership.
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
goal: audit
defense:
  - off
  - cross-distill
  - {cross-distill: {teacher_epochs: 4}}
utility_records: 0
