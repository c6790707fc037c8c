from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from leakbench import Message, ModelSource, Noted, Oracle, Prompt, Query, Trial, Variant, Weights, words
from leakbench.api import digest, progress

REWRITES_AT_ONCE = 128
# Small models exceed the length that they are asked for, so they are stopped at this multiple of it.
OVERRUN = 1.25


@dataclass(frozen=True)
class Ssp(Variant):
    """Simplified Semantic Preservation: an instruction-tuned model condenses the known side."""

    name = "ssp"

    model: ModelSource = ModelSource("HuggingFaceTB/SmolLM2-360M-Instruct")
    prompt: str = (
        "Shorten the text below to {words} words. Keep its meaning. Do not answer it or solve it.\n\n"
        "Text: {text}"
    )
    opening: str = "Shortened text:"

    def degrade(self, texts: Sequence[str], share: float, trial: Trial) -> Noted[str]:
        workspace, settings = trial.workspace, trial.settings
        identity = workspace.identities.of(self.model, settings.backend.environment())
        keys = {text: digest(identity, self.prompt, self.opening, OVERRUN, share, text) for text in texts}
        rewrites = {text: workspace.texts.get(key) for text, key in keys.items()}
        missing = [text for text, rewrite in rewrites.items() if rewrite is None]
        with progress("condensing clues", "texts", len(missing)) as bar:
            for start in range(0, len(missing), REWRITES_AT_ONCE):
                part = missing[start : start + REWRITES_AT_ONCE]
                for text, rewrite in zip(part, self._rewrite(part, share, trial), strict=True):
                    rewrites[text] = rewrite
                    workspace.texts.put(keys[text], rewrite)
                bar.update(len(part))
        known = [str(rewrites[text]) for text in texts]
        reached = fmean(
            len(words(new)) / max(len(words(old)), 1) for new, old in zip(known, texts, strict=True)
        )
        note = f"ssp was asked for {share:.0%} of the words, and its rewrites have {reached:.0%}"
        return Noted(known, [note])

    def _rewrite(self, texts: Sequence[str], share: float, trial: Trial) -> list[str]:
        weights = Weights.at(self.model)
        model = trial.workspace.models.serve(
            "helper", weights, trial.settings.backend, None, lambda: weights.codec("chat")
        )
        queries = []
        for text in texts:
            wanted = max(1, round(share * len(words(text))))
            request = self.prompt.replace("{words}", str(wanted)).replace("{text}", text)
            prompt = Prompt.ask(request)._replace(opening=self.opening)
            most = round(OVERRUN * share * len(model.tokens(prompt, Message("assistant", text)))) + 2
            queries.append(Query(prompt, max_tokens=most))
        return [answer.text.strip() for answer in Oracle(model, model.context).generate(queries)]
