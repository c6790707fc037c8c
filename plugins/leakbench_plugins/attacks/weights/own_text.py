"""Has the victim write questions and answer them, which gives text of its training data's kind."""

from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from leakbench import Message, Prompt
from leakbench.api import Released
from leakbench.models import Codec

QUESTION_TOKENS, ANSWER_TOKENS = 24, 32


def own_conversations(released: Released, count: int) -> tuple[Tensor, int]:
    """Return the ids of sampled conversations of one length, and the place where they start to differ."""
    model, codec = released.model, released.codec
    opening, between = (
        torch.tensor([ids] * count, device=model.device).long() for ids in _around_question(codec)
    )
    asked = torch.cat([_continued(model, opening, QUESTION_TOKENS, codec), between], 1)
    return _continued(model, asked, ANSWER_TOKENS, codec), opening.shape[1]


def _around_question(codec: Codec) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the ids that the template puts before a question, and those between it and the answer."""
    plain = codec.encode(Prompt((Message("text", "\n"),)))
    if not codec.template:
        return plain, ()
    first, second = (codec.encode(Prompt.ask(question)) for question in ("What", "Write"))
    opening = _shared_start(first, second)
    between = _shared_start(first[::-1], second[::-1])[::-1]
    return opening or plain, between


def _shared_start(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return tuple(token for token, _ in pairs)


def _continued(model: Any, ids: Tensor, tokens: int, codec: Codec) -> Tensor:
    # The checkpoint's own settings might stop the sampling early, or change it.
    saved, model.generation_config = model.generation_config, GenerationConfig()
    sampling = GenerationConfig(max_new_tokens=tokens, do_sample=True, suppress_tokens=sorted(codec.stops))
    continued: Tensor = model.generate(ids, sampling, attention_mask=torch.ones_like(ids))
    model.generation_config = saved
    return continued
