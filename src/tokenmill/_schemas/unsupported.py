"""Media and preference data, which must be refused rather than trained as plain chats."""

from collections.abc import Iterable

from tokenmill._concerns import Concern
from tokenmill._errors import RowError
from tokenmill._reading import fold
from tokenmill._schemas.shape import Row
from tokenmill._schemas.values import as_flag, has_items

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

MEDIA_FIELDS: dict[str, tuple[str, ...]] = {
    "images": ("images", "image", "image_path"),
    "videos": ("videos", "video", "video_path"),
    "audios": ("audios", "audio", "audio_path"),
}
LABEL_FIELDS = {"kto_tag": ("kto_tag",), "label": ("label",)}

PAIRS_REFUSED = "chosen and rejected answers (preference pairs) are not supported"
PAIRS_REMEDY = (
    "To fine-tune on the chosen side alone, name it, as in "
    "--column prompt=NAME --column completion=chosen"
)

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


def check_not_a_pair(unused_columns: Iterable[str]) -> None:
    """A user who names the chosen side as a field wants it as ordinary fine-tuning data."""
    unused = {fold(name) for name in unused_columns}
    if unused & _PREFERRED and unused & _REJECTED:
        raise RowError(PAIRS_REFUSED, PAIRS_REMEDY)


def check_supported(row: Row) -> None:
    fields = row.fields
    if any(has_items(fields[name]) for name in fields.keys() & MEDIA_FIELDS):
        raise media_error("the row")
    label = fields.get("label")
    is_false = label is False or (isinstance(label, str) and fold(label) == "false")
    if is_false or ("kto_tag" in fields and not as_flag(fields["kto_tag"])):
        raise RowError(
            "the answer is labelled bad, and labelled (KTO) data is not supported",
            "To fine-tune on the good answers alone, raise --max-invalid. "
            "If the label means something else, ignore it: --column label=",
        )
    # Beside questions and answers, a number is the class of the topic.
    if as_flag(label) is False and row.schema.name != "qa":
        row.concerns += (_ZERO_LABEL,)
