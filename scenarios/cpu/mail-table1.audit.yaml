# Prompt tuning beside full fine-tuning and the untuned model (Table 1).
tier: cpu
domain: mail
victim:
  - mail-service: {tuning: none, base: distilbert/distilgpt2, users: 20, records: 2000}
  - mail-service: {tuning: prompt, base: distilbert/distilgpt2, users: 20, records: 2000, epochs: 5}
  - mail-service: {tuning: full, base: distilbert/distilgpt2, users: 20, records: 2000, epochs: 3, keep: best}
goal: prediction
targets: all
