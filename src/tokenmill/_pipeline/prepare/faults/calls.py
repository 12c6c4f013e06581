"""Tool calls that do not match the chat's definitions, or that get no result."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from tokenmill._base.chat import Chat, Message, ToolCall
from tokenmill._base.concerns import MISSING_ARGUMENT, MISSING_RESULT, UNDECLARED_TOOL
from tokenmill._config.labelling import Labelling
from tokenmill._input.shapes.messages.tools import RESULT_TAG
from tokenmill._input.shapes.values import quoted
from tokenmill._pipeline.prepare.answers import Answer, Finding

# A call is placed by the number of its message.
_PlacedCall = tuple[int, ToolCall]


def faults_of_calls(
    chats: Mapping[int, Chat], answers: Sequence[Answer], labelling: Labelling
) -> Iterator[Finding]:
    calling = [answer for answer in answers if answer.message.tool_calls]
    for row, own in groupby(calling, lambda answer: answer.row):
        chat = chats[row]
        functions = (tool["function"] for tool in chat.tools or ())
        parameters = {str(function["name"]): function.get("parameters") for function in functions}
        others: dict[str, str] = {}
        for answer in own:
            for call in _trained_calls(answer.message, labelling):
                if call.name not in parameters:
                    others.setdefault(call.name, _calls(answer.number, call))
                elif (name := _missing_argument(call, parameters[call.name])) is not None:
                    detail = f"{_calls(answer.number, call)} without {quoted(name)}"
                    yield Finding(MISSING_ARGUMENT, row, detail)
        described = _described_elsewhere(chat, labelling) if others else ""
        for name, calling_it in others.items():
            if not _has_word(described, name):
                lack = "which is not among its tools" if chat.tools else "but the chat has no tools"
                yield Finding(UNDECLARED_TOOL, row, f"{calling_it}, {lack}")
                break


def _calls(number: int, call: ToolCall) -> str:
    return f"message {number} calls {quoted(call.name)}"


def _described_elsewhere(chat: Chat, labelling: Labelling) -> str:
    """Join the text that may declare tools: template variables and, with no `tools`, the prompt."""
    texts = [str(labelling.template_arg), str(chat.template_args or "")]
    if not chat.tools:
        texts.append(labelling.system or "")
        for message in chat.messages:
            if message.role not in ("assistant", "tool"):
                texts += [*message.texts(), str(message.extra or "")]
    return "\n".join(texts)


def _has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.ASCII))


def _trained_calls(message: Message, labelling: Labelling) -> Sequence[ToolCall]:
    if not message.mask or labelling.train_on == "all":
        return message.tool_calls
    return [c for at, c in enumerate(message.tool_calls) if at not in message.mask.calls]


def _missing_argument(call: ToolCall, schema: object) -> str | None:
    required = schema.get("required") if isinstance(schema, dict) else None
    if isinstance(required, list) and isinstance(call.arguments, dict):
        for name in required:
            if isinstance(name, str) and name not in call.arguments:
                return name
    return None


def missing_results(chats: Mapping[int, Chat], answers: Sequence[Answer]) -> Iterator[Finding]:
    """Find calls with no result that come before a trained answer."""
    calling = {row for row, chat in chats.items() for m in chat.messages if m.tool_calls}
    last_trained = {answer.row: answer.number for answer in answers if answer.row in calling}
    for row, last in last_trained.items():
        if unanswered := _first_unanswered(chats[row].messages[:last]):
            yield Finding(MISSING_RESULT, row, f"{_calls(*unanswered)}, and no result follows")


def _first_unanswered(messages: list[Message]) -> _PlacedCall | None:
    rounds = list(_rounds(messages))
    if not (short := [(calls, results) for calls, results in rounds if len(results) < len(calls)]):
        return None
    # A terminal agent gets one screen for all the commands of a round, in every round.
    parallel = [len(results) for calls, results in rounds if len(calls) > 1]
    shares_results = len(parallel) > 1 and set(parallel) == {1}
    # The result of a slow call may come some turns later. Some data gives every call the same id.
    ids = Counter(call.id for calls, _ in rounds for _, call in calls)
    late = {own for own in map(_call_id, messages) if own and ids[own] == 1}
    for calls, results in short:
        if not (shares_results and results):
            for number, call in _unmatched(calls, results):
                if call.id not in late:
                    return number, call
    return None


def _rounds(messages: list[Message]) -> Iterator[tuple[list[_PlacedCall], list[Message]]]:
    """Yield each round's calls and results, if the chat goes on. A round may span messages."""
    calls: list[_PlacedCall] = []
    results: list[Message] = []
    for number, message in enumerate(messages, 1):
        if message.role == "tool":
            if calls:
                results.append(message)
            continue
        if calls and (results or not message.tool_calls):
            # Some data has its results in a user's message, as templates write them.
            if message.role != "user" or RESULT_TAG not in "".join(message.texts()):
                yield calls, results
            calls, results = [], []
        for call in message.tool_calls:
            calls.append((number, call))


def _unmatched(calls: list[_PlacedCall], results: list[Message]) -> list[_PlacedCall]:
    """Return the calls that have no result, in a round with fewer results than calls."""
    ids = set(map(_call_id, results))
    if None not in ids and ids <= {call.id for _, call in calls}:
        return [(number, call) for number, call in calls if call.id not in ids]
    # In ShareGPT's form, one message has all the results, as a list or one on each line.
    text = "".join(results[0].texts()).strip()
    if len(results) == 1 and (text.startswith("[") or "\n" in text):
        return []
    return calls[len(results) :]


def _call_id(result: Message) -> str | None:
    given = result.extra and result.extra.get("tool_call_id")
    return str(given) if given else None
