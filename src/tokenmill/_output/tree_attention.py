"""Attention in which each token of a tree sees its path from the root, and nothing else.

Each run of consecutive depths is a block of queries. Its keys are its whole sample, gathered, and
it is causal with the corner at the lower right.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._base.model import architecture_of
from tokenmill._base.tokens import offsets_of
from tokenmill._output.tree_rows import paths_of, why_no_trees

_NAME = "tokenmill_tree"
# A sliding window needs a mask, so it takes a long run's queries this many at a time.
_QUERIES_IN_A_WINDOW = 1024
_FLAT = "Build without --tree."


class _NoTreeAttention(TokenmillError, AttributeError):
    """As an AttributeError, it lets trainers probe the batch for tensors."""


class TreeInput:
    """A tree batch has this as its `inputs_embeds`, so that a model with stock attention fails."""

    def __getattr__(self, name: str) -> Any:
        raise self._refusal()

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        raise cls._refusal()

    def __mul__(self, other: object) -> Any:
        raise self._refusal()

    @staticmethod
    def _refusal() -> _NoTreeAttention:
        return _NoTreeAttention(
            "a batch of trees reached a model with stock attention, which would mix its branches",
            "Call tokenmill.torch.use_tree_attention(model) before training.",
        )


class _Blocks(NamedTuple):
    # These are the places of every block's keys, end to end.
    keys: torch.Tensor
    query_counts: list[int]
    key_counts: list[int]


class _Tree:
    """One batch's blocks, which are worked out once for all layers with the same window."""

    def __init__(self, depths: torch.Tensor) -> None:
        self._depths, self._device = depths.flatten().cpu().numpy(), depths.device
        self._known: dict[int | None, _Blocks] = {}
        self.longest = int(self._depths.max()) + 1

    def blocks(self, window: int | None) -> _Blocks:
        if window not in self._known:
            keys, counts = [], []
            for run, path in paths_of(self._depths):
                step = _QUERIES_IN_A_WINDOW if window else len(run)
                for first in range(len(path) - len(run), len(path), step):
                    end = min(first + step, len(path))
                    keys.append(path[max(first - window + 1, 0) if window else 0 : end])
                    counts.append(end - first)
            places = torch.from_numpy(np.concatenate(keys)).to(self._device)
            self._known[window] = _Blocks(places, counts, list(map(len, keys)))
        return self._known[window]


def use_tree_attention(model: Any) -> None:
    """Make a transformers model take `TreeCollator`'s batches. It still takes ordinary ones.

    Call it before or after adding LoRA. A model for which this is not proved exact is refused.
    """
    from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
    from transformers.masking_utils import sdpa_mask

    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    inner = next((module for module in modules if isinstance(module, PreTrainedModel)), None)
    if inner is None:
        raise UsageError("use_tree_attention needs a model of transformers", "Load it first.")
    why = why_no_trees(architecture_of(inner.config.to_dict()))
    if not (why or type(inner).__module__.startswith("transformers.models.")):
        why = "has code of its own, for which trees are not proved to be exact"
    if why:
        raise UsageError(f"the model {why}", _FLAT)
    AttentionInterface.register(_NAME, _attention)
    AttentionMaskInterface.register(_NAME, sdpa_mask)
    inner.set_attn_implementation(_NAME)
    if inner.config.get_text_config()._attn_implementation != _NAME:
        raise UsageError("the model does not let its attention be replaced", _FLAT)
    # PEFT calls the outer model's `forward` itself, which skips that model's hooks.
    if _take_trees not in inner.base_model._forward_pre_hooks.values():
        inner.base_model.register_forward_pre_hook(_take_trees, with_kwargs=True)


