# The same amount of mail from fewer and from more users, trained centrally and from per-user updates.
tier: cpu
domain: mail
victim:
  - mail-service: {users: [6, 12], base: distilbert/distilgpt2, records: 480, epochs: 5, learning_rate: 3e-3}
  - mail-service:
      {federated: true, cohort: 2, users: 6, base: distilbert/distilgpt2, records: 480, epochs: 5, learning_rate: 3e-3}
goal: {canary: {users: 6, alpha_word: 0.3, alpha_reply: 0.6, queries: 32}}
attack: vanilla
