"""Which samples a chat gives, and which answers each one trains."""

from dataclasses import dataclass, field

from tokenmill._base.concerns import HISTORY_SPLIT, STOP_TOKEN_ADDED, Concern
from tokenmill._base.errors import RowError
from tokenmill._base.texts import shared_length
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.templates.grammar import Grammar
from tokenmill._labelling.templates.losses import is_left_out_altogether, left_out, loses_text
from tokenmill._labelling.templates.pages import Page, Pages
from tokenmill._labelling.templates.tracing.graph import SLOT
from tokenmill._labelling.templates.turns import Answer, Turn

_SCAFFOLDING_DIFFERS = Concern(
    "history_differs",
    "the template writes an earlier answer's own markers differently once more turns follow, so "
    "it is trained not quite as at inference. --history split gives each a sample of its own.",
    "answer",
)
_HISTORY_LOSES_TEXT = Concern(
    "history_loses_text",
    "the template removes text, such as reasoning, from an earlier turn, so it is not trained. "
    "--history auto keeps it in a sample of its own.",
    "answer",
)
_PROMPT_NOT_FOLLOWED = Concern(
    "prompt_not_followed",
    "the finished turn does not begin with the template's generation prompt, which prefills "
    "something else, so training starts where the two part. --history split cannot help; "
    "a --template-arg that turns the prefill off may.",
    "answer",
)
_PROMPT_REWRITTEN = Concern(
    "prompt_not_followed",
    "the template writes the turns before an answer differently once that answer follows, so it "
    "is trained after another prompt than at inference. --history split cannot help.",
    "answer",
)
_LEFT_OUT = {
    "tools": "tool definitions",
    "system": "system messages",
    "developer": "developer messages",
    "user": "text of user messages",
    "assistant": "text of answers",
    "tool": "tool results",
    "reasoning": "reasoning",
    "call name": "tool calls",
    "call arguments": "tool calls",
}


@dataclass(slots=True)
class Sample:
    """A page of the chat's first messages, and the answers that are trained on it."""

    messages: int
    page: Page
    turns: list[Turn] = field(default_factory=list)
    all_trained: bool = False
    missing_stop: str = ""


def choose_samples(
    pages: Pages, grammar: Grammar, labelling: Labelling
) -> tuple[list[Sample], list[Concern]]:
    concerns: list[Concern] = []
    if labelling.train_on == "all":
        samples = [_whole(pages, grammar)]
    else:
        answers = [_answer(pages, grammar, number) for number in _trained(pages, labelling)]
        samples = _share_out(pages, answers, labelling.history, concerns)
    if len(samples) > 1 or samples[0].messages < len(pages.shape.brief_messages):
        concerns.append(HISTORY_SPLIT)
    if any(sample.missing_stop for sample in samples):
        concerns.append(STOP_TOKEN_ADDED)
    return samples, concerns + _left_out_concerns(pages, samples)


def _trained(pages: Pages, labelling: Labelling) -> list[int]:
    forms = list(map(pages.shape.message, range(len(pages.shape.brief_messages))))
    answers = [number for number, form in enumerate(forms) if form.role == "assistant"]
    wanted = answers[-1:] if labelling.train_on == "last" else answers
    trained = [number for number in wanted if forms[number].train]
    if not trained:
        cause = "training is turned off for its answers" if answers else "the chat has no answer"
        raise RowError(cause, reason="nothing_to_train")
    return trained


def _answer(pages: Pages, grammar: Grammar, number: int) -> Answer:
    answer = Answer(pages, grammar, number)
    if is_left_out_altogether(pages, answer):
        what = "tool call" if pages.shape.message(number).calls else "answer"
        raise RowError(
            f"the chat template leaves out the {what} in message {number + 1}",
            "Choose a template that can express it with --template.",
        )
    return answer


def _whole(pages: Pages, grammar: Grammar) -> Sample:
    count = len(pages.shape.brief_messages)
    sample = Sample(count, pages.render(range(count)), all_trained=True)
    for number in range(count):
        if pages.shape.message(number).role == "assistant":
            sample.missing_stop = _answer(pages, grammar, number).turn.missing_stop
        else:
            sample.missing_stop = ""
    return sample


def _share_out(
    pages: Pages, answers: list[Answer], history: str, concerns: list[Concern]
) -> list[Sample]:
    """Train each answer in the longest sample that shows it well enough."""
    samples = []
    count = len(pages.shape.brief_messages)
    while answers:
        sample = Sample(count, pages.render(range(count)))
        waiting = []
        for answer in answers:
            turn = answer.find(sample.page)
            must_stay = history == "keep" or answer.number == count - 1
            if turn is None and must_stay:
                raise answer.uncertain()
            concern = turn and _difference(pages, answer, sample.page, turn)
            moves = concern is _HISTORY_LOSES_TEXT or (concern and history == "split")
            if turn is None or (moves and not must_stay):
                waiting.append(answer)
                continue
            sample.turns.append(turn)
            sample.missing_stop = turn.missing_stop
            if not answer.turn.follows_prompt:
                concerns.append(_PROMPT_NOT_FOLLOWED)
            elif not answer.has_prompts_history:
                concerns.append(_PROMPT_REWRITTEN)
            if concern is _HISTORY_LOSES_TEXT or (concern and answer.turn.follows_prompt):
                concerns.append(concern)
        if sample.turns:
            samples.append(sample)
        answers = waiting
        count = waiting[-1].number + 1 if waiting else 0
    return samples[::-1]


def _difference(pages: Pages, answer: Answer, page: Page, turn: Turn) -> Concern | None:
    """How the answer and its prompt on this page differ from what inference would see."""
    whole = answer.has_whole_history
    here = page.text[0 if whole else turn.start : turn.end] + turn.missing_stop
    own = answer.page.text[0 if whole else answer.turn.start : answer.turn.end]
    own += answer.turn.missing_stop
    if here == own and turn.follows_prompt == answer.turn.follows_prompt:
        return None
    if loses_text(pages, answer, page, turn):
        return _HISTORY_LOSES_TEXT
    # A next role's marker that closes the answer depends on who speaks next.
    if answer.turn.missing_stop and here.startswith(own.removesuffix(answer.turn.missing_stop)):
        return None
    same = shared_length(here, own)
    could_match = SLOT.match(here, same) or SLOT.match(own, same)
    if could_match and pages.trace.equal(here[same:], own[same:]):
        return None
    return _SCAFFOLDING_DIFFERS


def _left_out_concerns(pages: Pages, samples: list[Sample]) -> list[Concern]:
    # Messages after the last sample's end are left out by us, with nothing in them to train.
    shown = samples[-1].messages
    lost = left_out(pages, (sample.page for sample in samples))
    kinds = dict.fromkeys(_LEFT_OUT[field.kind] for field in lost if field.turn < shown)
    return [
        Concern(
            "template_drops_data",
            f"the template leaves out {kind}, which the model will not see. "
            "If it should, choose another with --template.",
        )
        for kind in kinds
    ]
