"""What `tokenmill template` prints."""

import json

from tokenmill._base.concerns import DEPARTURES
from tokenmill._base.passage import Stretch
from tokenmill._inspect.survey import Finding, Survey
from tokenmill._views.passage import passage_lines
from tokenmill._views.terminal import Terminal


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
    for name, value in survey.thinking_switch.items():
        text = f"off by default, and {name}={json.dumps(value)} for a chat that has reasoning"
        facts.append(("Thinking", text))
    for at, code in enumerate(survey.adaptations):
        facts.append(("" if at else "Adapts chats", f"{code}: {DEPARTURES[code]}"))
    said: dict[str, str] = {}
    for name, finding in survey.chats.items():
        notes = [note for note in _notes(finding) if note not in said]
        label = f"{name.capitalize()} chats".replace("Tools", "Tool")
        earlier = [said[note] for note in _notes(finding) if note in said]
        usual = f"as for {earlier[0].lower()}" if earlier else "trained as at inference"
        said |= dict.fromkeys(notes if finding.refusal is None else (), label)
        facts += [("" if at else label, note) for at, note in enumerate(notes or [usual])]
    width = max(len(label) for label, _ in facts) + 2
    return lines + [
        terminal.styled(k.ljust(width), "bold") + terminal.wrapped(v, width, width)
        for k, v in facts
    ]


def _notes(finding: Finding) -> list[str]:
    if finding.refusal:
        return [f"refused: {finding.refusal}"]
    return [message or f"{DEPARTURES[code]}." for code, message in finding.quirks.items()]
