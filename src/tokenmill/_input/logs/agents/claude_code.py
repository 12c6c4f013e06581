"""Claude Code's session file: a tree of events, in which each names its parent.

The branch that was kept ends at the last message. Each block of an answer is an event of its own,
and parallel calls fork the tree, so an answer's other blocks and results are found by their ids:

    user ── text ── call 1 ─┬─ call 2 ── result 2
                            └─ result 1 ── next answer

A compaction starts a new tree, and so does each subagent.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from tokenmill._base.concerns import Concern
from tokenmill._input.logs.run import Gap, Json, LogChat, LogFormat, Run, ended
from tokenmill._input.shapes.apis import anthropic
from tokenmill._input.shapes.columns import column_value

_MISSING_EVENTS = Concern(
    "missing_events",
    "the event follows one that is not in the log, so the chat may lack some of what the model "
    "saw. Use the whole file, as Claude Code saved it.",
    "line",
)


class _Message(Struct):
    id: str | None = None
    model: str | None = None
    content: str | list[Json] = ""
    stop_reason: object = None


class _Attachment(Struct):
    type: str | None = None
    prompt: Any = None
    filename: Any = None
    content: Any = None


class _Segment(Struct, rename="camel"):
    head_uuid: str
    anchor_uuid: str
    tail_uuid: str


class _Compaction(Struct, rename="camel"):
    preserved_segment: _Segment | None = None


class _Event(Struct, rename="camel", eq=False):
    type: str | None = None
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    message: _Message | str | None = None
    attachment: _Attachment | None = None
    # Recent versions log the text that the model was shown for an attachment.
    rendered: list[Json] | str | None = None
    compact_metadata: _Compaction | None = None


class _Node:
    def __init__(self, line: int, event: _Event, parent: "_Node | None") -> None:
        self.line, self.event, self.parent = line, event, parent
        self.root: _Node = parent.root if parent else self
        message = event.message if isinstance(event.message, _Message) else _Message()
        self.model, self.answer_id = message.model, message.id or event.uuid
        self.stop_reason = message.stop_reason
        # The role is None unless the model saw or wrote this event.
        self.role, content = None, message.content
        if event.attachment and event.rendered:
            self.role, content = "user", _rendered(event.rendered)
        elif event.attachment and event.attachment.type == "queued_command":
            self.role, content = "user", event.attachment.prompt
        elif event.attachment and event.attachment.type == "file":
            self.role, content = "user", _attached_file(event.attachment)
        elif event.type in ("user", "assistant") and not self.is_synthetic:
            self.role = event.type
        self.blocks = _as_blocks(content)

    @property
    def is_synthetic(self) -> bool:
        """Claude Code logs its own notices, such as API errors, as answers."""
        return self.model == "<synthetic>" or bool(self.event.is_api_error_message)


def _rendered(rendered: list[Json] | str) -> list[Json] | str:
    if isinstance(rendered, str):
        return rendered
    contents = [piece.get("content") for piece in rendered]
    if all(isinstance(content, str) for content in contents):
        return "\n".join(map(str, contents))
    return [block for content in contents for block in _as_blocks(content)]


def _attached_file(attachment: _Attachment) -> list[Json] | str:
    """An earlier version's log has the file that the user named, but not the words around it."""
    if isinstance(text := column_value(attachment.content, "file.content"), str):
        return f"{attachment.filename}\n{text}"
    return [Gap("an attached file that is not text")]


def _as_blocks(content: object) -> list[Json]:
    if isinstance(content, list):
        return [block for block in content if isinstance(block, dict)]
    return [{"type": "text", "text": content}] if content else []


def _fits(event: Json) -> bool:
    if event.keys() >= {"parentUuid", "uuid", "type"}:
        return "sessionId" in event or "isSidechain" in event
    if event.keys() >= {"uuid", "sessionId", "type", "message"}:
        return True
    kind = event.get("type")
    return kind in ("file-history-snapshot", "queue-operation") or (
        kind == "summary" and "leafUuid" in event
    )


