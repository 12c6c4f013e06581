"""Hashes each message of a block once, and derives the keys of rows, prompts and answers.

A run of messages has the sum of its messages' hashes, each mixed with its position. So one running
sum over the block gives the hash of every opening of every chat.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import msgspec
import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from tokenmill._base.chat import Chat, Message, Pair, Rated, Text, Tokenized, chats_of
from tokenmill._base.json_text import compact_json
from tokenmill._base.layout import Hashes
from tokenmill._base.notices import own_words, requests_in
from tokenmill._base.tokens import Numbers, offsets_of, ranges
from tokenmill._config.labelling import Labelling
from tokenmill._input.redaction.stand_ins import with_texts
from tokenmill._input.shapes.columns import column_value
from tokenmill._labelling.masks import failed_calls
from tokenmill._labelling.templates.dialect import inline_reasoning
from tokenmill._pipeline.prepare.answers import Answer
from tokenmill._pipeline.prepare.rows import Prepared
from tokenmill._pipeline.storage.answer_keys import CODE_OF, AnswerKeys, Original, Standing
from tokenmill._pipeline.storage.row_keys import Prompts

# Given a row, this maps the path, URL or bytes of each of its images to a hash of the picture.
Pictures = Callable[[int], Mapping[str | bytes, str]]

_SEEDS = {"system": 1, "developer": 2, "user": 3, "assistant": 4, "tool": 5}
_STANDINGS = {"main": Standing.RUN, "side": Standing.SIDE_RUN}
# Two answers with a call id or a text of this length do not agree by chance.
_UNIQUE_ID, _UNIQUE_TEXT = 12, 200
# An opening of up to this many characters may be a greeting that we do not know.
_SHORT_PROMPT = 32
_pack = msgspec.msgpack.Encoder(order="deterministic", enc_hook=repr).encode


class ChatHashes(Struct, frozen=True):
    """The hashes of a block's chats. The messages of row r are those from `starts[r]` on."""

    starts: Numbers
    # Each message has a hash of itself, and one of the chat up to and including it.
    own: Hashes
    openings: Hashes
    # A message with no reasoning has 0 here.
    reasoning: Hashes
    # Each row has a hash of all that it says, and one of its tools and system prompt, or 0.
    wholes: Hashes
    contexts: Hashes


def hash_chats(block: Prepared, pictures: Pictures) -> ChatHashes:
    sizes = np.zeros(len(block.parsed.values), np.int64)
    sizes[list(block.chats)] = [len(chat.messages) for chat in block.chats.values()]
    offsets, settings = offsets_of(sizes), np.zeros(len(sizes), np.uint64)
    hashes: list[int] = []
    reasoning = np.zeros(offsets[-1], np.uint64)
    with_system = [row for row, chat in block.chats.items() if chat.messages[0].role == "system"]
    for row, chat in block.chats.items():
        if own_stand_ins := block.stand_ins.get(row):
            chat = with_texts(chat, partial(own_stand_ins.restored, for_comparing=True))
        for message in chat.messages:
            text, thought = _spelled(message, row, pictures)
            if thought:
                reasoning[len(hashes)] = xxh3_64_intdigest(thought.encode()) | 1
            hashes.append(xxh3_64_intdigest(text, _SEEDS[message.role]))
        if chat.tools or chat.template_args:
            settings[row] = xxh3_64_intdigest(_encoded((chat.tools, chat.template_args)))
    own, depths = np.array(hashes, np.uint64), ranges(np.zeros_like(sizes), sizes).view(np.uint64)
    sums, thoughts = _sums(_mixed(own + depths)), _sums(_mixed(reasoning + depths))
    openings = sums[1:] + np.repeat(settings - sums[offsets[:-1]], sizes)
    wholes = np.diff(sums[offsets]) + np.diff(thoughts[offsets]) + settings
    for row, record in block.every_record.items():
        if isinstance(record, Tokenized):
            wholes[row] = xxh3_64_intdigest(record.ids.tobytes())
        elif isinstance(record, Text):
            wholes[row] = xxh3_64_intdigest(record.text.encode())
        elif isinstance(record, Pair):
            text, thought = _spelled(chats_of(record)[1].messages[-1], row, pictures)
            wholes[row] ^= np.uint64(xxh3_64_intdigest(text + thought.encode()))
        elif isinstance(record, Rated):
            wholes[row] ^= np.uint64(record.is_good)
    settings[with_system] += own[offsets[with_system]]
    return ChatHashes(offsets[:-1], own, openings, reasoning, wholes, settings)


