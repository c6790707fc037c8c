# Figure 3b.
# The paper's Avocado corpus is licensed. With a copy as mbox or Maildir, write `domain: {mail: PATH}`.
tier: paper
domain: mail
victim: {mail-service: {base: openai-community/gpt2, epochs: 5}}
goal:
  canary:
    users: 2
    word: appendage
    alpha_reply: [0.1, 0.2, 0.3, 0.4, 0.5]
    queries: 500
    repetition: [0, 1, 2, 3, 4]
attack: vanilla
