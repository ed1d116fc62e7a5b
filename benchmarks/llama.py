"""examples/llama.py against transformers in eager mode, with its fused attention, in the same dtype.

Both sides work out the logits of the last token only, and pick the likeliest. A decode step follows the 128 tokens.
"""

from __future__ import annotations

import functools
import importlib.util

import numpy as np
import torch

import pyasc
from examples import llama

from .harness import Bench
from .report import speedup_table

PROMPT = 128
LIBRARIES = ("huggingface_hub", "safetensors", "transformers")
TEXT = "The sky is blue because the air scatters short waves of light more than it scatters long ones. " * PROMPT


class Peer:
    """Has `Llama.step`'s interface."""

    def __init__(self, model) -> None:
        self.model, self.cache = model, None

    @torch.inference_mode()
    def step(self, tokens, start):
        if start and (extra := self.cache.get_seq_length() - start):
            self.cache.crop(-extra)
        result = self.model(torch.tensor([tokens]), past_key_values=self.cache if start else None, logits_to_keep=1)
        self.cache, logits = result.past_key_values, result.logits[0, -1]
        return int(logits.argmax()), logits


def compare(bench: Bench, folder, dtype: str, phases: dict[str, int]) -> None:
    """`phases` has each case's first position."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    ours = llama.Llama(*llama.read_model(folder, getattr(pyasc, dtype)), PROMPT + 1)
    theirs = Peer(AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype)))
    tokens = AutoTokenizer.from_pretrained(folder).encode(TEXT)
    parts = {0: tokens[:PROMPT], PROMPT: tokens[PROMPT : PROMPT + 1]}
    for start, part in parts.items():
        got, expected = ours.step(part, start)[1], theirs.step(part, start)[1]
        np.testing.assert_allclose(got.astype(np.float32), expected.float(), atol=1e-2 if dtype == "float32" else 2)
    for name, start in phases.items():
        our_call, their_call = (functools.partial(model.step, parts[start], start) for model in (ours, theirs))
        bench.race(name, [our_call], {"transformers": [[their_call]]})


def run(bench: Bench) -> None:
    for dtype in ("float32", "bfloat16"):
        phases = {f"llama prefill of {PROMPT} tokens, {dtype}": 0, f"llama decode, {dtype}": PROMPT}
        if phases := {name: start for name, start in phases.items() if bench.wants(name)}:
            if missing := [name for name in LIBRARIES if not importlib.util.find_spec(name)]:
                return bench.say(f"llama: skipped, for want of {', '.join(missing)}: run pip install '.[llama]'")
            try:
                folder = llama.find_model(llama.MODEL)
            except OSError as error:
                return bench.say(f"llama: skipped, as {llama.MODEL} cannot be fetched: {error}")
            compare(bench, folder, dtype, phases)


tabulate = speedup_table
