"""Judges one chat's samples, by transformers' renderings and the chat's marker words.

It shares nothing with tokenmill's labellers. For the chat [ask0, say1] under ChatML, it finds

    the prompt   <|im_start|>user⏎ask0<|im_end|>⏎<|im_start|>assistant⏎
    the sample   <|im_start|>user⏎ask0<|im_end|>⏎<|im_start|>assistant⏎⟦say1<|im_end|>⟧⏎

and checks that the sample is a rendering of the chat, that the trained run holds the markers of
message 1 and no others, that the prompt comes before it, and that it ends at the first stop token.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from labelling.oracle.adaptations import variants_of
from labelling.oracle.chats import Habits, find_markers, generate, markers_in
from labelling.oracle.renderings import in_each_form
from labelling.oracle.special_tokens import (
    ENDS,
    EOS,
    NAMES_THE_MODEL,
    NEXT_ROLES,
    PART_ENDS,
    PART_STARTS,
    pieces,
)

_CLOSER = re.compile("|".join(map(re.escape, ENDS + NEXT_ROLES)))
_NEEDS_CAUSE = {"calls_split", "messages_joined", "system_moved"}
_OF_ANSWERS = ("say", "why", "arg")
# What a template prints when it is given data in the wrong form.
_GARBLED = re.compile(r"""\bNone\b|\[\{['"]type['"]: ['"]text|\\"port\\":|<think>\s*<think>""")


class Sample(NamedTuple):
    text: str
    # The start and end of each trained run of characters.
    runs: list[tuple[int, int]]

    def __str__(self):
        text = self.text
        for start, end in reversed(self.runs):
            text = f"{text[:start]}⟦{text[start:end]}⟧{text[end:]}"
        return text


def sample_of(marked):
    """A sample, from its text with the trained runs in ⟦ ⟧."""
    text, runs = "", []
    for number, part in enumerate(marked.replace("⟧", "⟦").split("⟦")):
        if number % 2:
            runs.append((len(text), len(text) + len(part)))
        text += part
    return Sample(text, runs)


class Fault(NamedTuple):
    kind: str
    detail: str


@dataclass
class Verdict:
    faults: list[Fault] = field(default_factory=list)
    # The warnings and departures that the report must have for this row, and those that it may.
    required: set[str] = field(default_factory=set)
    allowed: set[str] = field(default_factory=set)
    # The form that was judged, to show beside a fault.
    renderings: object = None
    variant: object = None

    def fault(self, kind, detail=""):
        self.faults.append(Fault(kind, str(detail)))


def judge_refusal(tokenizer, row, cause):
    """A refusal is right only if no form of the chat can be trained, even once it is adapted."""
    verdict, variants = Verdict(), list(variants_of(tokenizer.chat_template, row))
    always_possible = {"calls_split", "messages_joined", "system_moved"}
    fullest = [v for v in variants if always_possible.issuperset(v.codes)][-1]
    plain = next(variant for variant in variants if not variant.codes)
    # Joining would hide an answer that the template leaves out.
    hides = any(not _essential(row["messages"][n]) for n in trained_answers(row))
    for variant in (plain, fullest) if fullest.codes and not hides else (plain,):
        for renderings in in_each_form(tokenizer, variant.row):
            if _is_usable(renderings, variant.row) and _can_be_trained(renderings, variant.row):
                verdict.renderings = renderings
                detail = f"{cause} (but {renderings.form} renders, with {variant.codes})"
                verdict.fault("refused without cause", detail)
                return verdict
    return verdict


def judge_samples(tokenizer, row, samples, history="auto"):
    """Judge the samples as those of the least adapted chat that they can come from."""
    verdicts = []
    for variant in variants_of(tokenizer.chat_template, row):
        own = [sample_of(variant.renamed(str(sample))) for sample in samples]
        verdict = _judge_variant(tokenizer, variant.row, own, history)
        verdict.variant = variant
        verdict.required.update(variant.codes)
        if not verdict.faults:
            if "history_split" in verdict.required | verdict.allowed:
                # What follows the last sample may have been adapted too.
                verdict.allowed.update(_NEEDS_CAUSE)
            if _NEEDS_CAUSE.intersection(variant.codes) and _is_shown_whole(tokenizer, row):
                verdict.fault("adapted without need", variant.codes)
            return verdict
        verdicts.append(verdict)
    return min(verdicts, key=lambda verdict: verdict.faults[0].kind == "not the template's text")


def _is_shown_whole(tokenizer, row):
    """Say whether some form of the row shows all its text, in every prompt that should have it."""
    last = trained_answers(row)[-1]
    kinds = ("sys", "ask", "arg", "got")
    given = {m for m in markers_in(row["messages"][:last]) if m.kind in kinds}
    return any(
        _is_usable(form, row)
        and _can_be_trained(form, row)
        and given <= set(markers_in(form.prompt(last)))
        and all(m["role"] != "system" for m in row["messages"][1:])
        for form in in_each_form(tokenizer, row)
    )


def _judge_variant(tokenizer, row, samples, history):
    forms, verdicts = in_each_form(tokenizer, row), []
    for renderings in forms:
        origins = []
        for sample in samples:
            if not (origin := _origin(sample, renderings)):
                break
            origins.append(origin)
        else:
            verdicts.append(_Judge(row, samples, origins, renderings, forms, history).verdict)
            # Text that looks restored may be the template's own, in a later form.
            if not verdicts[-1].faults and "reasoning_restored" not in set().union(*origins):
                if any(not earlier.faults for earlier in verdicts[:-1]):
                    verdicts[-1].allowed.add("reasoning_restored")
                return verdicts[-1]
    if verdicts:
        return min(verdicts, key=lambda verdict: bool(verdict.faults))
    text = samples[-1].text
    nearest = max(forms, key=lambda form: _alike(form.whole() or "", text))
    return Verdict(
        [Fault("not the template's text", f"nearest: {nearest.form}")], renderings=nearest
    )


def trained_answers(row):
    messages = enumerate(row["messages"])
    return [n for n, m in messages if m["role"] == "assistant" and m.get("weight") != 0]


def _essential(message):
    """The markers that a template must write: the calls, or with no calls the content."""
    kind = "arg" if "tool_calls" in message else "say"
    return {marker for marker in markers_in(message) if marker.kind == kind}


def _opens_reasoning(prompt):
    return (prompt or "").rstrip().endswith("<think>")


def _is_usable(renderings, row):
    """Whether tokenmill is expected to find this form, if it is the only one that works."""
    whole = renderings.whole()
    if whole is None or _is_garbled(whole) or not any(m.kind == "ask" for m in markers_in(whole)):
        return False
    if renderings.form.inline_reasoning and _has_reasoning_field(renderings.tokenizer):
        return False
    is_moved_inline = renderings.form.inline_reasoning and "<think>" not in str(row)
    reasoned = [n for n in trained_answers(row) if "reasoning_content" in row["messages"][n]]
    return not is_moved_inline or (
        bool(reasoned) and all(_opens_reasoning(renderings.prompt(n)) for n in reasoned)
    )


def _is_garbled(text):
    """Only the turns count: a template's own instructions may say None."""
    asked = [start for marker, start, _ in find_markers(text) if marker.kind == "ask"]
    return bool(asked) and any(
        not _in_definitions(text, found.start())
        for found in _GARBLED.finditer(text, max(asked[0] - 40, 0))
    )


def _in_definitions(text, position):
    return any(
        marker.kind == "def" for marker in markers_in(text[max(position - 400, 0) : position])
    )


def _can_be_trained(renderings, row):
    for index in trained_answers(row):
        prompt, finished = renderings.prompt(index), renderings.through(index)
        if prompt is None or finished is None:
            return False
        needed = _essential(row["messages"][index])
        if renderings.form.inline_reasoning and not _opens_reasoning(prompt):
            # Leaving <think> in the content is no help if the template drops that content.
            needed |= {m for m in markers_in(row["messages"][index]) if m.kind == "why"}
        calls = row["messages"][index].get("tool_calls", [])
        if not all(
            call["function"]["name"] in finished[_alike(prompt, finished) :] for call in calls
        ):
            return False
        if not needed <= set(markers_in(finished)) or _stops_early(prompt, finished, index):
            return False
        stops = set(_stops_of(renderings.tokenizer)) & set(_stops_in(finished))
        is_closed = any(_is_closed(text, index, stops) for text in (renderings.whole(), finished))
        if not (is_closed or finished.endswith(tuple(NEXT_ROLES))):
            return False
    return True


def _stops_early(prompt, finished, index):
    """Whether the template writes a stop token before the answer is over."""
    own = [start for marker, start, _ in find_markers(finished) if _is_of(marker, index)]
    if not own:
        return False
    body = finished[len(prompt) if finished.startswith(prompt) else own[0] : own[-1]]
    has_parts = any(token in finished for token in PART_STARTS)
    return any(stop in body for stop in ENDS if not (has_parts and stop in PART_ENDS))


def _stops_before(finished, marker):
    """Say whether the template writes this text only after the stop token of its answer's call."""
    found = {other: (start, end) for other, start, end in find_markers(finished)}
    calls = [end for m, (_, end) in found.items() if (m.kind, m.message) == ("arg", marker.message)]
    return bool(calls) and any(stop in finished[max(calls) : found[marker][0]] for stop in ENDS)


def _is_closed(text, index, stops):
    """Whether a stop token lies between this answer's last marker and the next marker."""
    found = find_markers(text)
    own = [n for n, (m, _, _) in enumerate(found) if m.message == index and m.kind in _OF_ANSWERS]
    if not own:
        return False
    until = found[own[-1] + 1][1] if own[-1] + 1 < len(found) else len(text)
    after = text[found[own[-1]][2] : until]
    # A stop token that comes once another turn has opened is that turn's.
    return any(stop in after.partition("<|START_OF_TURN_TOKEN|>")[0] for stop in stops)


@lru_cache(maxsize=1)
def _stops_of(tokenizer):
    """The next role's marker stops an answer only where the template has no token for that."""
    forms = in_each_form(tokenizer, generate(0, 4, **Habits()._asdict()))
    closes = any(_is_closed(renderings.whole() or "", 1, ENDS) for renderings in forms)
    return ENDS if closes else ENDS + NEXT_ROLES


@lru_cache(maxsize=1)
def _has_reasoning_field(tokenizer):
    forms = in_each_form(tokenizer, generate(0, 2, **Habits(reasoning=1)._asdict()))
    texts = [form.whole() or "" for form in forms if not form.form.inline_reasoning]
    return any(marker.kind == "why" for text in texts for marker in markers_in(text))


def _origin(sample, renderings):
    """How the sample comes from a rendering: as it is, or by the departure that is named."""
    text, last = sample.text, len(renderings.messages) - 1
    latest = max((marker.message for marker in markers_in(text)), default=0)
    # The messages that end it may have no markers, if they are empty or the template drops them.
    indices = (last, *range(latest, min(latest + 5, last)))
    pages = [renderings.mended(index) for index in indices]
    for rendered, codes in pages:
        if rendered == text:
            return {"rendered", *codes}
    for rendered, codes in pages:
        if rendered and text.startswith(rendered.rstrip()):
            added = text[_alike(text, rendered) :]
            if len(pieces(added.lstrip())) == 1:
                return {"stop_token_added", *codes}
    if _is_restored(text, latest, renderings):
        return {"reasoning_restored", *renderings.mended(latest)[1]}
    return None


def _is_restored(text, index, renderings):
    """The prompt, reasoning that the template strips, </think>, and the template's own answer."""
    prompt, finished = renderings.prompt(index), renderings.through(index)
    if not (prompt and finished and text.startswith(prompt)):
        return False
    # Gemma 4 writes this channel beside a call, and nowhere else.
    in_channel = text.startswith("<|channel>thought\n", len(prompt))
    if not (_opens_reasoning(prompt) or in_channel):
        return False
    reasoning, closed, answer = text[len(prompt) :].partition(
        "\n<channel|>" if in_channel else "</think>"
    )
    restored = markers_in(reasoning)
    return (
        bool(closed and restored)
        and "<think>" not in reasoning + answer
        and all((m.kind, m.message) == ("why", index) for m in restored)
        and not set(restored) & set(markers_in(finished))
        and finished.endswith(answer.lstrip())
    )


class _Judge:
    def __init__(self, row, samples, origins, renderings, forms, history):
        self.row, self.renderings, self.forms, self.history = row, renderings, forms, history
        self.answers = trained_answers(row)
        self.verdict = Verdict(renderings=renderings)
        self.fault = self.verdict.fault
        self.require(*set().union(*origins) - {"rendered"})
        if "reasoning_restored" in self.verdict.required:
            self.verdict.allowed.add("history_split")

        self.check_markers(samples)
        self.check_losses(samples)
        self.check_split(samples, origins)
        self.starts = Counter()
        for sample, origin in zip(samples, origins, strict=True):
            found = find_markers(sample.text)
            for start, end in runs_of_one_answer(sample):
                self.starts[self.check_run(sample.text, found, start, end, origin)] += 1
        if wrong := [n for n in self.answers if self.starts[n] != 1]:
            self.fault("an answer is not trained exactly once", f"messages {wrong}")

    def require(self, *codes):
        self.verdict.required.update(codes)

    def check_markers(self, samples):
        trained = Counter(
            marker
            for sample in samples
            for start, end in sample.runs
            for marker in markers_in(sample.text[start:end])
        )
        for marker, times in trained.items():
            if marker.kind not in _OF_ANSWERS or marker.message not in self.answers:
                self.fault("other text is trained", marker)
            elif times > 1:
                self.fault("text is trained twice", marker)
        for index in self.answers:
            message = self.row["messages"][index]
            written = set(markers_in(self.renderings.through(index) or ""))
            for marker in set(markers_in(message)) - set(trained):
                if marker in _essential(message):
                    self.fault("a call or answer is left out, and the row is kept", marker)
                elif marker in written and _stops_before(self.renderings.through(index), marker):
                    self.require("template_drops_data")
                elif marker in written:
                    self.fault("part of an answer is not trained", marker)
                elif marker.kind == "why" and self.can_restore(index):
                    self.fault("reasoning is not restored after <think>", marker)

    def can_restore(self, index):
        """The prompt must open reasoning, and the finished turn must have a header before it."""
        finished = self.renderings.through(index) or ""
        ends = [end for marker, _, end in find_markers(finished) if not _is_of(marker, index)]
        turn = pieces(finished[max(ends, default=0) :])
        has_header = any(map(NAMES_THE_MODEL.fullmatch, turn))
        return has_header and _opens_reasoning(self.renderings.prompt(index))

    def check_losses(self, samples):
        """Data may be missing only if the template leaves it out in every form."""
        present = {marker for sample in samples for marker in markers_in(sample.text)}
        missing = set(markers_in(self.row)) - present
        if missing:
            self.verdict.allowed.add("template_drops_data")
        # What follows the last trained answer, and an untrained one's reasoning, affect no label.
        missing = {
            marker
            for marker in missing
            if marker.message <= self.answers[-1]
            and (marker.kind != "why" or marker.message in self.answers)
        }
        garbled = any(_is_garbled(sample.text) for sample in samples)
        if missing:
            self.require("template_drops_data")
        if not (missing or garbled):
            return
        for other in self.forms:
            if other is self.renderings or not _is_usable(other, self.row):
                continue
            kept = self.kept_by(other, present | missing)
            gained = kept & missing - self.kept_by(self.renderings, missing)
            if other.form.inline_reasoning:
                # Reasoning belongs in the content only after a prompt that opens it.
                gained = {m for m in gained if _opens_reasoning(other.prompt(m.message))}
            if kept >= present and (garbled or gained) and _can_be_trained(other, self.row):
                kind = "data is garbled" if garbled else "data is dropped"
                self.fault(f"{kind}, though another form renders it", other.form)
                return

    def kept_by(self, renderings, markers):
        kept = set(markers_in(renderings.whole()))
        for index in {marker.message for marker in markers - kept} & set(self.answers):
            kept.update(markers_in(renderings.through(index) or ""))
        return kept

    def check_split(self, samples, origins):
        if len(samples) > 1:
            self.require("history_split")
        elif not samples[0].text.startswith((self.renderings.whole() or "\0").rstrip()):
            self.verdict.allowed.add("history_split")
        for sample, origin, later in zip(samples, origins, samples[1:], strict=False):
            text = sample.text[: sample.runs[-1][1]] if sample.runs else ""
            own = markers_in(text)
            if self.history == "split":
                fits = later.text.startswith(text)
            else:
                fits = own == markers_in(later.text)[: len(own)] and "rendered" in origin
                # Some templates join two answers in a row, and the first loses its stop token.
                fits = (
                    fits
                    and bool(own)
                    and _is_closed(later.text, own[-1].message, _stops_in(later.text))
                )
            if fits:
                self.fault("split without need", str(sample)[-200:])

    def check_run(self, text, found, start, end, origin):
        """Checks one trained run, and returns the index of the answer that starts in it."""
        before = [item for item in found if item[2] <= start]
        inside = [item for item in found if start <= item[1] < end]
        if any(a < edge < b for _, a, b in found for edge in (start, end)):
            self.fault("training starts or ends inside a word", text[start:end])
        latest = max((m.message for m, _, _ in before if m.kind not in ("sys", "def")), default=0)
        # Some templates write the text beside a call after the call's result.
        own = [item for item in inside if item[0].message >= latest]
        if inside and not own:
            self.verdict.allowed.update(("prompt_not_followed", "history_differs"))
            return None
        index = own[0][0].message if own else self.empty_answer(text[:start], latest)
        if index not in self.answers:
            self.fault("other text is trained", text[start:end])
            return None
        prompt, finished = self.renderings.prompt(index), self.renderings.through(index)
        if prompt is None or finished is None:
            self.fault("an answer has no prompt", f"message {index}")
            return index

        self.check_stop(text, start, own[-1][2] if own else start, end)
        for call in self.row["messages"][index].get("tool_calls", []):
            if call["function"]["name"] not in text[start:end]:
                self.fault("a trained call lacks its tool's name", text[start:end])
        if start > len(prompt) and text.startswith(prompt) and len(own) == len(inside):
            self.check_skipped(text[len(prompt) : start], index)
        elif text[:start] != prompt and len(own) == len(inside):
            self.check_start(text, start, own[0][1] if own else end, prompt, index)
        self.check_context(text, start, end, prompt, finished, index, origin)
        return index

    def empty_answer(self, context, latest):
        """Which answer a run with no markers belongs to."""
        later = [n for n in self.answers if n > latest and not self.starts[n]]
        exact = (n for n in later[:3] if self.renderings.prompt(n) == context)
        return next(exact, later[0] if later else None)

    def check_stop(self, text, start, last_marker_end, end):
        closers = [found for found in _CLOSER.finditer(text, start, end) if found.end() < end]
        if any(marker in text for marker in PART_STARTS):
            closers = [c for c in closers if c[0] not in PART_ENDS or c.start() >= last_marker_end]
            # An empty final message may follow the reasoning.
            closers = [c for c in closers if not text.startswith(PART_STARTS, c.end())]
        # If the model declares only EOS, training may go on from the template's own end to that.
        if closers and text.endswith(EOS, start, end) and closers[-1][0] != EOS:
            closers = closers[: -1 if end - closers[-1].end() <= len(EOS) + 1 else None]
        if closers:
            self.fault("training runs past a stop token", text[start:end])
        elif not text.endswith(_stops_in(text), start, end):
            self.fault("training ends without a stop token", f"{text[start:end]}⟧{text[end:][:60]}")

    def check_skipped(self, skipped, index):
        """Only a role header that the prompt lacks may lie untrained between it and the answer.

        If other prompts have a header, the model must write the one after a result itself.
        """
        first = self.renderings.prompt(self.answers[0]) or ""
        has_headers = any(map(NAMES_THE_MODEL.fullmatch, pieces(first.rpartition("x1q")[2])))
        is_the_models = has_headers and self.row["messages"][index - 1]["role"] == "tool"
        if _ends_in_header(skipped) and not is_the_models:
            self.require("prompt_not_followed")
        else:
            self.fault("the start of an answer is not trained", skipped)

    def check_start(self, text, start, first_marker, prompt, index):
        """Where the sample departs from the prompt, training starts where the two part.

        Both are read from the last marker that they share, since earlier turns may differ too.
        """
        in_prompt = {marker: end for marker, _, end in find_markers(prompt)}
        shared = [(m, end) for m, _, end in find_markers(text[:start]) if m in in_prompt]
        if not shared:
            return
        marker, anchor = shared[-1]
        asked, given = pieces(prompt[in_prompt[marker] :]), pieces(text[anchor:start])
        opening = pieces(text[start:first_marker])
        same = _alike(asked, given + opening)
        detail = f"message {index}: {text[anchor:start]}⟦{text[start:first_marker]}"
        names = [piece for piece in asked if NAMES_THE_MODEL.fullmatch(piece)]
        if names and names[-1] in opening and names[-1] not in given:
            self.fault("a role header is trained", detail)
        elif given + opening != pieces(text[anchor:first_marker]):
            self.fault("training starts or ends inside a word", detail)
        elif len(given) < same:
            self.fault("the prompt's own text is trained", detail)
        elif (skipped := "".join(given[same:]).strip()) and not (
            pieces(skipped)[-1] in asked[same:] or _ends_in_header(skipped)
        ):
            self.fault("the start of an answer is not trained", detail)

    def check_context(self, text, start, end, prompt, finished, index, origin):
        """The text before the answer is its prompt, or differs in a way that the report names."""
        context = text[:start]
        stop = pieces(text[max(start, end - 40) : end])[-1]
        # A finished chat may lack the stop token that the next turn brings.
        unclosed = text[: end - len(stop)].rstrip()
        is_as_finished = finished.startswith(text[:end]) or finished.rstrip() == unclosed
        is_restored = "reasoning_restored" in origin and not markers_in(text[end:])
        if not (is_as_finished or is_restored):
            self.verdict.allowed.add("history_differs")
        if not finished.startswith(prompt):
            self.verdict.allowed.add("prompt_not_followed")

        if context == prompt:
            if finished.startswith(prompt) and not (is_as_finished or is_restored):
                self.history_differs(index)
            return
        if finished.startswith(prompt):
            if not (is_as_finished and context.startswith(prompt)):
                self.history_differs(index)
        else:
            self.require("prompt_not_followed")
            if not (is_as_finished or is_restored) and self.history == "split":
                self.history_differs(index)

        seen = [marker for marker in markers_in(text[:end]) if not _is_of(marker, index)]
        if seen != markers_in(prompt):
            differing = ", ".join(map(str, sorted(set(seen) ^ set(markers_in(prompt)))[:4]))
            self.fault("the context is not the prompt's data", f"message {index}: {differing}")

    def history_differs(self, index):
        if self.history == "split":
            self.fault("history differs, though it is split", f"message {index}")
        else:
            self.require("history_differs")


def runs_of_one_answer(sample):
    """The sample's runs, cut where one answer's stop token touches the next answer."""
    found = find_markers(sample.text)
    for start, end in sample.runs:
        inside = [item for item in found if start <= item[1] < end]
        for (marker, _, after), (following, before, _) in pairwise(inside):
            stop = _CLOSER.search(sample.text, after, before)
            if stop and marker.message != following.message:
                yield start, stop.end()
                start = stop.end()
        yield start, end


def _stops_in(text):
    """What ends each of an answer's parts does not stop generation."""
    has_parts = any(token in text for token in PART_STARTS)
    return tuple(stop for stop in ENDS + NEXT_ROLES if not (has_parts and stop in PART_ENDS))


def _ends_in_header(text):
    return any(map(NAMES_THE_MODEL.fullmatch, pieces(text.rstrip())[-2:]))


def _is_of(marker, index):
    return marker.message == index and marker.kind in _OF_ANSWERS


def _alike(one, other):
    """The length of the longest opening that two sequences share."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))
