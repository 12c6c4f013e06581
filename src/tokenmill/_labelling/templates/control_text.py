"""Which tokens stay ordinary text where the data spells them, so that it cannot forge a turn."""

from collections.abc import Mapping

from tokenmill._base.errors import TokenmillError, suggest
from tokenmill._base.model import Model
from tokenmill._config.labelling import Labelling


def guarded_tokens(model: Model, sources: Mapping[str, str], labelling: Labelling) -> list[str]:
    known = [token.content for token in model.added_tokens]
    for token in labelling.keep_token:
        if token not in known:
            raise TokenmillError(
                f'--keep-token "{token}" is not a special token of this model',
                suggest(token, known) if len(known) < 30 else "Add it with --add-token.",
            )
    if labelling.control_text == "keep":
        return []
    # A token that was added and is no part of the chat format can only be meant for the data.
    in_format = "".join([*sources.values(), *model.named_tokens.values()])
    kept = {*labelling.keep_token, *(t for t in model.new_tokens if t not in in_format)}
    guarded = [token.content for token in model.added_tokens if token.special]
    if model.sanitize_control_tokens and sources:
        # transformers then guards these as well, though they are not special.
        in_template = (token for token in known if token.strip() and token in in_format)
        listed = model.chat_control_tokens
        guarded += in_template if listed is None else [token for token in listed if token in known]
    return [token for token in guarded if token not in kept]
