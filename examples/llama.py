"""Generates text with a Llama model. Every tensor operation is one of pyasc's kernels, in a graph with a KV cache.

pip install 'pyasc-cpu[llama]'
python examples/llama.py "Why is the sky blue?"
"""

import argparse
import json
import sys
import time
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 that weights are stored in)
import numpy as np

import pyasc
from pyasc import ops

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def find_model(name):
    """A folder as it is, or a model on the Hugging Face hub, which is downloaded once."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=["*.json", "*.jinja", "model*.safetensors"]))


def read_model(folder, dtype):
    """The configuration, and the weights by name."""
    from safetensors.numpy import load_file

    config, files = json.loads((folder / "config.json").read_bytes()), sorted(folder.glob("*.safetensors"))
    if not files:
        raise ValueError(f"{folder} has no weights in a .safetensors file")
    return config, {name: array.astype(dtype.dtype) for file in files for name, array in load_file(file).items()}


def rotary_tables(config, dim, capacity):
    """The cosines and sines of each position."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise ValueError(f"scaled rotary angles are not supported: {rope}")
    theta = rope.get("rope_theta", config.get("rope_theta", 10000))
    angles = np.tile(np.outer(np.arange(capacity), theta ** -(np.arange(0, dim, 2) / dim)), 2)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def build_graph(config, weights, cache):
    """(tokens, their positions, the index of the last, the length so far, *caches) -> (the next token, its logits)."""
    graph, dim = pyasc.Graph("llama"), cache.shape[-1]
    node = graph.node

    def linear(name, x):
        return node(ops.matmul, x, weights[f"{name}.weight"], weights.get(f"{name}.bias"), transpose_b=True)

    def norm(name, x):
        return node(ops.rms_norm, x, weights[f"{name}.weight"], eps=config["rms_norm_eps"])

    def remember(name, rows):
        return node(ops.scatter_update, graph.input(name, cache.shape, cache.dtype, mutable=True), positions, rows)

    def attend(layer, x):
        name, heads, shared_heads = f"model.layers.{layer}.self_attn", config["num_attention_heads"], cache.shape[1]
        q = graph.reshape(linear(f"{name}.q_proj", x), (-1, heads, dim))
        k = graph.reshape(linear(f"{name}.k_proj", x), (-1, shared_heads, dim))
        v = graph.reshape(linear(f"{name}.v_proj", x), (-1, shared_heads, dim))
        q, k = node(ops.rope, q, cos, sin), node(ops.rope, k, cos, sin)
        keys, values = remember(f"keys{layer}", k), remember(f"values{layer}", v)
        mixed = node(ops.attention, q, keys, values, key_length=length, causal=True, layout="BSND")
        return linear(f"{name}.o_proj", graph.reshape(mixed, (-1, heads * dim)))

    def feed_forward(name, x):
        hidden = node(ops.swiglu, linear(f"{name}.gate_proj", x), linear(f"{name}.up_proj", x))
        return linear(f"{name}.down_proj", hidden)

    tokens, positions = graph.input("tokens", (-1,), pyasc.int64), graph.input("positions", (-1,), pyasc.int64)
    last, length = graph.input("last", (), pyasc.int64), graph.input("length", (), pyasc.int64)
    cos, sin = (node(ops.embedding, table, positions) for table in rotary_tables(config, dim, cache.shape[0]))
    x = node(ops.embedding, weights["model.embed_tokens.weight"], tokens)
    for layer in range(config["num_hidden_layers"]):
        name = f"model.layers.{layer}"
        x = node(ops.add, x, attend(layer, norm(f"{name}.input_layernorm", x)))
        if layer == config["num_hidden_layers"] - 1:  # the other tokens have left all that matters in the caches
            x = node(ops.embedding, x, last)
        x = node(ops.add, x, feed_forward(f"{name}.mlp", norm(f"{name}.post_attention_layernorm", x)))
    x = norm("model.norm", x)
    logits = linear("model.embed_tokens" if config.get("tie_word_embeddings") else "lm_head", x)
    graph.output(node(ops.argmax, logits), logits)
    return graph


class Llama:
    """A model, and a cache for the keys and values of `capacity` tokens."""

    def __init__(self, config, weights, capacity):
        if config.get("model_type") != "llama" or config.get("hidden_act", "silu") != "silu":
            raise ValueError(f"this runs Llama models with SiLU, not {config.get('model_type')} models")
        heads = config["num_attention_heads"]
        dim = config.get("head_dim") or config["hidden_size"] // heads
        shape, dtype = (capacity, config.get("num_key_value_heads") or heads, dim), weights["model.norm.weight"].dtype
        self.graph = build_graph(config, weights, pyasc.TensorSpec(shape, dtype))
        self.caches = [np.zeros(shape, dtype) for _ in range(2 * config["num_hidden_layers"])]
        self.capacity = capacity

    def step(self, tokens, start):
        """Reads tokens that follow the first `start`, and returns the likeliest next token and all the logits."""
        stop = start + len(tokens)
        if not start < stop <= self.capacity:
            raise ValueError(f"cannot read {len(tokens)} tokens after {start}: the cache holds 1 to {self.capacity}")
        sizes = np.array(len(tokens) - 1), np.array(stop)
        token, logits = self.graph(np.array(tokens), np.arange(start, stop), *sizes, *self.caches)
        return int(token), logits

    def generate(self, prompt, count):
        """Yields `count` tokens, each the likeliest."""
        tokens, start = prompt, 0
        for _ in range(count):
            token, _ = self.step(tokens, start)
            yield token
            tokens, start = [token], start + len(tokens)


def answer(options):
    from transformers import AutoTokenizer, TextStreamer

    folder = find_model(options.model)
    config, weights = read_model(folder, getattr(pyasc, options.dtype))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": options.prompt}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]
    else:
        prompt = tokenizer.encode(options.prompt)
    model, printer, times = Llama(config, weights, len(prompt) + options.tokens), TextStreamer(tokenizer), []
    for token in model.generate(prompt, options.tokens):
        if token == tokenizer.eos_token_id:
            break
        printer.put(np.array([token]))
        times.append(time.perf_counter())
    printer.end()
    if len(times) > 2:
        print(f"[{1 / np.median(np.diff(times)):.1f} tokens a second]", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--model", default=MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "float16"])
    parser.add_argument("--tokens", type=int, default=100, help="the most tokens to generate")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    try:
        answer(options)
    except ModuleNotFoundError as error:
        sys.exit(f"{error.name} is missing: pip install 'pyasc-cpu[llama]'")
    except (OSError, ValueError) as error:
        sys.exit(f"cannot run {options.model}: {error}")


if __name__ == "__main__":
    main()
