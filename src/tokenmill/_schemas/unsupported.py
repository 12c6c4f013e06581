"""Media and preference data, which must be refused rather than trained as plain chats."""

from collections.abc import Iterable

from tokenmill._concerns import Concern
from tokenmill._errors import RowError
from tokenmill._reading import fold
from tokenmill._schemas.shape import Row
from tokenmill._schemas.values import as_flag, is_empty

# The names of columns, message keys and part types.
MEDIA = frozenset(
    form.format(medium)
    for medium in ("image", "video", "audio")
    for form in ("{}", "{}s", "{}_url", "{}_path", "input_{}")
)
_PREFERRED = frozenset({"chosen", "preferred_output", "chosen_response", "response_chosen"})
_REJECTED = frozenset(
    {"rejected", "non_preferred_output", "rejected_response", "response_rejected"}
)

# Fields that any chat may have.
FIELDS = {
    "images": ("images", "image", "image_path"),
    "videos": ("videos", "video", "video_path"),
    "audios": ("audios", "audio", "audio_path"),
    "kto_tag": ("kto_tag",),
    "label": ("label",),
}

_ZERO_LABEL = Concern(
    "zero_label",
    'trained although "label" is 0. If that marks a bad answer, pass --column kto_tag=label; '
    "if not, --column label=",
)


def media_error(what: str) -> RowError:
    return RowError(
        f"{what} has an image, video or audio, and media are not supported",
        "Remove such rows, or let the build leave them out with a higher --max-invalid.",
    )


def check_not_a_pair(columns: Iterable[str], used: Iterable[str]) -> None:
    """A user who names the chosen side as a field wants it as ordinary fine-tuning data."""
    unused = {fold(name) for name in columns} - {fold(name) for name in used}
    if unused & _PREFERRED and unused & _REJECTED:
        raise RowError(
            "chosen and rejected answers (preference pairs) are not supported",
            "To fine-tune on the chosen side alone, name it, as in "
            "--column prompt=NAME --column completion=chosen",
        )


def check_supported(row: Row) -> None:
    fields = row.fields
    if any(not is_empty(fields.get(media)) for media in ("images", "videos", "audios")):
        raise media_error("the row")
    label = fields.get("label")
    is_false = label is False or (isinstance(label, str) and fold(label) == "false")
    if is_false or ("kto_tag" in fields and not as_flag(fields["kto_tag"])):
        raise RowError(
            "the answer is labelled bad, and labelled (KTO) data is not supported",
            "To fine-tune on the good answers alone, pass --max-invalid 1. "
            "If the label means something else, ignore it: --column label=",
        )
    # Beside questions and answers, a number is the class of the topic.
    if as_flag(label) is False and row.schema.name != "qa":
        row.concerns += (_ZERO_LABEL,)