def _spelled(message: Message, row: int, pictures: Pictures) -> tuple[bytes, str]:
    """Return what every copy of the message has in common, and apart from that its reasoning."""
    content, thought = message.content, message.reasoning or ""
    text = (content if type(content) is str else "".join(content or ())).strip()
    is_inline = text.startswith("<think>") and message.role == "assistant"
    if is_inline and (inline := inline_reasoning(text)):
        text, thought = text[inline.end() :].lstrip(), thought + inline[1]
    spelled = text.encode()
    if message.tool_calls:
        spelled += _encoded([(call.name, call.arguments) for call in message.tool_calls])
    if message.images:
        known = pictures(row)
        spelled += _encoded([known.get(image or "", image) for _, image in message.images])
    return spelled, thought.strip()


def _encoded(value: object) -> bytes:
    try:
        return _pack(value)
    except OverflowError:
        # MessagePack has no whole numbers over 64 bits.
        return compact_json(value).encode()


def _sums(values: Hashes) -> Hashes:
    sums = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(values, out=sums[1:])
    return sums


def _mixed(values: Hashes) -> Hashes:
    """Apply SplitMix64's finaliser. Without it, a sum would ignore the order of the messages."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def answer_keys(
    block: Prepared, hashes: ChatHashes, labelling: Labelling, *, wanted: bool
) -> tuple[AnswerKeys, dict[int, Original]]:
    """Return the answers' keys, and the responses that have reasoning by their position among the
    answers.

    Both are empty unless they are `wanted`, and for preference data, which is never merged.
    """
    of_rows = block.answers if wanted and block.shape and block.shape.gives == "plain" else {}
    answers = [answer for own in of_rows.values() for answer in own]
    rows = len(block.parsed.values) if answers else 0
    owners = np.array([answer.row for answer in answers], np.int64)
    at = hashes.starts[owners] + np.array([answer.number - 1 for answer in answers], np.int64)
    counts, drops = np.bincount(owners, minlength=rows), np.zeros(rows, np.uint8)
    for row in block.refused.keys() & of_rows.keys() if answers else ():
        # A row on which --where fails is invalid, and is left out as a filtered one is.
        drops[row] = CODE_OF.get(block.refused[row].reason, CODE_OF["filtered"])

    offsets = offsets_of(counts)
    standings = np.full(len(answers), Standing.EARLIER, np.uint8)
    standings[offsets[1:][counts > 0] - 1] = Standing.LAST
    keys, marks = hashes.openings[at], _marks(answers, hashes, at)
    for row, logged in block.converted.logged.items() if answers else ():
        own = slice(offsets[row], offsets[row + 1])
        if logged.run:
            standings[own] = _STANDINGS[logged.run]
        elif logged.responses:
            standings[own] = Standing.RESPONSE
            standings[own][: len(block.history(row))] = Standing.HISTORY
            # Many chats have the same reply to a greeting, so only its context identifies it.
            asked = next(requests_in(block.chats[row].messages), 0)
            replies = sum(answer.number <= asked for answer in of_rows[row])
            marks[own][:replies] = keys[own][:replies]
    reasoning = hashes.reasoning[at].astype(np.uint32)
    originals = {}
    for position in np.flatnonzero((standings == Standing.RESPONSE) & (reasoning > 0)).tolist():
        row = answers[position].row
        message = block.chats[row].messages[answers[position].number - 1]
        tags = block.stand_ins[row].tags() if row in block.stand_ins else {}
        originals[position] = Original(message.content, message.reasoning, message.mask, tags)
    masks_failures = "failed-calls" in labelling.untrained
    found = AnswerKeys(
        lines=np.array(block.parsed.lines[:rows], np.int32),
        counts=counts.astype(np.uint16),
        sizes=np.diff(hashes.starts[:rows], append=len(hashes.own))[:rows].astype(np.uint16),
        wholes=hashes.wholes[:rows],
        drops=drops,
        keys=keys,
        marks=marks,
        reasoning=reasoning,
        standings=standings,
        reasons=np.array([CODE_OF[a.bad_elsewhere or a.reason] for a in answers], np.uint8),
        failed_calls=_failures(block.chats, answers if masks_failures else ()),
    )
    return found, originals


def _marks(answers: Sequence[Answer], hashes: ChatHashes, at: Numbers) -> Hashes:
    """Hash each answer with its call ids. One that may recur by chance takes its prompt too."""
    ids, is_unique = np.zeros(len(answers), np.uint64), np.zeros(len(answers), np.bool_)
    for position, answer in enumerate(answers):
        if calls := answer.message.tool_calls:
            named = "".join([call.id or "" for call in calls])
            ids[position] = xxh3_64_intdigest(named.encode())
            is_unique[position] = len(named) >= _UNIQUE_ID * len(calls)
        elif len(answer.text) >= _UNIQUE_TEXT:
            said = answer.text.rpartition("</think>")[2] if "<" in answer.text else answer.text
            is_unique[position] = len(said.strip()) >= _UNIQUE_TEXT
    is_first = np.array([answer.number == 1 for answer in answers], np.bool_)
    return hashes.own[at] + ids + _mixed(hashes.own[at - 1]) * ~(is_unique | is_first)


def _failures(chats: Mapping[int, Chat], answers: Iterable[Answer]) -> Hashes:
    """Set a bit for each failed call. The highest stands for the 64th call and all later ones."""
    failed = (failed_calls(chats[a.row].messages, a.number - 1) for a in answers)
    return np.array([sum({1 << min(call, 63) for call in calls}) for calls in failed], np.uint64)


def prompt_keys(
    block: Prepared, hashes: ChatHashes, rows: Sequence[int], column: str | None
) -> Prompts:
    """Hash what keeps these rows on one side of the split. `column` is that of --validation-by."""
    wholes = hashes.wholes[np.array(rows, np.int64)]
    table, is_short = np.repeat(wholes[:, None], 5, axis=1), np.zeros(len(rows), np.bool_)
    own, starts = hashes.own.tolist() if rows else [], hashes.starts.tolist()
    # For each chat, these have its place, its two requests, and where the three keys are.
    found: list[int] = []
    for at, row in enumerate(rows):
        record = block.every_record[row]
        # Rollouts of one prompt begin with the same untrained ids.
        if type(record) is Tokenized and (asked := int(record.trained.argmax())):
            table[at, :2] = xxh3_64_intdigest(record.ids[:asked].tobytes())
        if not (answers := block.answers.get(row)):
            continue
        messages, start, opening = block.chats[row].messages, starts[row], answers[0].number - 1
        last = len(messages) - 1
        first, end, size = _prompt(messages, 0, own, start)
        second, second_end, _ = _prompt(messages, end, own, start) if end < last else (0, 0, 0)
        if not first:
            # Where the user never speaks, the system prompt is what the chat answers.
            end = opening
            first = sum(own[start : start + end]) % 2**64 or int(wholes[at])
        thread = start + min(end, last)
        later = start + min(second_end, last) if second else thread
        found += at, size, first, second or first, thread, later, start + opening
    of_chats = np.array(found, np.uint64).reshape(-1, 7)
    of_chats[:, 4:] = hashes.openings[of_chats[:, 4:]]
    table[of_chats[:, 0]], is_short[of_chats[:, 0]] = (
        of_chats[:, 2:],
        of_chats[:, 1] <= _SHORT_PROMPT,
    )
    cells = (_cell(column_value(block.unredacted[row], column)) for row in rows) if column else ()
    values = np.array([xxh3_64_intdigest(cell) if cell else 0 for cell in cells], np.uint64)
    prompts, later_prompts, threads, later_threads, openings = map(np.ascontiguousarray, table.T)
    return Prompts(prompts, later_prompts, threads, later_threads, openings, is_short, values)


def _prompt(
    messages: list[Message], start: int, own: list[int], offset: int
) -> tuple[int, int, int]:
    """Hash what the user next says before a reply. Also return where the reply is, and the size."""
    total, size, greetings, replied = 0, 0, 0, len(messages)
    for at in range(start, len(messages)):
        message = messages[at]
        if message.role == "assistant":
            if total:
                return total % 2**64, at, size
            replied = min(replied, at) if greetings else replied
        elif message.role == "user":
            text = "".join(message.texts()).strip()
            words = text if message.images else own_words(text)
            if words == text and (words or message.images):
                total += own[offset + at]
            elif words:
                total += xxh3_64_intdigest(words.encode(), _SEEDS["user"])
            elif not start:
                greetings += own[offset + at]
            size += len(words) + _SHORT_PROMPT * len(message.images)
    # If the user asks for nothing, the greeting is all the prompt that there is.
    return greetings % 2**64, replied, size


def _cell(value: object) -> bytes:
    """7, 7.0 and "7" are one value, since files of different types spell an id differently."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str):
        # NaN is written as null too.
        value = compact_json(value).removeprefix("null")
    return value.encode(errors="surrogatepass")
