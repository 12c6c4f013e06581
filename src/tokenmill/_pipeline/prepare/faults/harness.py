"""Answers that the user stopped or refused, and text that a harness wrote in the model's name.

These are known by the harness's fixed words, so they are found in any form of a log.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from tokenmill._base.chat import Chat, Message
from tokenmill._base.concerns import CUT_OFF_ANSWER, HARNESS_TEXT, REFUSED_CALL
from tokenmill._input.shapes.values import quoted
from tokenmill._pipeline.prepare.answers import Answer, Finding

# Claude Code adds "for tool use" if the text was finished, and only a call was stopped.
_INTERRUPTION = "[Request interrupted by user]"
# Claude Code, Codex, Gemini CLI, OpenCode, mini-swe-agent and OpenHands begin a refused call's
# result so.
_REFUSALS = (
    "The user doesn't want to proceed with this tool use",
    "The user doesn't want to take this action right now",
    "exec command rejected by user",
    "patch rejected by user",
    "[Operation Cancelled] Reason: User did not allow",
    "The user rejected permission to use this specific tool call",
    "Command not executed. The user rejected your command",
    "Commands not executed. The user rejected your command",
    "Action rejected: ",
)
# SWE-agent, Claude Code and Gemini CLI log these as answers. Each must be the whole answer.
_WRITTEN_BY_HARNESS = re.compile(
    r"""
      Exit(ing)?\ due\ to\ (
          cost\ limit | context\ window | forfeit | total\ execution\ time\ exceeded
        | multiple\ consecutive\ command\ timeouts | repeated\ format\S*\ [\w ]*errors
        | (runtime|retry|environment|unknown|format)\ error (:.*)? )
    | No\ response\ requested\. | \(no\ content\) | API\ Error:\ (\d{3}\ |Request\ |Connection\ ).*
    | Got\ it\.\ Thanks\ for\ the\ (additional\ )?context!
    """,
    re.VERBOSE | re.DOTALL,
)


def harness_texts(answers: Sequence[Answer]) -> Iterator[Finding]:
    for answer in answers:
        if _WRITTEN_BY_HARNESS.fullmatch(answer.text) and not answer.message.tool_calls:
            detail = f"message {answer.number} is the harness's {quoted(answer.text)}"
            yield Finding(HARNESS_TEXT, answer.row, detail, answer)


def stopped_by_user(chats: Mapping[int, Chat], answers: Sequence[Answer]) -> Iterator[Finding]:
    for answer in answers:
        messages, calls = chats[answer.row].messages, answer.message.tool_calls
        # An agent that writes its commands as text gets their results as a user's message.
        for reply in messages[answer.number : answer.number + max(len(calls), 1)]:
            if reply.role == "assistant":
                break
            if (text := _first_text(reply)).startswith(_REFUSALS):
                detail = f"the user refused a call of message {answer.number}"
                yield Finding(REFUSED_CALL, answer.row, detail, answer)
                break
            if not calls and text.startswith(_INTERRUPTION):
                detail = f"the user interrupted message {answer.number}"
                yield Finding(CUT_OFF_ANSWER, answer.row, detail, answer)


def _first_text(message: Message) -> str:
    content = message.content or ""
    return content if isinstance(content, str) else content[0]
