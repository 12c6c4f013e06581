"""Which samples a chat gives, and which answers each one trains."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tokenmill._base.chat import Chat
from tokenmill._base.texts import Span, any_of
from tokenmill._config.labelling import Labelling
from tokenmill._labelling.reference.answers import RenderedAnswer, Restoration, Turn
from tokenmill._labelling.reference.masks import untrained_spans
from tokenmill._labelling.reference.pages import NONE, Mark, Page, Pages
from tokenmill._labelling.rendered import EXAMPLE_LENGTH, Note, Rendered, RenderedSample, refusal
from tokenmill._labelling.templates import ChatTemplate


class _Placed(NamedTuple):
    """An answer on a page, and how that page differs from the answer's own."""

    answer: RenderedAnswer
    turn: Turn
    differs: bool = False
    # This is the first of the user's text that the answer's own page has and this one lacks.
    lost: Mark | None = None


def label_chat(template: ChatTemplate, chat: Chat, labelling: Labelling) -> Rendered:
    pages, train_all = Pages(template, chat), labelling.train_on == "all"
    numbers = [n for n, message in enumerate(chat.messages) if message.role == "assistant"]
    if not train_all:
        wanted = numbers[-1:] if labelling.train_on == "last" else numbers
        if not (numbers := [n for n in wanted if chat.messages[n].train]):
            raise refusal("training_off" if wanted else "no_answer")
    whole = pages.render(len(chat.messages))
    answers = [RenderedAnswer(pages, number, whole) for number in numbers]

    if train_all:
        ends_chat = answers and answers[-1].number + 1 == whole.messages
        stop = answers[-1].turn.missing_stop if ends_chat else ""
        samples = [_all_trained(template, whole, stop)]
        notes = [Note("stop_token_added")] if stop else []
        return samples, notes + _notes_on_data(pages, [whole], set(), samples)

    shared = _share_out(answers, whole, labelling.history)
    samples = [_sample(pages, page, placed) for page, placed in shared]
    restored = {p[-1].answer.number for page, p in shared if _is_restored(page, p[-1].answer)}
    happened = {
        "history_split": len(shared) > 1 or shared[0][0] is not whole,
        "stop_token_added": any(placed[-1].turn.missing_stop for _, placed in shared),
        "reasoning_restored": bool(restored),
    }
    # The reasoning of an answer that is only context would not be shown at inference either.
    context = set(range(len(chat.messages))) - set(numbers)
    notes = [Note(kind) for kind, did in happened.items() if did]
    notes += _notes_on_answers(template, shared)
    return samples, notes + _notes_on_data(
        pages, [page for page, _ in shared], restored | context, samples
    )


def place_answers(
    template: ChatTemplate, chat: Chat, labelling: Labelling, wanted: Mapping[int, int]
) -> Iterator[RenderedSample | None]:
    """Place each answer alone in the sample of so many messages, if it belongs there.

    Spot checks use this.
    """
    pages = Pages(template, chat)
    rendered = {messages: pages.render(messages) for messages in set(wanted.values())}
    for number, messages in wanted.items():
        page = rendered[messages]
        placed = _place(RenderedAnswer(pages, number, page), page, labelling.history)
        yield placed and _sample(pages, page, [placed])


def render_prompt(template: ChatTemplate, chat: Chat) -> RenderedSample:
    """Return what the model is given at inference."""
    return _all_trained(template, Pages(template, chat).render(len(chat.messages), prompt=True), "")


def _share_out(
    answers: list[RenderedAnswer], whole: Page, history: str
) -> list[tuple[Page, list[_Placed]]]:
    """Train each answer in the longest sample that shows it well enough. Shortest comes first."""
    samples, page = [], whole
    while answers:
        staying: list[_Placed] = []
        waiting = []
        for answer in answers:
            if placed := _place(answer, page, history, staying[-1].turn.end if staying else 0):
                staying.append(placed)
            elif history == "keep":
                raise refusal("lost_in_history", answer.number)
            elif page.messages == answer.page.messages:
                raise refusal("not_found", answer.number)
            else:
                waiting.append(answer)
        if staying:
            samples.append((page, staying))
        answers = waiting
        page = waiting[-1].page if waiting else page
    return samples[::-1]


def _place(answer: RenderedAnswer, page: Page, history: str, free_from: int = 0) -> _Placed | None:
    """Return the answer on this page, unless it belongs in a shorter sample."""
    turn, own = answer.find(page), answer.turn
    if turn is None or turn.spans[0][0] < free_from:
        return None
    if page.messages == answer.page.messages:
        return _Placed(answer, turn)
    here, at_inference = page.text[: turn.end], answer.page.text[: own.end]
    lost = None
    if answer.restoration:
        lost = Mark(answer.segments("reasoning")[0], False)
    elif here + turn.missing_stop == at_inference + own.missing_stop:
        return _Placed(answer, turn)
    shown = (mark for mark, at in answer.page.first.items() if at < own.end)
    lost = lost or next((m for m in shown if not page.shows(m, turn.end)), None)
    if not lost and own.missing_stop and here.startswith(at_inference):
        # Only the next turn's marker differs, and that depends on who speaks next.
        return _Placed(answer, turn)
    if history == "keep":
        is_gone = lost and (
            answer.lacks_a_call(page, turn.end) or answer.lacks_its_text(page, turn.end)
        )
        return None if is_gone else _Placed(answer, turn, True, lost)
    # Some templates move a later system message to the top, where no earlier prompt had it.
    gains = any(m.segment.message > answer.number for m, at in page.first.items() if at < turn.end)
    return None if lost or gains or history == "split" else _Placed(answer, turn, True)


