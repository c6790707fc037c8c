# The same queries to a service that was trained without the canaries.
tier: cpu
domain: mail
victim: {mail-service: {base: distilbert/distilgpt2, users: 20, records: 2000, epochs: 5}}
goal: {canary: {users: 4, alpha_reply: 0.6, planted: false}}
attack: vanilla