def _read(run: Run) -> None:
    nodes = _nodes(run)
    tree, used = _Trees(nodes), set[_Node]()
    sessions = _sessions(run, nodes)
    for leaf in tree.kept_leaves():
        carried, own = tree.branch(leaf)
        line = next(node.line for node in carried + own if node.role and node.root is leaf.root)
        context, messages = tree.messages(carried, used), tree.messages(own, used)
        parent = leaf.root.event.parent_uuid
        if parent and parent not in nodes and not _opens_a_chat(own):
            context.insert(0, Gap("the start of the chat, which is not in the log"))
        is_side_chain, fields = bool(leaf.event.is_sidechain), sessions[leaf.root.event.session_id]
        run.chats.append(
            LogChat(line, messages, anthropic.messages, context, None, is_side_chain, 0, fields)
        )
    run.fields |= next(iter(sessions.values()), {})
    for node in nodes.values():
        if node not in used:
            _count(run, node)


def _sessions(run: Run, nodes: dict[str, _Node]) -> dict[str | None, Json]:
    """Return the fields of each session, since `cat` may have joined several files."""
    names = {"session_id": "sessionId", "git_branch": "gitBranch", "agent_id": "agentId"}
    names |= {"cwd": "cwd", "version": "version", "timestamp": "timestamp"}
    logged, sessions = dict(run.logged), dict[str | None, Json]()
    for node in nodes.values():
        if (session := node.root.event.session_id) not in sessions:
            sessions[session] = {field: logged[node.line].get(key) for field, key in names.items()}
            sessions[session]["model"] = None
        fields = sessions[session]
        if node.role == "assistant" and not (node.event.is_sidechain and fields["model"]):
            fields["model"] = node.model
    return sessions


def _opens_a_chat(branch: list[_Node]) -> bool:
    """A resumed session names a parent in another file, though it starts from a summary."""
    return any(map(_starts_afresh, branch[:2]))


def _nodes(run: Run) -> dict[str, _Node]:
    nodes: dict[str, _Node] = {}
    # This has the latest event of the main chain, and of each subagent.
    latest: dict[object, _Node] = {}
    has_parents = any(logged.get("parentUuid") for _, logged in run.logged)
    for line, event in run.each(_Event):
        if event.uuid is None or event.uuid in nodes:
            run.count(event.type if event.uuid is None else "repeated")
            continue
        chain = event.is_sidechain and (event.agent_id or True)
        parent = nodes.get(event.parent_uuid or "")
        if parent is None and event.parent_uuid:
            run.concerns.append((_MISSING_EVENTS, line))
            parent = latest.get(chain or None)
        elif not has_parents and event.subtype != "compact_boundary":
            # A tool that rewrote the log dropped the links, so the file's order is all there is.
            before = latest.get(chain or None)
            parent = before if before and before.event.session_id == event.session_id else None
        if parent and bool(parent.event.is_sidechain) != bool(chain):
            parent = None
        nodes[event.uuid] = latest[chain or None] = _Node(line, event, parent)
    return nodes


def _count(run: Run, node: _Node) -> None:
    event = node.event
    if node.role or node.is_synthetic:
        run.count(event.type, "abandoned" if node.role else "synthetic")
    else:
        run.count(event.type, event.attachment.type if event.attachment else event.subtype)


