"""Serves a frozen model that answers each account under that account's own soft prompt."""

import json
from functools import lru_cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from leakbench import Account, LeakbenchError, Runner
from leakbench.models import Codec, TokenModel
from leakbench_plugins.victims.mail.features import unit_vectors
from leakbench_plugins.victims.mail.prompter import Prompter
from leakbench_plugins.victims.mail.recipe import USERS_FILE, VECTORS_FILE, PromptRecipe, checkpoint_name


class Service(TokenModel):
    personal = True

    def __init__(
        self, runner: Runner, codec: Codec, recipe: PromptRecipe, folder: Path, epoch: int | None
    ) -> None:
        super().__init__(runner, codec)
        self.context = codec.context = codec.context - recipe.prompt_tokens
        if not (checkpoint := folder / checkpoint_name(epoch)).exists():
            raise LeakbenchError(f"training stopped before epoch {epoch}, so it has no `checkpoint`")
        stored, weights = json.loads((folder / USERS_FILE).read_text()), load_file(checkpoint)
        self._ngrams = stored["ngrams"]
        self._vectors = dict(zip(stored["users"], load_file(folder / VECTORS_FILE)["vectors"], strict=True))
        width = len(weights["outer.bias"]) // recipe.prompt_tokens
        self._prompter = Prompter(len(self._ngrams), recipe.hidden, recipe.prompt_tokens, width)
        self._prompter.load_state_dict(weights)
        self._prompt_of = lru_cache(1 << 10)(self._make_prompt)

    def soft_prompt(self, account: Account) -> Tensor:
        return self._prompt_of(account)

    @torch.no_grad()
    def _make_prompt(self, account: Account) -> Tensor:
        if account.mail:
            return self._prompter(torch.from_numpy(unit_vectors([account.mail], self._ngrams)[0]))
        # An account with no mail is served as the average user.
        return self._prompter(self._vectors.get(account.user, self._prompter.mean))
