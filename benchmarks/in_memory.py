"""Times `ChatTokenizer` in this process, one call at a time. No chat is given to it twice."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

from corpus import Corpus, Input, Row
from families import Family

import tokenmill
from tokenmill._base import _native
from tokenmill._input.formats.blocks import BLOCK_BYTES

_SHORT_CALLS, _LONG_CALLS, _WARMING_CALLS = 300, 40, 5
_SHORT_CHARACTERS = 600


def prompt_seconds(family: Family, corpus: Corpus, long_tokens: int) -> Iterator[tuple[float, ...]]:
    """For short prompts and then long ones: their median tokens, our seconds and transformers'."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(family.folder)
    tokenizer.chat_template = family.template.read_text(encoding="utf-8")
    ours = tokenmill.ChatTokenizer(family.folder, template=str(family.template)).prompt
    theirs = partial(tokenizer.apply_chat_template, add_generation_prompt=True, return_dict=False)

    chats = (row["messages"] for row in corpus.english())
    short = (chat[:1] for chat in chats if len(chat[0]["content"]) < _SHORT_CHARACTERS)
    long = _joined(chats, long_tokens, lambda chat: len(theirs(chat)))
    for source, calls in ((short, _SHORT_CALLS), (long, _LONG_CALLS)):
        prompts = list(islice(source, _WARMING_CALLS + calls))
        our_seconds, our_ids = _median_call(ours, prompts)
        their_seconds, their_ids = _median_call(theirs, prompts)
        if our_ids != their_ids:
            raise SystemExit("ChatTokenizer.prompt and transformers gave different ids")
        yield statistics.median(map(len, our_ids)), our_seconds, their_seconds


def _joined(chats: Iterable[list[Row]], tokens: int, count: Callable[[Any], int]) -> Iterator[Any]:
    """Runs of chats, joined into prompts of about this many tokens."""
    messages, length = [], 0
    for chat in chats:
        messages, length = messages + chat, length + count(chat)
        if length >= tokens:
            yield messages[:-1]
            messages, length = [], 0


def encoder_seconds(family: Family, data: Input, history: str, cores: int) -> float:
    """The time to load the tokenizer and encode the data's rendered text, and do nothing else."""
    chat = tokenmill.ChatTokenizer(family.folder, template=str(family.template), history=history)
    batches: list[list[str]] = [[]]
    size = 0
    for row in data.rows():
        if size > BLOCK_BYTES:
            batches, size = [*batches, []], 0
        for sample in chat.encode(row["messages"], tools=row.get("tools")):
            batches[-1].append(chat.decode(sample.input_ids))
            size += len(batches[-1][-1].encode())
    definition, seconds = (family.folder / "tokenizer.json").read_bytes(), []
    for _ in range(3):
        started = time.perf_counter()
        encode = partial(_native.Encoder(definition).encode, spans=b"", as_text=b"")
        with ThreadPoolExecutor(cores) as pool:
            declined = sum(pool.map(lambda texts, encode=encode: len(encode(texts)[3]), batches))
        seconds.append(time.perf_counter() - started)
        if declined:
            raise SystemExit("the core's encoder left some texts to the tokenizers library")
    return statistics.median(seconds)


def trace_seconds(family: Family, corpus: Corpus, lengths: list[int], runs: int) -> list[float]:
    """For each number of messages, the median time to label an agent's trace of that length."""
    chat = tokenmill.ChatTokenizer(family.folder, template=str(family.template))
    take, seconds = corpus.prose(), []
    for length in lengths:
        traces = [_trace(length, take) for _ in range(1 + runs)]
        median, samples = _median_call(chat.encode, traces, warming=1)
        if any(len(of_one_trace) != 1 for of_one_trace in samples):
            raise SystemExit("a trace with one question did not give one sample")
        seconds.append(median)
    return seconds


def _trace(length: int, take: Callable[[int], str]) -> list[Row]:
    """One question, calls with reasoning and their results, and one answer."""
    messages: list[Row] = [{"role": "user", "content": take(200)}]
    while len(messages) + 1 < length:
        call = {"type": "function", "function": {"name": "search", "arguments": {"for": take(60)}}}
        messages.append({"role": "assistant", "reasoning_content": take(200), "tool_calls": [call]})
        messages.append({"role": "tool", "content": take(400)})
    return [*messages, {"role": "assistant", "content": take(200)}]


def _median_call(
    call: Callable[[Any], Any], inputs: list[Any], warming: int = _WARMING_CALLS
) -> tuple[float, list[Any]]:
    seconds, results = [], []
    for given in inputs:
        started = time.perf_counter()
        results.append(call(given))
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[warming:]), results
