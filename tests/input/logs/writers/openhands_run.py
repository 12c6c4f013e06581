"""Runs OpenHands' own agent with a scripted model, and saves what that model was sent."""

import json
import os
import sys
from pathlib import Path

os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENHANDS_SUPPRESS_BANNER": "1"}

from litellm import ModelResponse
from openhands.sdk import LLM, Agent, Conversation

folder = Path(sys.argv[1])


def call(number, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{number:012}", "type": "function", "function": function}


SCRIPT = [
    {
        "content": "Two things to weigh.",
        "reasoning_content": "Moon and wind.",
        "tool_calls": [call(1, "think", thought="Moon."), call(2, "think", thought="Wind.")],
    },
    {"content": None, "tool_calls": [call(3, "no_such_tool")]},
    {"content": "High at noon."},
    {"content": "Low at six."},
]


def scripted(self, *, messages, **options):
    sent = {"messages": messages, "tools": options["tools"]}
    (folder / "sent.json").write_text(json.dumps(sent))
    message = {"role": "assistant", **SCRIPT.pop(0)}
    return ModelResponse(choices=[{"message": message, "finish_reason": "stop"}], model="gpt-4o")


LLM._transport_call = scripted
llm = LLM(
    model="gpt-4o",
    api_key="none",
    log_completions=True,
    log_completions_folder=str(folder / "completions"),
)
conversation = Conversation(
    Agent(llm=llm, tools=[]),
    workspace=str(folder / "work"),
    persistence_dir=str(folder / "conversations"),
    visualizer=None,
)
for question in ("Tide at Oban?", "And the low?"):
    conversation.send_message(question)
    conversation.run()
