#!/usr/bin/env python3
"""Train each model on MovieLens-1M and on Amazon Beauty, and print a Markdown table of test scores.

Each file has a user and their items on a line, oldest first, and no times.
"""

import argparse
import json
import statistics
import subprocess
from typing import Any

DEFAULT = "default"
MODELS = [
    DEFAULT,
    "sasrec",
    "hstu",
    "hstu-large",
    "lite-mla",
    "gdn",
    "kda",
    "hstu-tuned",
    "hstu-best",
]
BASELINES = ["popularity", "markov"]

# Beauty's histories are short and sparse, so each preset gets shorter windows and more dropout.
BEAUTY_FLAGS = ["--max-len=50", "--dropout=0.5", "--batch=256", "--epochs=60"]

Result = dict[str, Any]


def train(program: str, arguments: list[str], seeds: int) -> list[Result]:
    command = [program, "train", *arguments, "--split=last", "--json"]
    return [json.loads(subprocess.check_output([*command, f"--seed={n}"])) for n in range(seeds)]


def score(results: list[Result]) -> str:
    means = (statistics.mean(result[key] for result in results) for key in ("hr@10", "ndcg@10"))
    return " / ".join(f"{mean:.4f}".removeprefix("0") for mean in means)


def step_ms(results: list[Result]) -> str:
    return f"{statistics.mean(1e3 * r['epoch_s'] / r['steps_per_epoch'] for r in results):.2f}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the fusegrad program")
    parser.add_argument("movielens")
    parser.add_argument("beauty")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--seeds", type=int, default=1, help="how many to take the mean of")
    args = parser.parse_args()
    print_row("Model", "MovieLens-1M", "Step, ms", "Beauty", "Step, ms")
    print("|---|---|---|---|---|")
    for model in args.models:
        flags = [] if model == DEFAULT else [f"--model={model}"]
        movies = train(args.program, [args.movielens, *flags], args.seeds)
        flags += [] if model == DEFAULT else BEAUTY_FLAGS
        beauty = train(args.program, [args.beauty, *flags], args.seeds)
        print_row(f"`{model}`", score(movies), step_ms(movies), score(beauty), step_ms(beauty))
    for name in BASELINES:
        print_row(name, score([movies[0][name]]), "", score([beauty[0][name]]), "")


if __name__ == "__main__":
    main()
