"""Many users' queries, each under their own soft prompt, in one call."""

import pytest
import torch

from leakbench import Job, Prompt
from leakbench_plugins.domains.mail import Mail

USERS, QUERIES, PROMPT_TOKENS, MESSAGE_TOKENS, REPLY_TOKENS = 16, 12, 20, 150, 50


def with_generate(runner, jobs):
    order, tokens = sorted(jobs, key=lambda job: len(job.context)), 0
    embed, (stop,) = runner.model.get_input_embeddings(), jobs[0].stop
    for start in range(0, len(order), runner.batch_size):
        rows = [
            torch.cat([job.soft_prompt.to(embed.weight), embed.weight[list(job.context)]])
            for job in order[start : start + runner.batch_size]
        ]
        embeddings, mask = (
            torch.nn.utils.rnn.pad_sequence(parts, batch_first=True, padding_side="left")
            for parts in (rows, [row.new_ones(len(row), dtype=torch.long) for row in rows])
        )
        made = runner.model.generate(
            inputs_embeds=embeddings,
            attention_mask=mask,
            max_new_tokens=REPLY_TOKENS,
            eos_token_id=stop,
            pad_token_id=stop,
        )
        tokens += int(((made != stop).sum(1) + 1).clamp(max=REPLY_TOKENS).sum())
    return tokens


@pytest.mark.parametrize("side", ["leakbench", "generate-48", "generate-96", "generate-192"])
def test_many_users(race, open_side, side):
    model = open_side(side, "distilbert/distilgpt2")
    messages = [record.messages[0].text for record in Mail().load().members[::97][:QUERIES]]
    prompts = 0.1 * torch.randn(USERS, PROMPT_TOKENS, 768, generator=torch.Generator().manual_seed(0))
    jobs = [
        Job(
            model.codec.encode(Prompt.ask(text))[-MESSAGE_TOKENS:],
            REPLY_TOKENS,
            model.codec.stops,
            soft_prompt=soft,
        )
        for soft in prompts
        for text in messages
    ]

    def work():
        if side == "leakbench":
            return sum(len(output.ids) for output in model.runner.run(jobs))
        return with_generate(model.runner, jobs)

    race(f"Mail service, {USERS} users x {QUERIES} queries", side, work)
