"""Knows the folders that agents and harnesses leave, in which only some files are logs."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tokenmill._base.errors import TokenmillError
from tokenmill._input.files.compression import decompressed
from tokenmill._input.files.file import File, opened, reaching
from tokenmill._input.files.stores import Remote
from tokenmill._input.files.streams import Stream

_MOST_BYTES = 256 << 20
_ID = r"[0-9a-f]{8}-[0-9a-f-]{27}"
_JSON = r"\.jsonl?(?:\.\w+)?"
_CLAUDE_SESSION = rf"{_ID}(?:\.jsonl(?:\.\w+)?|/(?:subagents|tool-results)/.*)"
_SETTINGS = r"(?:history|session_index|auth|version|settings[\w.]*|config|\w+[-_]cache)\.jsonl?"
# Each layout has the path of a log, from some folder, and the paths from there that are no logs.
_LAYOUTS = [
    (rf"(.*/|){log}", others)
    for log, others in {
        # Claude Code.
        _CLAUDE_SESSION: rf"{_ID}/(?!(?:.*/)?agent-[\w-]+\.jsonl).*|memory/.*|sessions-index\.json",
        rf"agent-[\w-]+{_JSON}": r"agent-[\w-]+\.meta\.json|journal\.jsonl",
        rf"projects/[^/]+/{_CLAUDE_SESSION}": (
            rf"{_SETTINGS}|(?:todos|tasks|teams|plugins|skills|statsig|debug|file-history|cache"
            r"|shell-snapshots|telemetry|sessions|ide|paste-cache|backups)/.*"
        ),
        # Codex.
        rf"(?:sessions/\d+/\d+/\d+|archived_sessions)/rollout-[^/]*{_JSON}": (
            rf"{_SETTINGS}|(?:log|skills|plugins|cache|shell_snapshots|memories|tmp)/.*"
        ),
        # Gemini CLI.
        rf"chats/session-[^/]*{_JSON}": r"logs\.json|checkpoint.*|tool-outputs/.*",
        # A job of Harbor's, where a trial that failed has no trajectory, and one trial.
        r"[^/]+/(?:steps/[^/]+/)?agent/trajectory\.json": (
            r"(?:[^/]+/)?(?:config|results?|lock)\.json|[^/]+/exception\.txt"
            r"|[^/]+/(?:steps/[^/]+/)?(?:verifier/|artifacts/|(?:user-)?agent/(?!trajectory[^/]*$)).*"
        ),
        r"agent/trajectory\.json": (
            r"(?:config|results?|lock)\.json|exception\.txt"
            r"|(?:verifier/|artifacts/|(?:user-)?agent/(?!trajectory[^/]*$)).*"
        ),
        # SWE-agent and mini-swe-agent.
        r"[^/]*\.traj(?:\.json)?": r"(?:preds|results)\.json",
        r"[^/]+/[^/]*\.traj(?:\.json)?": r"(?:preds|results)\.json",
        # The OpenHands SDK. A conversation's first event stands for all of them.
        r"event-00000-[^/]*\.json": r"event-(?!00000-)\d+-[^/]*\.json",
        r"events/event-00000-[^/]*\.json": r"(?:base_state|meta|TASKS)\.json|observations/.*",
        # Inspect.
        r"(?:[^/]*\.eval|\d{4}-\d\d-\d\dT[^/]*\.json)": r"(?:logs|listing|eval-set)\.json",
        # ChatGPT's export.
        r"conversations(?:-\d+)?\.json": (
            r"(?:user|user_settings|message_feedback|model_comparisons|shared_conversations|sora"
            r"|shopping|group_chats|export_manifest)\.json|textdocs/.*|file[-_]\w{16,}[^/]*"
        ),
    }.items()
]
# This passes over most files at a fraction of the layouts' cost.
_MAY_BE_A_LOG = re.compile(
    rf"{_ID}|agent[-/]|rollout-|session-|\.traj|event-0|\.eval|\d\dT|conversations"
)


def sort_files(names: Sequence[str]) -> tuple[set[str], set[str]]:
    """Return the names that are logs in a known layout, and those that were saved beside them."""
    paths = {name: name.partition("::")[0].replace("\\", "/") for name in names}
    logs: set[str] = set()
    others_under: dict[str, set[re.Pattern[str]]] = {}
    for name, path in paths.items():
        for log, others in _LAYOUTS if _MAY_BE_A_LOG.search(path) else ():
            if found := re.fullmatch(log, path):
                logs.add(name)
                others_under.setdefault(found[1], set()).add(re.compile(others))
    beside = set()
    for name, path in paths.items() if logs else ():
        for start in (0, *(slash.end() for slash in re.finditer("/", path))):
            if any(others.fullmatch(path, start) for others in others_under.get(path[:start], ())):
                beside.add(name)
    return logs - beside, beside


def read_beside(file: File, pattern: str) -> list[bytes]:
    """Read the files that match a pattern from this file's folder, in the order of their names."""
    if isinstance(file.location, Path):
        folder = file.location.parent
        found: list[Path | str] = [*filter(Path.is_file, folder.glob(pattern))]
    elif file.location and not file.location.startswith("http"):
        first, link, outer = file.location.partition("::")
        scheme, _, path = first.partition("://")
        url = f"{scheme}://{posixpath.normpath(f'{path}/../{pattern}')}{link}{outer}"
        found = []
        # A store may let us read the log and nothing above it.
        with suppress(TokenmillError), reaching(url):
            found = [info.name for info in Remote(url).matches(url) if not info.is_folder]
    else:
        return []
    contents, left = [], _MOST_BYTES
    for location in sorted(found, key=lambda each: (len(str(each)), str(each))):
        with opened(File(str(location), file.reading, location)) as handle:
            contents.append(decompressed(Stream(handle.read), str(location)).read(left + 1))
        if (left := left - len(contents[-1])) < 0:
            raise TokenmillError(
                f"{file.name}: the run's other files are over the limit of {_MOST_BYTES >> 20} MB",
                "Move the run out of the folder.",
            )
    return contents