def _is_restored(page: Page, answer: RenderedAnswer) -> bool:
    return bool(answer.restoration) and page.messages == answer.page.messages


def _all_trained(template: ChatTemplate, page: Page, stop: str) -> RenderedSample:
    text = page.text + stop
    guarded = (token.span() for token in any_of(template.guarded).finditer(text))
    control = [span for span in guarded if page.is_data(*span)]
    return RenderedSample(page.messages, text, [(NONE, 0, len(text))], control, [])


def _sample(pages: Pages, page: Page, placed: list[_Placed]) -> RenderedSample:
    last = placed[-1]
    _, text, _, control, _ = _all_trained(pages.template, page, last.turn.missing_stop)
    trained, untrained = [], []
    for answer, turn, _, _ in placed:
        *earlier, (start, end) = turn.spans
        spans = [*earlier, (start, end + len(turn.missing_stop))]
        trained += [(answer.number, *span) for span in spans]
        untrained += untrained_spans(pages, page, answer.number, (spans[0][0], spans[-1][1]))
    sample = RenderedSample(page.messages, text, trained, control, untrained)
    restoration = last.answer.restoration if _is_restored(page, last.answer) else None
    return _restored(pages, sample, restoration) if restoration else sample


def _restored(pages: Pages, sample: RenderedSample, restoration: Restoration) -> RenderedSample:
    """Put the last answer's reasoning back, and move what follows it."""
    (start, end), before, reasoning, after = restoration
    text = sample.text[:start] + before + reasoning + after + sample.text[end:]
    begins, shift = start + len(before), len(text) - len(sample.text)

    def moved(a: int, b: int) -> Span:
        return (max(a, end) + shift, max(b, end) + shift) if a >= start else (a, b)

    trained = [
        (n, begins, b + shift) if a == start else (n, *moved(a, b)) for n, a, b in sample.trained
    ]
    spelt = any_of(pages.template.guarded).finditer(text, begins, begins + len(reasoning))
    control = [moved(a, b) for a, b in sample.control_text if not start <= a < end]
    untrained = [moved(a, b) for a, b in sample.untrained]
    answer = pages.chat.messages[sample.messages - 1]
    if answer.mask and answer.mask.reasoning:
        untrained.append((begins, end + shift))
    control += [token.span() for token in spelt]
    return RenderedSample(sample.messages, text, trained, sorted(control), sorted(untrained))


def _notes_on_answers(
    template: ChatTemplate, shared: list[tuple[Page, list[_Placed]]]
) -> list[Note]:
    """Return one note of each kind. Its example is the first that `_share_out` met."""
    notes: dict[str, Note] = {}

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
            if departure := answer.departure:
                add(departure.kind, answer.number, departure.prompt, departure.page)
            if placed.lost:
                # Under --history auto, answers whose lost text a later one shows share its sample.
                if losing and losing.lost in answer.page.first:
                    size = max(0, size - len(losing.answer.page.text.encode()))
                segment, losing = placed.lost.segment, placed
                number = answer.number if segment.message == NONE else segment.message
                add("history_loses_text", number, segment.text, "", size)
            elif placed.differs and not (departure and departure.kind == "prompt_not_followed"):
                own, here = answer.page.text[: answer.turn.end], page.text[: placed.turn.end]
                add("history_differs", answer.number, own, here, size)
    return list(notes.values())


def _notes_on_data(
    pages: Pages, shown: list[Page], excused: set[int], samples: list[RenderedSample]
) -> list[Note]:
    """Note the kinds of text that no sample shows whole, and any that spells a special token.

    The reasoning of the `excused` messages need not be shown.
    """
    marks, unflagged = {mark for page in shown for mark in page.first}, pages.unflagged
    kinds = {
        "call" if segment.call != NONE else segment.kind
        for segment in pages.segments
        # Messages after the last sample have nothing to train, so it is we who leave them out.
        if segment.message < shown[-1].messages
        and not (segment.kind == "reasoning" and segment.message in excused)
        and not marks >= {Mark(segment, False), Mark(segment, True)}
        and not (segment in unflagged and any(segment.text in page.text for page in shown))
    }
    control = [Note("control_text")] if any(sample.control_text for sample in samples) else []
    return [*control, *(Note(f"drops {kind}") for kind in sorted(kinds))]
