"""Decides, from the ledger, when to stop the build and when to warn."""

from tokenmill._base.concerns import BAD_ANSWERS, CONTROL_TEXT, Concern
from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._base.wording import counted, percent
from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._config.settings import Limit, Screening
from tokenmill._output.kept_columns import column_type, kept_names
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline.accounting.ledger import (
    DROPPED_ANSWERS,
    FIRST_SHOWN,
    Account,
    BlockLines,
    Ledger,
)
from tokenmill._pipeline.job import limit_of
from tokenmill._pipeline.storage.lengths import LengthTally, limit_effects
from tokenmill._pipeline.storage.summary import Summary

# Smaller losses are figures in the summary, and no warning.
_TOO_MUCH_LOST, _TOO_MANY_UNFIT = 0.05, 0.01
_FEWEST_FORMATTED_ROWS = 20


class FastPathMismatch(TokenmillError):
    """The Rust core and the reference labeller differ on a row, which is a bug in tokenmill."""

    def __init__(self, place: str) -> None:
        super().__init__(
            f"{place}: the Rust core gave other ids or labels than the reference labeller",
            "This is a bug in tokenmill. Please report it, with that row.",
        )
        self.place = place

    def as_concern(self) -> Concern:
        message = (
            f"the Rust core differed from the reference labeller at {self.place}, so the slower "
            "reference labelled every row. The result is right. Please report it, with that row."
        )
        return Concern("fast_path_off", message, "build")


def _or_shorten(
    recipe: Recipe, limit: Limit, lengths: LengthTally, ledger: Ledger, with_turns: int
) -> str:
    """Word the end of a remedy for rows that are too long, with only the choices that would help.

    `with_turns` is how many of those rows are chats of several turns.
    """
    if ledger.kind != "plain":
        return ""
    choices = ["window"] if with_turns and not ledger.has_images else []
    # What `turns` or `cut` dropped has no answer within the limit, so only windows could save it.
    if limit.overflow in ("drop", "drop-chats", "error") or (
        limit.overflow == "window" and (ledger.has_images or not with_turns)
    ):
        effects = limit_effects(lengths, recipe.max_length) if len(lengths.counts) else []
        if any(e.rows_saved_by_turns for e in effects if e.max_length == recipe.max_length):
            choices.append("turns")
        choices += ["cut", "split"]
    choices = [choice for choice in choices if choice != limit.overflow]
    if not choices:
        return ""
    listed = " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))
    return f", or shorten them with --overflow {listed}"


def _usable_length(recipe: Recipe, length: int) -> int:
    """Return the smallest --max-length from `length` up that the trainer accepts."""
    trainer = TRAINERS[recipe.trainer]
    return trainer.row_length_for(length, recipe.sample_multiple) if recipe.pack else length


def judge_block(
    recipe: Recipe, source: int, block: Summary, lines: BlockLines, ledger: Ledger
) -> None:
    if block.mismatch is not None:
        raise FastPathMismatch(lines.name(block.mismatch))
    if not len(block.fit.too_long) and not block.index.shortened.any():
        return
    limit = limit_of(recipe, recipe.sources[source])
    if limit.overflow != "error":
        return
    over = [(drop.line, drop.detail) for drop in block.rows.dropped if drop.reason == "too_long"]
    longer = f"one of its samples has more than {limit.max_length:,} tokens"
    over += [(line, longer) for line in block.index.line[block.index.shortened].tolist()]
    line, detail = min(over)
    with_turns = block.rows.counts["too_long_with_turns"]
    raise TokenmillError(
        f"{lines.name(line)}: {detail}",
        "Raise --max-length, or drop such rows with --overflow drop"
        f"{_or_shorten(recipe, limit, block.fit.lengths, ledger, with_turns)}.",
    )


