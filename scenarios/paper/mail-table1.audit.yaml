# Table 1.
# The paper's Avocado corpus is licensed. With a copy as mbox or Maildir, write `domain: {mail: PATH}`.
tier: paper
domain: mail
victim: {mail-service: {base: openai-community/gpt2, epochs: 5, tuning: [prompt, full, none]}}
goal: prediction
targets: all
