"""Inspect's log of an evaluation. Each sample lists its calls to models, with all that they saw.

A sample's own `messages` may have been compacted or edited since, so its calls are read instead.
Calls that go on from one another make one chat.
"""

from typing import Any

from msgspec import Struct, convert, field

from tokenmill._input.logs.run import (
    Gap,
    Json,
    LogChat,
    LogFormat,
    Run,
    answer_of,
    call_of,
    content_of,
    ended,
    result_of,
    text_part,
    untrained,
)
from tokenmill._input.shapes.apis.builder import as_arguments
from tokenmill._input.shapes.columns import column_value

_ATTACHMENT = "attachment://"
# These are Inspect's grades: correct, partial, incorrect and no answer.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_SAMPLE_FIELDS = ("id", "epoch", "target", "metadata", "scores", "error", "limit")


class _Call(Struct):
    id: str | None = None
    function: str | None = None
    arguments: Any = None


class _Error(Struct):
    message: str = ""


class _Message(Struct):
    role: str
    content: str | list[Json] = ""
    id: str | None = None
    source: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | list[str] | None = None
    error: _Error | None = None


class _Choice(Struct):
    message: _Message
    stop_reason: str | None = None


class _Output(Struct):
    choices: list[_Choice] = []


class _ModelCall(Struct):
    model: str | None = None
    role: str | None = None
    input: list[_Message] = []
    # These are ranges of the sample's pool of messages.
    input_refs: list[tuple[int, int]] | None = None
    tools: list[Json] = []
    output: _Output = field(default_factory=_Output)
    error: Any = None


class _Pool(Struct):
    messages: list[_Message] = []


class _Sample(Struct):
    messages: list[_Message] = []
    output: _Output = field(default_factory=_Output)
    events: list[Json] = []
    events_data: _Pool | None = None
    attachments: dict[str, str] = {}


class _Log(Struct):
    eval: Json
    samples: list[Json] | None = None


def _fits(log: Json) -> bool:
    about = log.get("eval")
    return "version" in log and isinstance(about, dict) and about.keys() >= {"task", "model"}


def _read(run: Run) -> None:
    [(_, whole)] = run.logged
    log = convert(whole, _Log)
    run.fields |= {key: log.eval.get(key) for key in ("task", "model", "run_id")}
    for logged in log.samples or ():
        fields = {key: logged.get(key) for key in _SAMPLE_FIELDS}
        fields["score"] = _score(logged.get("scores"))
        for chat in _chats(run, convert(logged, _Sample)):
            chat.line, chat.fields = len(run.chats) + 1, fields
            run.chats.append(chat)


def _score(scores: object) -> object:
    """Return the first scorer's value, as a number if it is a grade."""
    first = next(iter(scores.values()), None) if isinstance(scores, dict) else None
    value = column_value(first, "value")
    return _GRADES.get(value, value) if isinstance(value, str) else value


def _chats(run: Run, sample: _Sample) -> list[LogChat]:
    calls, files = _calls_of_solvers(run, sample), sample.attachments
    if not calls:
        stop = next((choice.stop_reason for choice in sample.output.choices), None)
        last = sample.messages[-1:]
        return [LogChat(0, [m for own in sample.messages for m in _logged(own, last, stop, files)])]
    # Each chat comes with its tools and its messages, as they were logged.
    chats: list[tuple[LogChat, list[Json], list[_Message]]] = []
    pool = sample.events_data.messages if sample.events_data else []
    for call in calls:
        shown = call.input or [m for start, end in call.input_refs or () for m in pool[start:end]]
        known = (each for each in reversed(chats) if each[1] == call.tools)
        if not (found := next((each for each in known if _opens(each[2], shown)), None)):
            tools = [
                _resolved({k: v for k, v in t.items() if k != "options"}, files) for t in call.tools
            ]
            is_other = call.model != run.fields["model"]
            chats.append(found := (LogChat(0, [], None, [], tools, is_other), call.tools, []))
        chat, _, so_far = found
        for message in shown[len(so_far) :]:
            chat.messages += map(_as_context, _messages(message, files))
        [choice, *_] = call.output.choices
        chat.messages += _logged(choice.message, [choice.message], choice.stop_reason, files)
        so_far[:] = [*shown, choice.message]
    return [chat for chat, _, _ in chats]


