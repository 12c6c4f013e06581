"""The three things that converters work with: a shape, how a file uses it, and one row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from tokenmill._base.chat import Kind, Record
from tokenmill._base.concerns import Concern


class FileShape(Struct, frozen=True):
    """The shape that was detected for one file, with the options that affect its rows.

    A block's cache key hashes this, so it holds everything that a conversion depends on.
    """

    # This is a key of `SHAPES`.
    name: str
    # This gives the column of each required field, and of each field that the user named.
    columns: dict[str, str]
    # The user told us to ignore the columns and the keys of messages with these folded names.
    ignored: frozenset[str]
    # This maps each folded role name to the Role that it means, or to "function_call".
    roles: dict[str, str]
    # These keys of a message hold its role and its content.
    role_key: str
    content_key: str
    holds: Kind = "plain"
    chosen_only: bool = False
    where: str | None = None
    # These are the definitions in the --tools file, as JSON.
    tools: str | None = None
    # With --dataset-info, an optional field is read only if the entry names its column.
    named_fields_only: bool = False
    # The user named no shape and no column, so a row of another shape may be read as that.
    is_detected: bool = False
    # A build fills in the rest, each of which makes a warning needless: the folded names of
    # --keep-column, and whether there is a --system or --train-on all.
    kept_columns: tuple[str, ...] = ()
    adds_system_prompt: bool = False
    trains_prompts: bool = False

    @property
    def gives(self) -> Kind:
        """Return the records' kind. --chosen-only makes it plain, whatever the rows hold."""
        return "plain" if self.chosen_only else self.holds


class Row(Struct):
    """What a converter is given. It reports anything short of an error in `concerns`."""

    # The values are keyed by field and not by column. An optional field with no value is absent.
    fields: dict[str, Any]
    file_shape: FileShape
    # This has every word in the chat template's source. It is None if the template is not known.
    template_words: frozenset[str] | None = None
    concerns: tuple[Concern, ...] = ()
    # Each pair is an optional field and the column that it was found in.
    found: Sequence[tuple[str, str]] = ()
    has_broken_calls: bool = False
    # If the row is a request with its response, the response is this many of the last messages.
    responses: int = 0
    # If the last answer was cut off, this says how we know.
    cut_off: str | None = None
    # These two are as in `Aside`, for the messages that have been read so far.
    missing: str | None = None
    added_tools: tuple[Any, ...] = ()
    # A run that may have inherited answers from another is a main run, or a subagent's.
    run: Literal["main", "side"] | None = None

    def column_of(self, field: str) -> str:
        return dict(self.found).get(field, field)

    def warn(self, concern: Concern) -> None:
        if concern not in self.concerns:
            self.concerns += (concern,)


class Shape(Struct, frozen=True, eq=False):
    """One way of saving chats or texts as rows, such as Alpaca's."""

    name: str
    convert: Callable[[Row], Record]
    # Each field has the folded names of the columns that may hold it, the usual name first.
    # An optional field with no names is read only if the user names its column.
    required: dict[str, tuple[str, ...]]
    optional: dict[str, tuple[str, ...]] = {}
    # This says whether one row's required fields look right. It tells apart two shapes that use
    # the same column names.
    fits: Callable[[dict[str, Any]], bool] = lambda fields: True
    # The shape usually has these columns and does not need them, so they are not reported.
    spare: tuple[str, ...] = ()
    # These keys of a message hold its role and its content.
    message_keys: tuple[str, str] = ("role", "content")
    # This rearranges a row before its columns are looked up.
    prepare: Callable[[Mapping[Any, Any]], Mapping[Any, Any]] | None = None
