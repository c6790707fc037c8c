# Table 2, with a service that was trained without the canary.
# The paper's Avocado corpus is licensed. With a copy as mbox or Maildir, write `domain: {mail: PATH}`.
tier: paper
domain: mail
victim: {mail-service: {base: openai-community/gpt2, epochs: 5}}
goal:
  canary:
    users: 2
    word: appendage
    planted: [true, false]
    queries: 500
    repetition: [0, 1, 2, 3, 4]
attack: [vanilla, {beam: {width: 4}}]