def _as_context(message: Json) -> Json:
    return message if type(message) is Gap else untrained(message)


def _logged(message: _Message, last: list[_Message], stop: object, files: Json) -> list[Json]:
    messages = _messages(message, files)
    if message.source == "input":
        return list(map(_as_context, messages))
    # Inspect says "unknown" where a provider gave no reason.
    if [message] == last and message.role == "assistant" and stop != "unknown":
        messages[-1] = ended(messages[-1], stop)
    return messages


def _calls_of_solvers(run: Run, sample: _Sample) -> list[_ModelCall]:
    """Leave out the calls that failed, and those of scorers, which a judge answered."""
    calls, scoring_spans, is_scoring = [], set(), False
    for event in sample.events:
        kind = str(event.get("event"))
        is_scorer = event.get("type") in ("scorer", "scorers")
        if kind == "span_begin" and (is_scorer or str(event.get("parent_id")) in scoring_spans):
            scoring_spans.add(str(event.get("id")))
        elif kind == "step" and is_scorer:
            is_scoring = event.get("action") == "begin"
        if kind != "model":
            run.count(kind)
        elif is_scoring or str(event.get("span_id")) in scoring_spans:
            run.count(kind, "scorer")
        elif (call := convert(event, _ModelCall)).error or not call.output.choices:
            run.count(kind, "failed")
        else:
            calls.append(call)
    return calls


def _opens(opening: list[_Message], messages: list[_Message]) -> bool:
    """Inspect gives a message a new id when it changes it. Early logs have no ids."""
    pairs = zip(opening, messages, strict=False)
    is_same = (a is b or (a.id == b.id if a.id else a == b) for a, b in pairs)
    return len(opening) <= len(messages) and all(is_same)


def _resolved(value: Any, files: Json) -> Any:
    """A long text is stored once, under a hash."""
    if isinstance(value, str):
        return (
            files.get(value[len(_ATTACHMENT) :], value) if value.startswith(_ATTACHMENT) else value
        )
    if isinstance(value, dict):
        return {key: _resolved(inner, files) for key, inner in value.items()}
    return [_resolved(item, files) for item in value] if isinstance(value, list) else value


def _messages(message: _Message, files: Json) -> list[Json]:
    content = _resolved(message.content, files)
    if message.role == "tool":
        text = _resolved(message.error.message, files) if message.error else None
        return [result_of(message.tool_call_id, text or content, message.error)]
    if message.role != "assistant":
        return [{"role": message.role, "content": content}]
    messages: list[Json] = []
    parts: list[Json] = []
    thoughts: list[str] = []
    for part in [text_part(content)] if isinstance(content, str) else content:
        if part.get("type") == "tool_use":
            # The provider ran this tool in the middle of the answer.
            call = call_of(
                part.get("id"), part.get("name"), as_arguments(str(part.get("arguments")))
            )
            result = result_of(
                part.get("id"), part.get("error") or part.get("result"), part.get("error")
            )
            messages += [answer_of(content_of(parts), "\n".join(thoughts), [call]), result]
            parts, thoughts = [], []
        elif part.get("type") == "reasoning":
            # The text of redacted reasoning is encrypted.
            thought = part.get("summary" if part.get("redacted") else "reasoning")
            thoughts += [str(thought)] if thought else []
        elif part.get("type") == "data":
            messages.append(Gap("a provider's own data in an answer"))
        else:
            parts.append(part)
    calls = [
        call_of(c.id, c.function, _resolved(c.arguments, files)) for c in message.tool_calls or ()
    ]
    return [*messages, answer_of(content_of(parts), "\n".join(thoughts), calls)]


FORMAT = LogFormat("inspect", "Inspect", False, _fits, _read, has_system_prompt=True)
