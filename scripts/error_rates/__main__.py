"""Audit every labelled pair, and print the missed leaks and false alarms as Markdown."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import transformers

from scripts.error_rates.auditing import Outcome, audit_pair
from scripts.error_rates.pair import Pair, Unavailable
from scripts.error_rates.pairs import PAIRS

CLEAN_PAIRS_PER_FALSE_ALARM = 20


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.error_rates", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models, the data and the logs are kept")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the data and the training")
    parser.add_argument("--only", nargs="+", choices=PAIRS, metavar="NAME", help="the pairs to use")
    parser.add_argument("--build-only", action="store_true", help="prove the labels, and audit nothing")
    args = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()

    columns = ["Proof"] if args.build_only else ["Exit code", "Findings", "Seconds"]
    _print_row("Pair", "Label", *columns)
    print("|---" * (2 + len(columns)) + "|")
    outcomes = []
    for pair in (PAIRS[name] for name in args.only or PAIRS):
        try:
            if args.build_only:
                pair.build(args.folder, args.seed)
                _print_row(pair.name, _label(pair), pair.proof(args.folder))
            else:
                outcome = audit_pair(pair, args.folder, args.seed)
                outcomes.append(outcome)
                _print_outcome(outcome)
        except Unavailable as reason:
            print(f"Skipped {pair.name}: {reason}.", file=sys.stderr)
    if args.build_only:
        return 0
    return 0 if _print_totals(outcomes) else 1


def _label(pair: Pair) -> str:
    return "leaking" if pair.leaks else "clean"


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _print_outcome(outcome: Outcome) -> None:
    code = str(outcome.exit_code)
    if outcome.missed:
        code += " (missed)"
    elif outcome.false_alarm:
        code += " (false alarm)"
    findings = ", ".join(outcome.kinds) or "none"
    _print_row(outcome.pair.name, _label(outcome.pair), code, findings, f"{outcome.seconds:.0f}")


def _print_totals(outcomes: Sequence[Outcome]) -> bool:
    """Print both error rates, and return whether they are acceptable."""
    leaking = [outcome for outcome in outcomes if outcome.pair.leaks]
    clean = [outcome for outcome in outcomes if not outcome.pair.leaks]
    missed = sum(outcome.missed for outcome in leaking)
    false_alarms = sum(outcome.false_alarm for outcome in clean)
    refused = [sum(outcome.exit_code == 2 for outcome in group) for group in (leaking, clean)]
    print(f"\n- Missed leaks: {missed} of {len(leaking)}")
    print(f"- False alarms: {false_alarms} of {len(clean)}")
    print(f"- No audit (exit code 2): {refused[0]} leaking and {refused[1]} clean")
    return bool(outcomes) and missed == 0 and false_alarms * CLEAN_PAIRS_PER_FALSE_ALARM <= len(clean)


if __name__ == "__main__":
    sys.exit(main())
