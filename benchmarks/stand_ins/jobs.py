"""One side of one comparison, in a process of its own. compat.py starts it.

It does the job twice: on one input for the whole process's time, and on another for the warm time.
Each job imports only what its side needs.
"""

import json
import pickle
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from stand_ins.inputs import ROLE_TOKENS

# A job takes an input and a place for output. It either writes its result there or returns it.
Job = Callable[[Path, Path], Any]

TESTS = Path(__file__).resolve().parents[2] / "tests"
_PROMPTS = "Answer from the documents.", "{question}\n{context}\nReason, quote, then answer."
_TELECHAT_WIDTH, _TELECHAT_FILES = 4096, 5
# A Llama 2 token is about 3.4 bytes of the corpus, so this asks for just over one pass of it.
_BYTES_PER_TOKEN = 3.2


def command_line(tool: str, model: str, data: Path, output: Path) -> list[str]:
    flags: dict[str, object] = {"tokenizer_path": model}
    if tool == "liger":
        flags |= {"text_file_path": data, "output_dir": output}
    else:
        mix = data.with_suffix(".mix.json")
        mix.write_text(json.dumps({str(data): 1}))
        flags |= {"data_path": mix, "data_output_path": output, "process_method": "multiple"}
        flags |= {"max_seq_len": _TELECHAT_WIDTH, "num_samples": _telechat_rows(data)}
        flags |= ROLE_TOKENS
    return [f"--{name}={value}" for name, value in flags.items()]


def _telechat_rows(data: Path) -> int:
    return int(data.stat().st_size / _BYTES_PER_TOKEN / _TELECHAT_WIDTH)


def liger(model: str, ours: bool) -> Job:
    if ours:
        from tokenmill.compat.liger import generate_tokenized_dataset

        return partial(generate_tokenized_dataset, model)
    from stand_ins import by_hand

    return partial(by_hand.liger, model)


def telechat(model: str, ours: bool) -> Job:
    if ours:
        from tokenmill.compat.telechat import main

        return lambda data, output: main(command_line("telechat", model, data, output))
    from stand_ins import by_hand

    return lambda data, output: by_hand.telechat(
        model, data, output, _TELECHAT_WIDTH, _telechat_rows(data), _TELECHAT_FILES
    )


def raft(model: str, ours: bool) -> Job:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    if ours:
        from tokenmill.compat.raft import get_custom_dataset

        return lambda data, _: get_custom_dataset(
            SimpleNamespace(data_path=data), tokenizer, "train", 0.8, *_PROMPTS
        )
    from stand_ins import by_hand

    return lambda data, output: by_hand.raft(tokenizer, data, output, *_PROMPTS)


def torchtune(model: str, ours: bool) -> Job:
    if ours:
        from tokenmill.compat.torchtune import Llama3Tokenizer, Message
    else:
        from torchtune.data import Message
        from torchtune.models.llama3 import Llama3Tokenizer
    tokenizer = Llama3Tokenizer(model)
    return lambda data, _: [
        tokenizer({"messages": list(map(Message.from_dict, chat))}) for chat in _chats(data)
    ]


def llamafactory(model: str, ours: bool, their_template: bool = False) -> Job:
    from transformers import AutoTokenizer

    sys.path += [str(TESTS), str(TESTS / "compat")]
    from originals import llamafactory_module

    tokenizer = AutoTokenizer.from_pretrained(model)
    if ours:
        from tokenmill.compat import llamafactory as module
    else:
        module = llamafactory_module("preprocess")
    if ours and not their_template:
        template = module.get_template("llama3", tokenizer)
    else:
        templates = llamafactory_module("template")
        template = templates.get_template_and_fix_tokenizer(tokenizer, "llama3")
    args = SimpleNamespace(cutoff_len=4096, reserved_label_len=1, train_on_prompt=False)

    def preprocess(chats: list[Any]) -> Any:
        examples = {"prompt": [c[:-1] for c in chats], "response": [c[-1:] for c in chats]}
        examples |= {name: [""] * len(chats) for name in ("system", "tools")}
        return module.preprocess_supervised_dataset(examples, template, tokenizer, None, args)

    def job(data: Path, _: Path) -> Any:
        chats = _chats(data)
        # In the batches that `Dataset.map` would make.
        return [preprocess(chats[first : first + 1000]) for first in range(0, len(chats), 1000)]

    return job


JOBS: dict[str, Callable[[str, bool], Job]] = {
    "liger": liger,
    "telechat": telechat,
    "raft": raft,
    "torchtune": torchtune,
    "llamafactory": llamafactory,
    "llamafactory, their template": partial(llamafactory, their_template=True),
}


def _chats(data: Path) -> list[Any]:
    with data.open("rb") as file:
        return list(map(json.loads, file))


def main(name: str, side: str, model: str, first: str, second: str, folder: str) -> None:
    job = JOBS[name](model, side == "ours")
    results = {"first": job(Path(first), Path(folder, "first"))}
    times = {"ended": time.time(), "whole_cpu": time.process_time()}
    results["second"] = job(Path(second), Path(folder, "second"))
    times["warm"] = time.time() - times["ended"]
    times["warm_cpu"] = time.process_time() - times["whole_cpu"]
    Path(folder, "times.json").write_text(json.dumps(times))
    for run, result in results.items():
        if hasattr(result, "select_columns"):
            result = result.select_columns(["input_ids", "labels", "attention_mask"]).to_dict()
        if result is not None:
            Path(folder, run).write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
