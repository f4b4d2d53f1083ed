"""Generates text with GPT-2 split across the ranks, through Rankwire and through Gloo, and prints the speed of each.

    pip install transformers
    torchrun --nproc-per-node 2 gpt2_tensor_parallel.py

Each rank has some of the attention heads, of the MLP's columns and of the vocabulary. That takes two all-reduces a
layer and an all-gather a token. It exits with 1 unless both backends give the tokens of the model in one process.
"""

import argparse
import statistics
import sys
import time
from typing import Any

import rankwire.torch  # noqa: F401
import torch
import torch.distributed as dist
from torch import Tensor
from transformers import AutoTokenizer, GPT2LMHeadModel

MODEL = "openai-community/gpt2"


def own_part(tensor: Tensor, dim: int) -> Tensor:
    return tensor.tensor_split(dist.get_world_size(), dim)[dist.get_rank()]


def keep_own_columns(layer: Any, fused: int = 1) -> None:
    """The layer may be several side by side, as that of queries, keys and values is."""
    for parameter in (layer.weight, layer.bias):
        parameter.data = torch.cat([own_part(part, -1) for part in parameter.data.chunk(fused, -1)], -1)
    layer.nf = len(layer.bias)


def keep_own_rows(layer: Any) -> None:
    layer.weight.data = own_part(layer.weight.data, 0).clone()
    if dist.get_rank() != 0:
        layer.bias.data = torch.zeros_like(layer.bias)  # the sum must hold it once


class SplitGPT2:
    def __init__(self, whole: GPT2LMHeadModel) -> None:
        self.group = dist.group.WORLD
        self._transformer = whole.transformer
        self._head = own_part(whole.lm_head.weight.data, 0)
        self._first_token = int(own_part(torch.arange(whole.config.vocab_size), 0)[0])
        for block in self._transformer.h:
            keep_own_columns(block.attn.c_attn, fused=3)
            block.attn.split_size //= dist.get_world_size()
            block.attn.num_heads //= dist.get_world_size()
            keep_own_columns(block.mlp.c_fc)
            for layer in (block.attn.c_proj, block.mlp.c_proj):
                keep_own_rows(layer)
                layer.register_forward_hook(lambda _layer, _inputs, output: dist.all_reduce(output, group=self.group))

    def generate(self, prompt: Tensor, count: int) -> list[int]:
        tokens: list[int] = []
        inputs, cache = prompt, None
        while len(tokens) < count:
            output = self._transformer(inputs, past_key_values=cache, use_cache=True)
            tokens.append(self._likeliest_token(output.last_hidden_state[0, -1]))
            inputs, cache = torch.tensor([tokens[-1:]]), output.past_key_values
        return tokens

    def _likeliest_token(self, hidden: Tensor) -> int:
        logit, index = (self._head @ hidden).max(0)
        own = torch.stack([logit, (index + self._first_token).float()])
        offers = [torch.empty_like(own) for _ in range(dist.get_world_size())]
        dist.all_gather(offers, own, group=self.group)
        return int(max(offers, key=lambda offer: float(offer[0]))[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--prompt", default="The fastest way to connect two computers is")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3, help="timed generations with each backend, in turns")
    arguments = parser.parse_args()
    if min(arguments.tokens, arguments.rounds) < 1:
        parser.error("--tokens and --rounds must be at least 1")

    dist.init_process_group("rankwire")
    groups = {"Rankwire": dist.group.WORLD, "Gloo": dist.new_group(backend="gloo")}
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    whole = GPT2LMHeadModel.from_pretrained(MODEL).eval()
    if whole.config.n_head % dist.get_world_size() != 0:
        parser.error(f"the number of ranks must divide the model's {whole.config.n_head} attention heads")
    prompt = tokenizer(arguments.prompt, return_tensors="pt").input_ids
    text = whole.generate(prompt, max_new_tokens=arguments.tokens, do_sample=False, pad_token_id=tokenizer.eos_token_id)
    expected = text[0, prompt.shape[1] :].tolist()

    model = SplitGPT2(whole)
    model.generate(prompt, 2)  # warms up
    rates: dict[str, list[float]] = {name: [] for name in groups}
    for _ in range(arguments.rounds):
        for name, model.group in groups.items():
            dist.barrier()
            start = time.perf_counter()
            tokens = model.generate(prompt, len(expected))
            rates[name].append(len(tokens) / (time.perf_counter() - start))
            if tokens != expected:
                print(f"{name} gave {tokens}, but one process gives {expected}", file=sys.stderr)
                return 1

    if dist.get_rank() == 0:
        print(tokenizer.decode(text[0]))
        for name, measured in rates.items():
            print(f"{name}: {statistics.median(measured):.1f} tokens/s, the same tokens as one process")
    dist.destroy_process_group()
    return 0


if __name__ == "__main__":
    with torch.no_grad():
        sys.exit(main())
