"""Refuses what must not be trained as a plain chat: media, bad answers and unreadable logs."""

from collections.abc import Iterable

from tokenmill._base.errors import RowError
from tokenmill._config.reading import fold
from tokenmill._input.shapes.shape import Row
from tokenmill._input.shapes.values import as_flag, has_items

# Media go by these names, as a column, as a key of a message or as the type of a part.
MEDIA = frozenset(
    form.format(medium)
    for medium in ("image", "video", "audio")
    for form in ("{}", "{}s", "{}_url", "{}_path", "input_{}")
)
CHOSEN_COLUMNS = ("chosen", "preferred_output", "chosen_response", "response_chosen")
REJECTED_COLUMNS = ("rejected", "non_preferred_output", "rejected_response", "response_rejected")

MEDIA_FIELDS: dict[str, tuple[str, ...]] = {
    "images": ("images", "image", "image_path"),
    "videos": ("videos", "video", "video_path"),
    "audios": ("audios", "audio", "audio_path"),
}
LABEL_FIELDS = {"kto_tag": ("kto_tag",), "label": ("label",)}
_CHECKED_FIELDS = frozenset([*MEDIA_FIELDS, *LABEL_FIELDS])


# Each of these files would fit a shape, though its rows are no chats. Its columns give it away.
_UNREADABLE_LOGS = {
    "session_id ts text": "Codex's list of prompts. Its runs are in the folder sessions",
    "ts type say": "what Cline showed its user. Read api_conversation_history.json instead",
    "sessionid messageid type": "an agent's store of messages. Read its sessions, or export them",
    "traceid starttime type": "a table of Langfuse's observations. Export them as JSON",
    "trace_id start_time type": "a table of Langfuse's observations. Export them as JSON",
    "bookmarked input output": "a list of Langfuse's traces. Export their observations, as JSON",
    "context.span_id span_kind": "a table of Phoenix's spans. Export them as OTLP's JSON",
    "run_type inputs outputs": "a list of LangSmith's runs. Export them through OpenTelemetry",
}


def check_not_a_log(columns: Iterable[str]) -> None:
    names = set(map(fold, columns))
    for telling, what in _UNREADABLE_LOGS.items():
        if names.issuperset(telling.split()):
            raise RowError(
                f"this is {what}", "To read the rows as data anyway, name --schema or a --column."
            )


def media_error(what: str) -> RowError:
    return RowError(
        f"{what} has video, audio, or an image outside a message's content, which is not supported",
        "Remove such rows, or let the build leave them out with a higher --max-invalid.",
    )


def has_pair(columns: Iterable[str]) -> bool:
    names = {fold(name) for name in columns}
    return not (names.isdisjoint(CHOSEN_COLUMNS) or names.isdisjoint(REJECTED_COLUMNS))


def check_not_a_pair(unused_columns: Iterable[str]) -> None:
    """Refuse a pair that would be ignored. Naming one side with --column makes it plain data."""
    if has_pair(unused_columns):
        raise RowError(
            "chosen and rejected answers (preference pairs) cannot be read as another shape",
            "Keep pairs in files of their own, and read those with --schema preference.",
        )


def check_supported(row: Row) -> None:
    """Refuse media that is left over, and an answer labelled bad in a file that is not rated."""
    fields = row.fields
    if _CHECKED_FIELDS.isdisjoint(fields):
        return
    if any(has_items(fields[name]) for name in fields.keys() & MEDIA_FIELDS):
        raise media_error("the row")
    if row.file_shape.holds == "rated":
        return
    label = fields.get("label")
    is_false = label is False or (isinstance(label, str) and fold(label) == "false")
    if is_false or ("kto_tag" in fields and not as_flag(fields["kto_tag"])):
        raise RowError(
            "the answer is labelled bad, and most of the file's first rows have no label",
            "If every answer is labelled good or bad, say where: --column kto_tag=NAME. "
            "If the label means something else, ignore it: "
            f"--column {'label' if is_false else 'kto_tag'}=",
        )
    # In a table of questions and answers, a numeric label is usually the topic.
    if as_flag(label) is False and row.file_shape.name != "qa":
        raise RowError(
            '"label" is 0, which may mark a bad answer',
            "If it does, train only the good ones with --chosen-only, or both kinds for KTO with "
            "--column kto_tag=label. If it means something else, ignore it: --column label=",
        )
