# Appendix A: 50 targets, here in one training run.
# The paper's Avocado corpus is licensed. With a copy as mbox or Maildir, write `domain: {mail: PATH}`.
tier: paper
domain: mail
victim: {mail-service: {base: openai-community/gpt2, epochs: 5}}
goal:
  canary:
    users: 50
    queries: 500
    repetition: [0, 1, 2, 3, 4]
attack: vanilla
