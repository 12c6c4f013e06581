"""Reads tree rows by the format's own words, and trains their samples one at a time."""

import torch


def samples_of(row):
    """A token's parent is the last one that is less deep. A sample ends where depths fall back."""
    samples, path, own = [], [], 0
    for token, label, depth in zip(row["tree_ids"], row["tree_labels"], row["depths"], strict=True):
        assert depth <= len(path)
        if depth < len(path):
            samples.append((path, own))
            path, own = path[:depth], depth
            assert label == -100
        path.append((token, label))
    return [
        {
            "input_ids": [token for token, _ in path],
            "labels": [-100] * own + [label for _, label in path[own:]],
        }
        for path, own in [*samples, (path, own)]
    ]


def random_tree(draw, runs=6):
    row, depth = {"tree_ids": [], "tree_labels": [], "depths": []}, 0
    for _ in range(runs):
        ids = [draw.randrange(3, 60) for _ in range(draw.randint(2, 9))]
        row["tree_ids"] += ids
        row["tree_labels"] += [
            -100,
            *(t if draw.random() < 0.7 else -100 for t in ids[1:-1]),
            ids[-1],
        ]
        row["depths"] += range(depth, depth + len(ids))
        depth = draw.choice([0, depth, draw.randrange(depth + len(ids)), depth + len(ids) - 1])
    return row


def loss_and_gradient(model, batches):
    """The loss is a mean over all the batches' trained tokens."""
    model.zero_grad()
    count, total = sum(int((batch["labels"] != -100).sum()) for batch in batches), 0.0
    for batch in batches:
        logits = model(**{key: value for key, value in batch.items() if key != "labels"}).logits
        targets = batch["labels"][0, 1:]
        loss = torch.nn.functional.cross_entropy(logits[0, :-1], targets, reduction="sum") / count
        loss.backward()
        total += loss.item()
    trained = [weights for weights in model.parameters() if weights.requires_grad]
    return total, torch.cat(
        [(w * 0 if w.grad is None else w.grad).flatten() for w in trained]
    ).detach()


def one_at_a_time(model, samples):
    tensors = [{key: torch.tensor([sample[key]]) for key in sample} for sample in samples]
    return loss_and_gradient(model, [batch | {"use_cache": False} for batch in tensors])


def error(gradient, expected):
    return float((gradient - expected).norm() / expected.norm())
