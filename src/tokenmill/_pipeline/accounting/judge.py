"""When what happened to rows must stop the build, or be warned of."""

from tokenmill._base.concerns import CONTROL_TEXT, Concern
from tokenmill._base.errors import TokenmillError
from tokenmill._base.wording import counted, percent
from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, settings_of
from tokenmill._config.settings import Limit, Screening
from tokenmill._pipeline.accounting.ledger import FIRST_SHOWN, Account, Ledger
from tokenmill._pipeline.storage.block_file import Summary

_TOO_MUCH_LOST = 0.05
_FEWEST_FORMATTED_ROWS = 20


class FastPathMismatch(TokenmillError):
    """The fast path and the reference differ on a row. That is a fault of ours."""

    def __init__(self, place: str) -> None:
        super().__init__(
            f"{place}: the fast path gave other ids or labels than the reference",
            "This is a fault in tokenmill or its encoder. Please report it, with that row.",
        )
        self.place = place

    def as_concern(self) -> Concern:
        message = (
            f"the fast path differed from the reference at {self.place}, so every row took "
            "the slow reference path. The result is right. Please report it, with that row."
        )
        return Concern("fast_path_off", message, "build")


def _or_shorten(ledger: Ledger, lead: str) -> str:
    """Answers that were judged cannot be shortened."""
    remedy = f"{lead} shorten them with --overflow turns, cut or split"
    return remedy if ledger.kind == "plain" else ""


def judge_block(
    recipe: Recipe, source: int, block: Summary, file: str, before: int, ledger: Ledger
) -> None:
    if block.mismatch is not None:
        raise FastPathMismatch(f"{file}:{before + block.mismatch}")
    if len(block.too_long) or block.index.shortened.any():
        limit = settings_of(recipe, Limit, recipe.sources[source])
        over = [(drop.line, drop.detail) for drop in block.dropped if drop.reason == "too_long"]
        longer = f"one of its samples has more than {limit.max_length:,} tokens"
        over += [(line, longer) for line in block.index.line[block.index.shortened].tolist()]
        if limit.overflow == "error":
            line, detail = min(over)
            raise TokenmillError(
                f"{file}:{before + line}: {detail}",
                "Raise --max-length, or drop such rows with --overflow drop"
                f"{_or_shorten(ledger, ', or')}.",
            )


def judge_source(recipe: Recipe, number: int, ledger: Ledger) -> None:
    source, account = recipe.sources[number], ledger.accounts[number]
    invalid, read = account.dropped["invalid"], account.rows_read
    allowed = settings_of(recipe, Screening, source).max_invalid
    if invalid and invalid / read > allowed:
        first = account.first_dropped["invalid"]
        raise TokenmillError(
            f"{account.name}: {invalid:,} of {counted(read, 'row')} are invalid, "
            f"and --max-invalid allows {allowed * 100:g}%",
            "\n".join([*first, _invalid_remedy(invalid, read)]),
        )
    formatted = account.concerns[CONTROL_TEXT]
    asks = settings_of(recipe, Labelling, source).control_text == "auto"
    if asks and formatted >= _FEWEST_FORMATTED_ROWS and 2 * formatted > read:
        raise TokenmillError(
            f"{account.name}: {formatted:,} of {counted(read, 'row')} spell special tokens, so the "
            f"data is probably formatted already (first: {ledger.first[CONTROL_TEXT][0]})",
            "Say what that text is: --control-text keep makes it tokens, --control-text escape "
            "leaves it text,\nand --keep-token TEXT makes one token of it alone.",
        )
    _warn_of_length(account, ledger)
    _warn_of_lost_answers(account, settings_of(recipe, Limit, source), ledger)


def _invalid_remedy(invalid: int, read: int) -> str:
    if invalid == read:
        return "Mend the rows, or the option that they name."
    enough = min(1, (100 * invalid // read + 1) / 100)
    return f"Mend them, or build without them: --max-invalid {enough:g}"


def _warn_of_length(account: Account, ledger: Ledger) -> None:
    if not account.tokens_too_long:
        return
    rows = account.dropped["too_long"]
    share = account.tokens_too_long / (account.tokens_too_long + account.tokens_fitted)
    if max(rows / account.rows_read, share) > _TOO_MUCH_LOST:
        message = (
            f"dropped from {account.name} as too long, with {share:.1%} of its tokens. Raise "
            f"--max-length ({account.too_long_range[1]} keeps all){_or_shorten(ledger, ', or')}."
        )
        places = (entry.partition(": ")[0] for entry in account.first_dropped.get("too_long", []))
        ledger.note(Concern("too_long", message), rows or 1, places)


def _warn_of_lost_answers(account: Account, limit: Limit, ledger: Ledger) -> None:
    if not account.rows_losing:
        return
    share = account.trained_lost / (account.trained_lost + account.trained_fitted)
    lost = f"{percent(share)} of the trained tokens of {account.name}"
    if limit.overflow == "cut":
        message = (
            f"cut before the last answer's stop token, which loses {lost}. "
            "Raise --max-length, or keep only whole answers with --overflow turns or drop."
        )
    elif share > _TOO_MUCH_LOST:
        message = f"later answers were lost to the limit, with {lost}. Raise --max-length."
    else:
        return
    ledger.note(Concern("answers_lost", message), account.rows_losing, account.first_losing)


def judge_whole(ledger: Ledger) -> None:
    """Fails if no row is left."""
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
    if lengths:
        remedy = [
            f"--max-length {max(lengths)} would keep all, and {min(lengths)} the shortest"
            f"{_or_shorten(ledger, '. Or')}."
        ]
    rows = "the only row was" if read == 1 else f"all {read:,} rows were"
    raise TokenmillError(
        f"nothing is left to train: {rows} dropped",
        "\n".join([*first[:FIRST_SHOWN], *remedy]),
    )
