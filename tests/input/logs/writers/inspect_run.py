"""Runs an evaluation in Inspect with a scripted model, once for each of its log formats."""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ContentReasoning, ContentText, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes, model_graded_qa
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import ToolError, tool


@tool
def tide():
    async def execute(port: str):
        """Give the state of the tide at a port.

        Args:
            port: The port's name.
        """
        if port == "Nowhere":
            raise ToolError("No such port.")
        return "The tide is high. " * 20

    return execute


def scripted(messages, *_):
    last = messages[-1]
    if "GRADE" in last.text:
        output = ModelOutput.from_content("mock", "A judge wrote this. GRADE: C")
    elif last.role == "user":
        output = ModelOutput.for_tool_call("mock", "tide", {"port": last.text}, content="Looking.")
    elif last.error:
        output = ModelOutput.from_content("mock", "I cannot fi", stop_reason="max_tokens")
    else:
        hidden = ContentReasoning(reasoning="Q0lQSEVS", redacted=True, summary="Read it.")
        output = ModelOutput.from_content("mock", [hidden, ContentText(text="It is high.")])
    # Without this, Inspect downloads a vocabulary to count the tokens.
    output.usage = ModelUsage()
    return output


for log_format in ("eval", "json"):
    task = Task(
        [Sample("Oban", target="high"), Sample("Nowhere", target="low")],
        solver=[system_message("Be brief."), use_tools(tide()), generate()],
        scorer=[includes(), model_graded_qa()],
    )
    model = get_model("mockllm/model", custom_outputs=scripted)
    eval(task, model, log_dir=f"{sys.argv[1]}/{log_format}", log_format=log_format, display="none")
