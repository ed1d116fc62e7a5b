"""examples/llama.py on a tiny random model, against the formulas in NumPy with no cache."""

import json

import ml_dtypes
import numpy as np
import pytest

import pyasc
from examples import llama
from support import random, simulated_and_some_compiled

CONFIG = {
    "model_type": "llama",
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100,
}
LAYER = {
    "input_layernorm": (24,),
    "self_attn.q_proj": (24, 24),
    "self_attn.k_proj": (12, 24),
    "self_attn.v_proj": (12, 24),
    "self_attn.o_proj": (24, 24),
    "post_attention_layernorm": (24,),
    "mlp.gate_proj": (40, 24),
    "mlp.up_proj": (40, 24),
    "mlp.down_proj": (24, 40),
}
SHAPES = {"model.embed_tokens": (50, 24), "model.norm": (24,), "lm_head": (50, 24)}
SHAPES |= {f"model.layers.{layer}.{name}": shape for layer in range(2) for name, shape in LAYER.items()}
WEIGHTS = {
    f"{name}.weight": random(shape, ml_dtypes.bfloat16, seed, scale=0.3 if len(shape) == 2 else 1)
    for seed, (name, shape) in enumerate(SHAPES.items())
}
PROMPT = [3, 49, 0, 17, 17]


def logits_after(tokens):
    def weight(name):
        return WEIGHTS[f"{name}.weight"].astype(np.float64)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weight(name)

    def turn(x):
        turned = (x[..., :3] + 1j * x[..., 3:]) * np.exp(
            1j * np.arange(count)[:, None, None] / 100 ** (np.arange(3) / 3)
        )
        return np.concatenate([turned.real, turned.imag], -1)

    x, count = weight("model.embed_tokens")[tokens], len(tokens)
    for layer in ("model.layers.0", "model.layers.1"):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = ((h @ weight(f"{layer}.self_attn.{name}_proj").T).reshape(count, -1, 6) for name in "qkv")
        shares = np.tril(np.exp(np.einsum("qhd,khd->hqk", turn(q), turn(k).repeat(2, 1)) / np.sqrt(6)))
        mixed = np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), v.repeat(2, 1))
        x = x + mixed.reshape(count, -1) @ weight(f"{layer}.self_attn.o_proj").T
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ weight(f"{layer}.mlp.{name}_proj").T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weight(f"{layer}.mlp.down_proj").T
    return weight("lm_head") @ norm(x[-1], "model.norm")


@simulated_and_some_compiled("dtype", [ml_dtypes.bfloat16], compiled=[np.float32])
def test_prefill_and_decode_give_the_formulas_logits(dtype, engine):
    model = llama.Llama(CONFIG, {name: array.astype(dtype) for name, array in WEIGHTS.items()}, len(PROMPT))
    for start, stop in [(0, 1), (1, 4), (4, 5)]:
        token, logits = model.step(PROMPT[start:stop], start)
        logits = logits.astype(np.float64)
        np.testing.assert_allclose(logits, logits_after(PROMPT[:stop]), atol=1e-4 if dtype is np.float32 else 0.15)
        assert token == logits.argmax()
    with pytest.raises(ValueError, match="the cache holds 1 to 5"):
        model.step([1], 5)


def test_a_model_in_a_folder_generates_the_likeliest_tokens(tmp_path):
    pytest.importorskip("safetensors.numpy").save_file(WEIGHTS, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    model, tokens = llama.Llama(*llama.read_model(llama.find_model(tmp_path), pyasc.float32), 20), list(PROMPT)
    for token in model.generate(PROMPT, 12):
        assert token == logits_after(tokens).argmax()
        tokens.append(token)
    assert len(set(tokens[5:])) > 3


@pytest.mark.parametrize(
    "change, words",
    [({"model_type": "gpt2"}, "not gpt2"), ({"rope_scaling": {"rope_type": "llama3"}}, "scaled rotary")],
)
def test_another_kind_of_model_is_refused(change, words):
    with pytest.raises(ValueError, match=words):
        llama.Llama(CONFIG | change, WEIGHTS, 8)