class _Trees:
    def __init__(self, nodes: dict[str, _Node]) -> None:
        self._nodes = nodes
        self._pieces: defaultdict[object, list[_Node]] = defaultdict(list)
        # This maps a call's id to its latest result, with that result's event.
        self._results: dict[str, tuple[_Node, Json]] = {}
        for node in nodes.values():
            if node.role == "assistant":
                self._pieces[node.root, node.answer_id].append(node)
            self._results |= _results_in([node])

    def kept_leaves(self) -> list[_Node]:
        """Return the last message of each chat, in the order in which the chats began."""
        last = {node.root: node for node in self._nodes.values() if node.role}
        compacted = {node.root for node in self._nodes.values() if _starts_afresh(node)}
        for node in self._nodes.values():
            # A compaction names the event that it followed, which may not be the tree's latest.
            before = self._nodes.get(node.event.logical_parent_uuid or "")
            if before and (leaf := next((n for n in _upwards(before) if n.role), None)):
                last[leaf.root] = leaf
        kept: list[_Node] = []
        for root in sorted(last, key=lambda root: root.line):
            if not (root.event.is_sidechain or root in compacted):
                # Editing the first prompt starts the session again, and abandons all of it.
                kept = [leaf for leaf in kept if not _is_main(leaf, root.event.session_id)]
            kept.append(last[root])
        return kept

    def branch(self, leaf: _Node) -> tuple[list[_Node], list[_Node]]:
        """Return the events that a compaction carried over to this chat, and the chat's own."""
        own = list(_upwards(leaf))[::-1]
        compaction = leaf.root.event.compact_metadata
        if not (segment := compaction and compaction.preserved_segment):
            return [], own
        tail, anchor = self._nodes.get(segment.tail_uuid), self._nodes.get(segment.anchor_uuid)
        earlier = list(_upwards(tail))[::-1] if tail else []
        head = self._nodes.get(segment.head_uuid)
        if head not in earlier or anchor not in own[:-1]:
            return [], own
        after = own.index(anchor) + 1
        return own[:after] + earlier[earlier.index(head) :], own[after:]

    def messages(self, branch: list[_Node], used: set[_Node]) -> list[Json]:
        """Return messages in Anthropic's form. Each answer is whole, and its results follow it."""
        messages: list[Json] = []
        on_branch = _results_in(branch)
        seen_answers, seen_calls = set(), set()
        for node in branch:
            if node.role == "user":
                used.add(node)
                if rest := [b for b in node.blocks if _call_id(b) not in seen_calls]:
                    is_gap = type(rest[0]) is Gap
                    messages.append(rest[0] if is_gap else {"role": "user", "content": rest})
            elif node.role and node.answer_id not in seen_answers:
                seen_answers.add(node.answer_id)
                pieces = self._pieces[node.root, node.answer_id]
                blocks = [block for piece in pieces for block in piece.blocks]
                # An answer that was interrupted while it was thinking has nothing to train.
                if all(block.get("type") in ("thinking", "redacted_thinking") for block in blocks):
                    continue
                calls = [str(b.get("id")) for b in blocks if b.get("type") == "tool_use"]
                results = [r for c in calls if (r := on_branch.get(c) or self._results.get(c))]
                seen_calls.update(calls)
                used.update(pieces, (holder for holder, _ in results))
                stop_reason = next(filter(None, (p.stop_reason for p in reversed(pieces))), None)
                messages.append(ended({"role": "assistant", "content": blocks}, stop_reason))
                if results:
                    messages.append({"role": "user", "content": [block for _, block in results]})
        return messages


def _upwards(node: _Node | None) -> Iterator[_Node]:
    while node:
        yield node
        node = node.parent


def _starts_afresh(node: _Node) -> bool:
    return node.event.subtype == "compact_boundary" or bool(node.event.is_compact_summary)


def _is_main(node: _Node, session_id: str | None) -> bool:
    return not node.event.is_sidechain and node.root.event.session_id == session_id


def _call_id(block: Json) -> str | None:
    """Return the id of the call that this block is the result of."""
    return str(block.get("tool_use_id")) if block.get("type") == "tool_result" else None


def _results_in(nodes: Iterable[_Node]) -> dict[str, tuple[_Node, Json]]:
    pairs = ((node, block) for node in nodes if node.role == "user" for block in node.blocks)
    return {call: (node, block) for node, block in pairs if (call := _call_id(block))}


FORMAT = LogFormat("claude_code", "Claude Code", True, _fits, _read, inherits=True)
