"""Runs a logits defense in your own vLLM server. Subclass `DefenseProcessor`, and set `defense`."""

import secrets
from typing import Any, ClassVar

import torch
from torch import Tensor
from vllm.v1.sample.logits_processor import BatchUpdate, LogitsProcessor, process_dict_updates

from leakbench import Defense


class DefenseProcessor(LogitsProcessor):
    defense: ClassVar[Defense]

    def __init__(self, vllm_config: Any, device: torch.device, is_pin_memory: bool) -> None:
        if not self.defense.at("logits") or self.defense.at("response"):
            raise ValueError("the defense must act on logits, and not on responses")
        if not vllm_config.model_config.logprobs_mode.startswith("processed"):
            raise ValueError("vLLM would report undefended values; add `--logprobs-mode processed_logprobs`")
        # This maps each row of the batch to its prompt and to vLLM's own list of the tokens so far.
        self._rows: dict[int, tuple[list[int], list[int]]] = {}
        # The request's seed is not used, because a client could replay the draws with it. All ranks share one
        # seed, since they must make the same draws.
        seed = torch.tensor([secrets.randbits(62)], device=device)
        if vllm_config.parallel_config.tensor_parallel_size > 1:
            from vllm.distributed import get_tp_group

            seed = get_tp_group().broadcast(seed)
        self._generator = torch.Generator().manual_seed(int(seed))

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        if sampling_params.prompt_logprobs is not None or sampling_params.prompt_logprob_token_ids:
            raise ValueError("the log-probabilities of a prompt cannot be defended, so they are not given")

    def is_argmax_invariant(self) -> bool:
        return False  # Otherwise vLLM would skip the defense for greedy requests.

    def update_state(self, batch_update: BatchUpdate | None) -> None:
        process_dict_updates(self._rows, batch_update, lambda _, prompt, ids: (prompt or [], ids))

    def apply(self, logits: Tensor) -> Tensor:
        if rows := list(self._rows):
            prefixes = [(*prompt, *ids) for prompt, ids in self._rows.values()]
            draws = torch.rand(len(rows), generator=self._generator).to(logits.device)
            for defense in self.defense.at("logits"):
                logits[rows] = defense.logits(logits[rows], prefixes, draws)
        return logits
