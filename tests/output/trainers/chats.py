"""Model-written chats, and a base model whose vocabulary is small enough to train in seconds."""

import json

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

ANSWERS = {
    "What colour is the sky?": "Blue.",
    "Name a fruit.": "A ripe pear.",
    "Count to five.": "One, two, three, four, five.",
    "Where do fish live?": "In rivers, lakes and the sea.",
    "Say hello in French.": "Bonjour !",
    "What is ice?": "Water that has frozen.",
    "Which animal barks?": "The dog does.",
    "How many legs has a spider, if it has lost none?": "Eight.",
}
SINGLE_TURNS = [
    [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    for question, answer in ANSWERS.items()
]
CHATS = [
    *SINGLE_TURNS,
    SINGLE_TURNS[0] + SINGLE_TURNS[1],
    [{"role": "system", "content": "Be brief."}, *SINGLE_TURNS[5]],
]
CHATML = {
    "template": "chatml",
    "add_token": ["<|im_start|>", "<|im_end|>"],
    "eos_token": "<|im_end|>",
}
PACKED = {"pack": True, "max_length": 96}


def write_chats(path, chats=CHATS):
    path.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    return path


def write_base_model(folder, filler_tokens=0):
    """It has no template and, like Llama 3, no pad token."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<eos>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [text for chat in CHATS for message in chat for text in message.values()]
    tokenizer.train_from_iterator(texts, trainer)
    document = json.loads(tokenizer.to_str())
    vocabulary = document["model"]["vocab"]
    vocabulary |= {f"filler{n}": len(vocabulary) + n for n in range(filler_tokens)}
    (folder / "tokenizer.json").write_text(json.dumps(document))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<eos>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder
