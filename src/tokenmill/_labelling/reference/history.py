"""Which samples a chat gives, and which answers each one trains."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tokenmill._base.chat import Chat
from tokenmill._base.texts import any_of
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.reference.answers import RenderedAnswer, Turn, is_named_by_id
from tokenmill._labelling.reference.masks import untrained_spans
from tokenmill._labelling.reference.pages import NONE, Mark, Page, Pages
from tokenmill._labelling.reference.parts import parts_of
from tokenmill._labelling.rendered import (
    EXAMPLE_LENGTH,
    INEXACT,
    Note,
    Refusal,
    Rendered,
    RenderedSample,
)
from tokenmill._labelling.templates import ChatTemplate


class _Placed(NamedTuple):
    """An answer on a page, and how that page differs from the answer's own."""

    answer: RenderedAnswer
    turn: Turn
    differs: bool = False
    # This is the first of the user's text that the answer's own page has and this one lacks.
    lost: Mark | None = None
    # Here the answer ends in a token that does not stop generation, such as gpt-oss's <|end|>.
    goes_on: bool = False


def label_chat(template: ChatTemplate, chat: Chat, labelling: Labelling) -> Rendered:
    pages, train_all = Pages(template, chat), labelling.train_on == "all"
    numbers = [n for n, message in enumerate(chat.messages) if message.role == "assistant"]
    if not train_all:
        wanted = numbers[-1:] if labelling.train_on == "last" else numbers
        if not (numbers := [n for n in wanted if chat.messages[n].train]):
            raise Refusal("training_off" if wanted else "no_answer")
    whole = pages.render(len(chat.messages))
    answers = [RenderedAnswer(pages, number, whole) for number in numbers]

    if train_all:
        ends_chat = answers and answers[-1].number + 1 == whole.messages
        stop = answers[-1].turn.missing_stop if ends_chat else ""
        parts = parts_of(whole, pages.chat, template.cuts)
        samples = [_all_trained(template, whole, stop)._replace(parts=parts)]
        notes = [Note("stop_token_added")] if stop else []
        return samples, notes + _notes_on_data(pages, [whole], set(), samples)

    last = answers[-1].page
    shared = _share_out(
        template, answers, last if last.messages == whole.messages else whole, labelling.history
    )
    samples = [_sample(pages, page, placed) for page, placed in shared]
    kinds = {mend for page, p in shared if page is p[-1].answer.page for mend in p[-1].answer.mends}
    if len(shared) > 1 or shared[0][0].messages < whole.messages:
        kinds.add("history_split")
    if any(placed[-1].turn.missing_stop for _, placed in shared):
        kinds.add("stop_token_added")
    # The reasoning of an answer that is only context would not be shown at inference either.
    context = set(range(len(chat.messages))) - set(numbers)
    notes = [*map(Note, sorted(kinds)), *_notes_on_answers(template, shared)]
    return samples, notes + _notes_on_data(pages, [page for page, _ in shared], context, samples)


def place_answers(
    template: ChatTemplate, chat: Chat, labelling: Labelling, wanted: Mapping[int, int]
) -> Iterator[RenderedSample | None]:
    """Place each answer alone in the sample of so many messages, if it belongs there.

    Spot checks use this.
    """
    pages = Pages(template, chat)
    for number, messages in wanted.items():
        page, last = pages.render(messages), chat.messages[messages - 1]
        answer = RenderedAnswer(pages, number, page)
        if number + 1 == messages:
            page = answer.page
        elif last.role == "assistant" and last.train:
            page = RenderedAnswer(pages, messages - 1, page).page
        placed = _place(template, answer, page, labelling.history)
        yield placed and _sample(pages, page, [placed])


def render_prompt(template: ChatTemplate, chat: Chat) -> RenderedSample:
    """Return what the model is given at inference."""
    return _all_trained(template, Pages(template, chat).render(len(chat.messages), prompt=True), "")


def _share_out(
    template: ChatTemplate, answers: list[RenderedAnswer], whole: Page, history: str
) -> list[tuple[Page, list[_Placed]]]:
    """Train each answer in the longest sample that shows it well enough. Shortest comes first."""
    samples, page = [], whole
    while answers:
        staying: list[_Placed] = []
        waiting = []
        for answer in answers:
            if placed := _place(
                template, answer, page, history, staying[-1].turn.end if staying else 0
            ):
                staying.append(placed)
            elif history == "keep":
                raise Refusal("lost_in_history", answer.number)
            elif page is answer.page:
                raise Refusal("not_found", answer.number)
            else:
                waiting.append(answer)
        if staying:
            samples.append((page, staying))
        answers = waiting
        page = waiting[-1].page if waiting else page
    return samples[::-1]


def _place(
    template: ChatTemplate, answer: RenderedAnswer, page: Page, history: str, free_from: int = 0
) -> _Placed | None:
    """Return the answer on this page, unless it belongs in a shorter sample."""
    turn, own, grammar = answer.find(page), answer.turn, template.grammar
    if turn is None or turn.start < free_from:
        return None
    here, at_inference = page.text[: turn.end], answer.page.text[: own.end]
    if here + turn.missing_stop == at_inference + own.missing_stop:
        return _Placed(answer, turn)
    shown = (mark for mark, at in answer.page.first.items() if at < own.end)
    lost = next((mark for mark in shown if not page.shows(mark, turn.end)), None)
    goes_on = not turn.missing_stop and here.endswith(grammar.history_stops)
    goes_on = goes_on and not here.endswith(grammar.stops)
    if not (lost or goes_on) and own.missing_stop and here.startswith(at_inference):
        # Only the next turn's marker differs, and that depends on who speaks next.
        return _Placed(answer, turn)
    if history == "keep":
        is_gone = lost and (
            answer.lacks_a_call(page, turn.end) or answer.lacks_its_text(page, turn.end)
        )
        return None if is_gone else _Placed(answer, turn, True, lost, goes_on)
    # Some templates move a later system message to the top, where no earlier prompt had it.
    gains = any(m.segment.message > answer.number for m, at in page.first.items() if at < turn.end)
    return None if lost or gains or goes_on or history == "split" else _Placed(answer, turn, True)


def _all_trained(template: ChatTemplate, page: Page, stop: str) -> RenderedSample:
    text = page.text + stop
    guarded = (
        token.span()
        for token in any_of([*template.guarded, *template.guarded_in_results]).finditer(text)
    )
    control = [span for span in guarded if page.is_data(*span)]
    return RenderedSample(page.messages, text, [(NONE, 0, len(text))], control, [])


def _sample(pages: Pages, page: Page, placed: list[_Placed]) -> RenderedSample:
    sample = _all_trained(pages.template, page, placed[-1].turn.missing_stop)
    spans = [(p.answer.number, p.turn.start, p.turn.end + len(p.turn.missing_stop)) for p in placed]
    untrained = [span for n, a, b in spans for span in untrained_spans(pages, page, n, (a, b))]
    parts = parts_of(page, pages.chat, pages.template.cuts)
    return sample._replace(trained=spans, untrained=untrained, parts=parts)


def _notes_on_answers(
    template: ChatTemplate, shared: list[tuple[Page, list[_Placed]]]
) -> list[Note]:
    """Return one note of each kind. Its example is the first that `_share_out` met."""
    notes: dict[str, Note] = {}
    inexact: list[int] = []

    def add(kind: str, message: int, at_inference: str, in_training: str, cost: int = 0) -> None:
        if kind not in notes:
            same = template.markers.shared(at_inference, in_training) if in_training else 0
            texts = (text[same : same + EXAMPLE_LENGTH] for text in (at_inference, in_training))
            notes[kind] = Note(kind, 0, message, *texts)  # type: ignore[arg-type]
        note = notes[kind]
        notes[kind] = note._replace(times=note.times + 1, cost=note.cost + cost)

    for page, staying in reversed(shared):
        losing: _Placed | None = None
        for placed in staying:
            answer, size = placed.answer, len(placed.answer.page.text.encode())
            context = answer.page.text[: answer.turn.start]
            if not answer.follows_prompt or page.text[: placed.turn.start] != context:
                inexact.append(answer.number)
            if answer.departure:
                add("prompt_not_followed", answer.number, *answer.departure)
            if answer.goes_on_after_stop:
                add("text_after_call", answer.number, "", "")
            if placed.goes_on:
                add("history_loses_stop", answer.number, "", "")
            if placed.lost:
                # Under --history auto, answers whose lost text a later one shows share its sample.
                if losing and losing.lost in answer.page.first:
                    size = max(0, size - len(losing.answer.page.text.encode()))
                segment, losing = placed.lost.segment, placed
                number = answer.number if segment.message == NONE else segment.message
                add("history_loses_text", number, segment.text, "", size)
            elif placed.differs and not (answer.departure or placed.goes_on):
                own, here = answer.page.text[: answer.turn.end], page.text[: placed.turn.end]
                add("history_differs", answer.number, own, here, size)
    return [*notes.values(), *[Note(INEXACT, answers=sorted(inexact))] * bool(inexact)]


def _notes_on_data(
    pages: Pages, shown: list[Page], excused: set[int], samples: list[RenderedSample]
) -> list[Note]:
    """Note the kinds of text that no sample shows whole, and any that spells a special token.

    The reasoning of the `excused` messages need not be shown.
    """
    marks, unflagged = {mark for page in shown for mark in page.first}, pages.unflagged
    messages = pages.chat.messages
    kinds = {
        "call" if segment.call != NONE else segment.kind
        for segment in pages.segments
        # Messages after the last sample have nothing to train, so it is we who leave them out.
        if segment.message < shown[-1].messages
        and not (segment.kind == "reasoning" and segment.message in excused)
        and not (
            segment.kind == "name"
            and is_named_by_id(messages[segment.message].tool_calls[segment.call])
        )
        and not marks >= {Mark(segment, False), Mark(segment, True)}
        and not (segment in unflagged and any(segment.text in page.text for page in shown))
    }
    control = [Note("control_text")] if any(sample.control_text for sample in samples) else []
    return [*control, *(Note(f"drops {kind}") for kind in sorted(kinds))]