def judge_source(recipe: Recipe, number: int, ledger: Ledger) -> None:
    source, account = recipe.sources[number], ledger.accounts[number]
    invalid, read = account.dropped["invalid"], account.rows_read
    for name, is_found in account.where_names.items():
        if not is_found and read > invalid:
            raise UsageError(
                f'{account.name}: --where reads "{name}", which no row has',
                "Check its spelling. Text needs quotes, as in: status == 'done'",
            )
    allowed = settings_of(recipe, Screening, source).max_invalid
    # A few screenshots in a folder of logs say nothing of how well the folder was read.
    with_images = account.counts["rows_with_unseen_images"]
    excused = with_images if allowed and 2 * with_images <= read else 0
    if excused:
        message = (
            "dropped for an image, since the model has no processor for images. "
            "--no-images keeps such rows, with a placeholder for each image."
        )
        places = (
            row.partition(": ")[0]
            for row in account.first_dropped["invalid"]
            if "--no-images" in row
        )
        ledger.note(Concern("images_not_read", message), excused, places)
    if invalid and (invalid - excused) / read > allowed:
        first = account.first_dropped["invalid"]
        raise TokenmillError(
            f"{account.name}: {invalid:,} of {counted(read, 'row')} "
            f"{'is' if read == 1 else 'are'} invalid, "
            f"and --max-invalid allows {allowed * 100:g}%",
            "\n".join([*first, _invalid_remedy(invalid, read)]),
        )
    formatted = account.concerns[CONTROL_TEXT]
    asks = settings_of(recipe, Labelling, source).control_text == "auto"
    if asks and formatted >= _FEWEST_FORMATTED_ROWS and 2 * formatted > read:
        raise TokenmillError(
            f"{account.name}: {formatted:,} of {counted(read, 'row')} spell special tokens, so the "
            f"data is probably formatted already (first: {ledger.first[CONTROL_TEXT][0]})",
            "--control-text keep turns that text into the tokens, and --control-text escape leaves "
            "it as text.\n--keep-token TEXT does the first for one token only.",
        )
    limit = limit_of(recipe, source)
    _warn_of_length(recipe, account, limit, ledger)
    _warn_of_lost_answers(account, limit, ledger)
    _warn_of_long_answers(recipe, account, ledger)
    labelling = settings_of(recipe, Labelling, source)
    masks_failures = "failed-calls" in labelling.untrained and labelling.train_on != "all"
    if masks_failures and not account.counts["failed_results"]:
        message = (
            f"--untrained failed-calls masked nothing, since no result in {account.name} is "
            'marked as failed. Give such results "is_error": true, or leave the option out.'
        )
        ledger.note(Concern("no_failed_calls", message, "build"))


