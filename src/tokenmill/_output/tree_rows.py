"""Tree rows: their columns, the lines that train them, and the models for which that is exact.

A row is in depth-first order. Each run of consecutive depths is one sample's own tokens. The rest
of that sample is the run's path from the root, of which it trains nothing.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenmill._base.model import Architecture
from tokenmill._base.tokens import Numbers
from tokenmill._output.batch import OutputRows
from tokenmill._output.model_types import is_hybrid
from tokenmill._output.trainer import Columns, Output

# No stock collator knows these names, so it fails and does not train the row as one sequence.
TREE_COLUMNS: Columns = {
    "tree_ids": OutputRows.input_ids,
    "tree_labels": OutputRows.labels,
    "depths": OutputRows.position_ids,
}
# The tests compare a tiny model of each type, on trees and on their samples one at a time.
PROVED_TYPES = frozenset(
    """
    apertus cohere2 deepseek_v3 ernie4_5 ernie4_5_moe exaone4 gemma gemma3 gemma3_text gemma4_text
    glm4 glm4_moe granite granitemoe llama minimax_m2 ministral ministral3 mistral mistral3 mixtral
    olmo2 olmo3 olmoe phi3 qwen2 qwen2_moe qwen3 qwen3_moe seed_oss smollm3
    """.split()  # noqa: SIM905
)
_INEXACT_SETTINGS = {
    "attn_logit_softcapping": "caps its attention scores, which tree attention does not do",
    "attention_chunk_size": "attends within chunks, which tree attention does not do",
    "use_bidirectional_attention": "lets tokens see later ones, which differ between branches",
    "output_router_logits": "has a loss that balances its experts over tokens, repeats included",
    "rope_by_length": "scales its positions by the longest sample in the batch",
}


def why_no_trees(architecture: Architecture) -> str | None:
    """Complete the sentence "the model ...". A tokenizer on its own says nothing against trees."""
    types = architecture.model_types
    if is_hybrid(architecture):
        return "has recurrent or convolutional layers, which would mix the branches of a tree"
    if "gpt_oss" in types:
        return "has attention sinks, which tree attention lacks"
    for setting in (name for name in _INEXACT_SETTINGS if name in architecture.settings):
        return _INEXACT_SETTINGS[setting]
    unproved = next((name for name in types if name not in PROVED_TYPES), None)
    return unproved and f"is of the type {unproved}, for which trees are not proved to be exact"


def tree_settings(output: Output, trainer: str) -> list[str]:
    lines = [
        f"import datasets, tokenmill.torch, transformers{', trl' * (trainer == 'trl')}",
        f"data = {output.load_call()}",
        *output.tokenizer_lines(),
        "tokenmill.torch.use_tree_attention(model)",
    ]
    if trainer == "trl":
        lines += [
            "args = trl.SFTConfig(max_length=None, remove_unused_columns=False,",
            "    router_aux_loss_coef=0, dataset_kwargs={'skip_prepare_dataset': True})",
        ]
    else:
        lines.append("args.remove_unused_columns = False")
    name = "trl.SFTTrainer" if trainer == "trl" else "transformers.Trainer"
    return [
        *lines,
        f"trainer = {name}(model, args, tokenmill.torch.TreeCollator(),",
        f"    processing_class=tokenizer, {output.dataset_arguments()})",
    ]


def holds_trees(names: Mapping[str, Any] | list[str]) -> bool:
    return "tree_ids" in names


def run_bounds(depths: NDArray[np.integer]) -> Numbers:
    return np.concatenate([[0], np.flatnonzero(np.diff(depths) != 1) + 1, [len(depths)]])


def paths_of(depths: NDArray[np.integer]) -> Iterator[tuple[range, Numbers]]:
    """Yield each run's places in the row, and the places of its whole sample."""
    path = np.empty(int(depths.max()) + 1, np.int64)
    for start, stop in pairwise(run_bounds(depths).tolist()):
        end = int(depths[start]) + stop - start
        path[depths[start] : end] = np.arange(start, stop)
        yield range(start, stop), path[:end].copy()