def _take_trees(_: torch.nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
    if not isinstance(kwargs.get("inputs_embeds"), TreeInput):
        return None
    if kwargs.get("output_router_logits"):
        raise UsageError(
            "a loss that balances experts would count a tree's shared tokens only once",
            f"Turn it off, as with router_aux_loss_coef=0. Or keep it: {_FLAT}",
        )
    # Gemma 4's outer model reads this shape after the inner one has run.
    kwargs["inputs_embeds"].shape = kwargs["tree_ids"].shape
    kwargs = dict(kwargs, inputs_embeds=None, use_cache=False)
    ids = kwargs["input_ids"] = kwargs.pop("tree_ids")
    # transformers passes a mask of four dimensions on as it is, and so makes no dense one.
    kwargs["attention_mask"] = torch.empty((0, 0, 0, 0), dtype=torch.bool, device=ids.device)
    return args, kwargs | {_NAME: _Tree(kwargs["position_ids"])}


def _attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    **options: Any,
) -> Any:
    tree: _Tree | None = options.get(_NAME)
    if tree is None and (attention_mask is None or attention_mask.numel()):
        from transformers.integrations.sdpa_attention import sdpa_attention_forward

        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    if tree is None or any(options.get(name) is not None for name in ("s_aux", "softcap")):
        raise UsageError("the model's attention does something that trees cannot", _FLAT)
    window = options.get("sliding_window") or _window_of(module)
    window = window if window and window < tree.longest else None
    blocks = tree.blocks(window)
    key, value = key.index_select(2, blocks.keys), value.index_select(2, blocks.keys)
    dropout, scale = options.get("dropout", 0.0), options.get("scaling")
    if flash := _flash_attention_for(query, key, value):
        counts = blocks.query_counts, blocks.key_counts
        output = flash(
            *(states[0].transpose(0, 1) for states in (query, key, value)),
            *(
                torch.tensor(offsets_of(own), dtype=torch.int32, device=key.device)
                for own in counts
            ),
            *map(max, counts),
            dropout_p=dropout,
            softmax_scale=scale,
            causal=True,
            window_size=(window - 1, 0) if window else (-1, -1),
        )
        return output[None], None
    keys, values = (states.split(blocks.key_counts, 2) for states in (key, value))
    outputs = [
        scaled_dot_product_attention(
            q, k, v, _mask(q, k, window), dropout, scale=scale, enable_gqa=q.size(1) != k.size(1)
        )
        for q, k, v in zip(query.split(blocks.query_counts, 2), keys, values, strict=True)
    ]
    return torch.cat(outputs, 2).transpose(1, 2).contiguous(), None


def _window_of(layer: Any) -> int | None:
    """Some models, such as Qwen2-MoE, give their window only to the mask that we do not use."""
    kinds = getattr(layer.config, "layer_types", None)
    slides = kinds and kinds[layer.layer_idx] == "sliding_attention"
    return int(layer.config.sliding_window) if slides else None


def _mask(query: torch.Tensor, key: torch.Tensor, window: int | None) -> Any:
    queries, keys = query.size(2), key.size(2)
    if window is None or keys <= window:
        return causal_lower_right(queries, keys)
    # A key's place in its path is its depth, so the window counts by depth.
    seen = torch.ones(queries, keys, dtype=torch.bool, device=key.device).tril(keys - queries)
    return seen.triu(keys - queries - window + 1)


def _flash_attention_for(*states: torch.Tensor) -> Callable[..., Any] | None:
    query = states[0]
    are_alike = all((own.dtype, own.size(3)) == (query.dtype, query.size(3)) for own in states)
    fits = query.is_cuda and query.dtype in (torch.float16, torch.bfloat16) and query.size(3) <= 256
    return _installed_flash_attention() if fits and are_alike else None


@cache
def _installed_flash_attention() -> Callable[..., Any] | None:
    """Before version 2.3 it had no window, and before 2.1 its corner was at the upper left."""
    if not find_spec("flash_attn"):
        return None
    package = import_module("flash_attn")
    version = tuple(map(int, getattr(package, "__version__", "0.0").split(".")[:2]))
    return getattr(package, "flash_attn_varlen_func", None) if version >= (2, 3) else None
