"""Builds real agent traces under the newest template of each model family, and checks the labels.

Most of these tokenizers are gated, so every template gets Qwen3's vocabulary and its own markers.
The tokens therefore compare the templates alone. Two checks follow each build: every trained run
must end in its only stop token, and the tests' oracle judges stretches of the traces.
"""

import argparse
import gzip
import json
import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from measure import measure, table

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from labelling.oracle.chats import TOOLS, Marker, generate
from labelling.oracle.special_tokens import ENDS, NEXT_ROLES, PART_ENDS, PART_STARTS
from labelling.oracle.sweep import findings_under, tokenizer_for
from labelling.oracle.templates import published
from transformers import AutoTokenizer

from support.real_models import model_folder

TEMPLATES = {
    "Qwen3.8": "trl/qwen3_8_v2",
    "GLM-5.3": "trl/glm5_3",
    "Kimi K3": "llama.cpp/Kimi-K3",
    "Kimi K2.5": "xinference/Kimi-K2.5",
    "DeepSeek-V4.1": "trl/deepseekv4_1_flash_1017",
    "MiniMax-M3": "llama.cpp/MiniMax-M3",
    "gpt-oss": "trl/gptoss",
    "Gemma 4": "trl/gemma4_v10",
    "Mistral Large 4": "trl/mistral_large_4_v2",
    "Nemotron 3.5": "trl/nemotron_3_5_lightning",
    "Llama 3.1": "trl/llama3_1",
}
_KINDS = {"system": "sys", "developer": "sys", "user": "ask", "assistant": "say", "tool": "got"}
# The oracle's time grows with the square of a chat's length.
_STRETCH = 14
Row = dict[str, Any]


def save_model(template: str, folder: Path) -> list[int]:
    """Return the ids of the tokens that stop this model, as the oracle knows them."""
    markers = sorted(tokenizer_for(template).get_added_vocab().keys() - {"<think>", "</think>"})
    tokenizer = AutoTokenizer.from_pretrained(model_folder("qwen3"))
    tokenizer.add_tokens(markers, special_tokens=True)
    tokenizer.bos_token, tokenizer.eos_token, tokenizer.chat_template = "<s>", "</s>", template
    tokenizer.save_pretrained(folder)
    part_ends = PART_ENDS if set(PART_STARTS) & set(markers) else ()
    stops = [m for m in markers if m in ENDS + NEXT_ROLES and m not in part_ends]
    ids: list[int] = tokenizer.convert_tokens_to_ids(stops)
    return ids


def badly_stopped(output: Path, stop_ids: list[int]) -> int:
    """Count the runs of trained tokens that end in no stop token, and the stop tokens inside."""
    wrong = 0
    for shard in sorted((output / "train").glob("*.arrow")):
        for batch in pa.ipc.open_stream(pa.memory_map(str(shard))):
            labels = batch["labels"].flatten().to_numpy()
            ends = (labels != -100) & (np.append(labels[1:], -100) == -100)
            wrong += int((ends != np.isin(labels, stop_ids)).sum())
    return wrong


def stretch_of(chat: Row, random: Random) -> Row:
    """Return the chat's opening and a later stretch of it, with the oracle's markers as text."""
    given = chat["messages"]
    answers = [at for at, message in enumerate(given) if message["role"] == "assistant"]
    start, messages = random.choice(answers), list[Row]()
    for at, message in enumerate(given[: answers[0]] + given[start : start + _STRETCH]):
        role, made = message["role"].replace("developer", "system"), {}
        for key, kind in (("content", _KINDS[role]), ("reasoning_content", "why")):
            if message.get(key) or (key, role) == ("content", "tool"):
                made[key] = f"{Marker(kind, at, 0)} {Marker(kind, at, 1)}"
        for number, call in enumerate(message.get("tool_calls") or ()):
            function = {
                "name": TOOLS[number % 2],
                "arguments": {"port": str(Marker("arg", at, number))},
            }
            made.setdefault("tool_calls", []).append(call | {"function": function})
        messages.append({"role": role, "content": "", **made})
    _link_results(messages)
    tools = generate(0, 4, calls=1, defines_tools=True)["tools"]
    return {"messages": messages} | ({"tools": tools} if chat.get("tools") else {})


def _link_results(messages: list[Row]) -> None:
    """The oracle needs ids that never recur, and results in their calls' order."""
    waiting: list[str] = []
    for at, message in enumerate(messages):
        if calls := message.get("tool_calls"):
            for number, call in enumerate(calls):
                call["id"] = f"call_{at:06}{number:06}"
            waiting = [call["id"] for call in calls]
        elif message["role"] == "tool":
            message["tool_call_id"] = waiting.pop(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="a folder of gzipped chats in OpenAI's form")
    parser.add_argument("--judged", type=int, default=60, help="chats that the oracle judges")
    parser.add_argument("--only", nargs="*", default=TEMPLATES, metavar="MODEL")
    given, random, lines = parser.parse_args(), Random(0), []
    texts = (gzip.decompress(file.read_bytes()) for file in sorted(given.traces.iterdir()))
    chats = [json.loads(line) for text in texts for line in text.splitlines()]
    for name in given.only:
        template = published()[TEMPLATES[name]]
        with TemporaryDirectory() as temporary:
            model, output = Path(temporary, "model"), Path(temporary, "out")
            stop_ids = save_model(template, model)
            build = ["tokenmill", "build", given.traces, "--model", model, "-o", output, "--json"]
            run = measure(build)
            wrong, report = badly_stopped(output, stop_ids), run.result
        stretches = [stretch_of(chat, random) for chat in random.sample(chats, given.judged)]
        findings = findings_under(template, stretches)
        print(
            name, report["departures"], report["answers"], *findings[:2], sep="\n", file=sys.stderr
        )
        answers = report["answers"]
        lines.append(
            [
                name,
                f"{report['rows_kept'] / report['rows_read']:.1%}",
                f"{answers['trained'] / answers['read']:.1%}",
                f"{report['exact_prompt_share']:.0%}",
                f"{report['tokens'] / 1e6:.0f}",
                str(wrong + len(findings)),
                ", ".join(sorted({warning["code"] for warning in report["warnings"]})),
                f"{run.seconds:.0f}",
            ]
        )
    header = ["Template", "Rows", "Answers", "Exact prompt", "Million tokens", "Wrong labels"]
    print(table([*header, "Warnings", "Seconds"], lines))


if __name__ == "__main__":
    main()
