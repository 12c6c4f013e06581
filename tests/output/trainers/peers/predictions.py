"""What reaches a trainer's loss: each trained token, with all the tokens that it is predicted from.

A shifted mask, a cut sample and samples that see each other all change this list.
"""


def seen_by_trainer(sequences):
    """A sequence is what attends to itself: its `inputs`, and the `targets` that they predict."""
    for sequence in sequences:
        positions = sequence.get("positions")
        is_trained = set(sequence["targets"]) - {-100}
        assert not (positions and is_trained) or positions == list(range(len(sequence["inputs"])))
    return sorted(
        (sequence["inputs"][: at + 1], target)
        for sequence in sequences
        for at, target in enumerate(sequence["targets"])
        if target != -100
    )


def expected(built, samples, split="train", trains_all=False):
    chats = [samples[chat] for row in built.chats_by_row(split) for chat in row]
    assert chats
    return sorted(
        (chat["input_ids"][:at], token)
        for chat in chats
        for at, token in enumerate(chat["input_ids"])
        if at and (trains_all or chat["labels"][at] != -100)
    )