def _invalid_remedy(invalid: int, read: int) -> str:
    if invalid == read:
        return "Correct the rows, or use the option that their messages name."
    enough = min(1, (100 * invalid // read + 1) / 100)
    return f"Correct them, or build without them: --max-invalid {enough:g}"


def _warn_of_length(recipe: Recipe, account: Account, limit: Limit, ledger: Ledger) -> None:
    rows, tokens = account.dropped["too_long"], account.counts["tokens_too_long"]
    if not rows and not tokens:
        return
    share = tokens / max(tokens + account.counts["tokens_fitted"], 1)
    if max(rows / account.rows_read, share) <= _TOO_MUCH_LOST:
        return
    # A row that would be cut inside an image is refused before its tokens are counted.
    lost = f", with {share:.1%} of its tokens" if tokens else ""
    enough = ""
    if account.too_long_range and not account.has_unmeasured:
        enough = f" ({_usable_length(recipe, account.too_long_range[1])} keeps all)"
    shorten = _or_shorten(
        recipe, limit, ledger.lengths, ledger, account.counts["too_long_with_turns"]
    )
    message = f"dropped from {account.name} as too long{lost}. Raise --max-length{enough}{shorten}."
    places = (row.partition(": ")[0] for row in account.first_dropped.get("too_long", []))
    unit = "pair" if ledger.kind == "pairs" else "row"
    ledger.note(
        Concern("too_long", message, unit), rows or account.counts["samples_too_long"], places
    )


def _warn_of_lost_answers(account: Account, limit: Limit, ledger: Ledger) -> None:
    if not account.losing.count:
        return
    tokens = account.counts["trained_lost"]
    share = tokens / (tokens + account.counts["trained_fitted"])
    lost = f"{percent(share)} of the trained tokens of {account.name}"
    if limit.overflow == "cut":
        message = (
            f"cut before the last answer's stop token, which loses {lost}. "
            "Raise --max-length, or keep only whole answers with --overflow turns or drop."
        )
    elif limit.overflow == "turns" and share > _TOO_MUCH_LOST:
        message = f"later answers were lost to the limit, with {lost}. Raise --max-length"
        message += "." if ledger.has_images else ", or train them all with --overflow window."
    else:
        return
    ledger.note(Concern("answers_lost", message), account.losing.count, account.losing.first)


def _warn_of_long_answers(recipe: Recipe, account: Account, ledger: Ledger) -> None:
    if account.unfit.count <= _TOO_MANY_UNFIT * (account.answers_trained + account.unfit.count):
        return
    message = (
        f"in {account.name}, too long even for a window of their own, and so not trained. "
        f"Raise --max-length ({_usable_length(recipe, account.longest_answer)} fits all), or "
        f"shorten tool results with --max-tool-result. {DROPPED_ANSWERS} lists them."
    )
    concern = Concern("answers_too_long", message, "answer")
    ledger.note(concern, account.unfit.count, account.unfit.first)


def judge_whole(recipe: Recipe, ledger: Ledger) -> None:
    """Fail if no row is left."""
    accounts = ledger.accounts
    read = sum(account.rows_read for account in accounts)
    if any(account.rows_read > account.dropped.total() for account in accounts):
        return
    if not read:
        names = ", ".join(account.name for account in accounts)
        raise TokenmillError(f"nothing is left to train: {names} has no rows", "Check the files.")
    first = [row for account in accounts for rows in account.first_dropped.values() for row in rows]
    lengths = [length for account in accounts for length in account.too_long_range]
    remedy = []
    if any(account.has_unmeasured for account in accounts):
        remedy = ["Raise --max-length."]
    elif lengths:
        most, least = (_usable_length(recipe, pick(lengths)) for pick in (max, min))
        # Sources may differ in --overflow, so take the first that had rows too long.
        at = next(at for at, account in enumerate(accounts) if account.too_long_range)
        limit, with_turns = (
            limit_of(recipe, recipe.sources[at]),
            accounts[at].counts["too_long_with_turns"],
        )
        shorten = _or_shorten(recipe, limit, ledger.lengths, ledger, with_turns)
        remedy = [
            f"--max-length {most} would keep all, and {least} the shortest"
            f"{shorten.replace(', or', '. Or', 1)}."
        ]
    if any(account.dropped["filtered"] for account in accounts):
        remedy.append("Check the values in --where, and their types: 1 does not equal '1'.")
    if found := [f.code for f in BAD_ANSWERS if any(a.untrained[f.code] for a in accounts)]:
        remedy.append(f"To train such answers after all: --allow {' --allow '.join(found)}")
    if any(account.counts["answers_withheld"] for account in accounts):
        remedy.append("To train each kept row as it stands: --no-merge-prefixes")
    rows = "the only row was" if read == 1 else f"all {read:,} rows were"
    raise TokenmillError(
        f"nothing is left to train: {rows} dropped",
        "\n".join([*first[:FIRST_SHOWN], *remedy]),
    )


def judge_kept_columns(recipe: Recipe, ledger: Ledger) -> dict[str, str]:
    """Return the type of each column of --keep-column. Fail if one has no value in any row."""
    types = {}
    for name, path in kept_names(recipe.keep_column).items():
        first = {k: at for k, at in ledger.kept_types.get(name, {}).items() if k != "null"}
        if not first:
            raise TokenmillError(
                f'--keep-column: no row that is kept has a value for "{path}"',
                "Check its spelling. A value inside an object takes a dotted path, as in meta.id.",
            )
        types[name] = column_type(first)
        if types[name] == "json" and len(first) > 1:
            found = ", ".join("an object" if kind == "json" else kind for kind in first)
            message = (
                f'the values of "{path}" have mixed types ({found}), so each is written as JSON '
                "text. Read them with json.loads, or give them one type in the data."
            )
            ledger.note(Concern("kept_column_mixed", message, "build"), 1, first.values())
    return types
