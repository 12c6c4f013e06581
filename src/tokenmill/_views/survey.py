"""What `tokenmill template` prints."""

from tokenmill._base.passage import Stretch
from tokenmill._inspect.survey import Finding, Survey
from tokenmill._views.passage import passage_lines
from tokenmill._views.terminal import Terminal

_QUIET_QUIRKS = {
    "history_split": "the template rewrites earlier turns, so a chat becomes several samples.",
    "stop_token_added": "the template writes no stop token after the last answer, so one is added.",
    "reasoning_restored": "the template removes all reasoning, so it is put back after <think>.",
}


def survey_lines(survey: Survey, terminal: Terminal) -> list[str]:
    key = terminal.styled("underlined", "trained") if terminal.has_colour else "in ⟦brackets⟧"
    lines = [terminal.styled("A chat as it is trained", "bold") + f" (trained text is {key})", ""]
    shown = next(filter(None, (survey.chats[name].samples for name in ("multi-turn", "plain"))), [])
    for sample in shown:
        lines += [*passage_lines((Stretch(s.text, s.trained) for s in sample), terminal), ""]

    fast = f"yes: the Rust core runs the template, and text is encoded by {survey.encoder}"
    facts = [
        ("Stop tokens", " ".join(survey.stop_tokens)),
        ("Fast path", fast if survey.fast_path else "no: rows take the slower reference labeller"),
        *(("Warning", warning) for warning in survey.warnings),
    ]
    said: set[str] = set()
    for name, finding in survey.chats.items():
        notes = [note for note in _notes(finding) if note not in said]
        said.update(_notes(finding) if finding.refusal is None else ())
        label = f"{name.capitalize()} chats".replace("Tools", "Tool")
        usual = "as above" if _notes(finding) else "trained as at inference"
        facts += [("" if at else label, note) for at, note in enumerate(notes or [usual])]
    width = max(len(label) for label, _ in facts) + 2
    return lines + [
        terminal.styled(k.ljust(width), "bold") + terminal.wrapped(v, width, width)
        for k, v in facts
    ]


def _notes(finding: Finding) -> list[str]:
    if finding.refusal:
        return [f"refused: {finding.refusal}"]
    return [message or _QUIET_QUIRKS[code] for code, message in finding.quirks.items()]
