"""The chat formats of LLaMA-Factory 0.7.1, which differ in spacing from the models' own.

LLaMA-Factory encodes each piece of a message on its own, so the ids depend on where pieces end.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Format:
    # In `question`, `system` and `result`, {} stands for the message's content.
    question: str
    system: str = "{}"
    # For a tool's result. None means the same as `question`.
    result: str | None = None
    between_turns: str = ""
    starts_with_bos: bool = False
    # Llama 2 starts each question with BOS, and has the system text inside the first.
    is_llama2: bool = False
    # What ends an answer in place of the tokenizer's EOS.
    stop_token: str | None = None
    efficient_eos: bool = False
    # None where LLaMA-Factory has a long prompt, which tokenmill does not copy.
    default_system: str | None = ""


def _with_headers(opening: str, closing: str, answerer: str = "assistant") -> Format:
    def turn(role: str) -> str:
        return opening.format(role) + "{}" + closing

    prompt = opening.format(answerer)
    return Format(turn("user") + prompt, turn("system"), turn("tool") + prompt)


_HELPFUL = "You are a helpful assistant."
_CHATML = replace(
    _with_headers("<|im_start|>{}\n", "<|im_end|>\n"), between_turns="\n", stop_token="<|im_end|>"
)

FORMATS = {
    "alpaca": Format(
        "### Instruction:\n{}\n\n### Response:\n", between_turns="\n\n", default_system=None
    ),
    "baichuan2": Format("<reserved_106>{}<reserved_107>", efficient_eos=True),
    "deepseek": Format("User: {}\n\nAssistant:", starts_with_bos=True),
    "default": Format("Human: {}\nAssistant: ", "{}\n", between_turns="\n"),
    "gemma": replace(
        _with_headers("<start_of_turn>{}\n", "<end_of_turn>\n", "model"),
        system="{}",
        between_turns="<end_of_turn>\n",
        starts_with_bos=True,
        efficient_eos=True,
    ),
    "llama2": Format(
        "[INST] {} [/INST]", "<<SYS>>\n{}\n<</SYS>>\n\n", is_llama2=True, default_system=None
    ),
    "llama3": replace(
        _with_headers("<|start_header_id|>{}<|end_header_id|>\n\n", "<|eot_id|>"),
        starts_with_bos=True,
        stop_token="<|eot_id|>",
        default_system=_HELPFUL,
    ),
    "mistral": Format(" [INST] {} [/INST]", starts_with_bos=True),
    "qwen": replace(_CHATML, default_system=_HELPFUL),
    "vicuna": Format("USER: {} ASSISTANT:", default_system=None),
    "yi": replace(_CHATML, system="{}", result=None),
}
