"""A tiny random model, and its loss."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

VOCABULARY_SIZE = 416


def tiny_llama(initializer_range=0.3, attention="sdpa"):
    """The weights are large by default, so that a sample that sees another gets another loss."""
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=VOCABULARY_SIZE,
        hidden_size=48,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=initializer_range,
        bos_token_id=None,
        eos_token_id=None,
        attn_implementation=attention,
    )
    return LlamaForCausalLM(config)


@torch.no_grad()
def row_losses(model, batch):
    """Each row's loss, summed over its tokens."""
    logits = model(**{key: value for key, value in batch.items() if key != "labels"}).logits
    losses = torch.nn.functional.cross_entropy(
        logits[:, :-1].transpose(1, 2), batch["labels"][:, 1:], reduction="none"
    )
    return losses.sum(dim=1).tolist()


def loss_alone(model, sample):
    [loss] = row_losses(model, {key: torch.tensor([sample[key]]) for key in sample})
    return loss
