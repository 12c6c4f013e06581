"""What the published models' special tokens mean. tokenmill has no such list: it must infer them.

The templates come without their tokenizers, so these are known by their spelling.
"""

import re

BOS, EOS = "<s>", "</s>"

SPECIAL = re.compile(
    r"""<[|｜][^<>\s'"{}]+> | <[^<>\s'"{}]+\|> | <\w+_of_\w+> | \[\|\w+\|\]
    | \[/?(?:INST|TOOL_\w+|ARGS|THINK|CALL_ID|SYSTEM_PROMPT|AVAILABLE_TOOLS)\]
    | <seed:[be]os> | \[e~\[ | \]~b\] | \]~!b\[ | <SPECIAL_\d+> | <reserved_\d+> | <_[a-z]+>
    | </assistant> | <sep> | <用户> | <AI> | </?s>""",
    re.VERBOSE,
)

# Tokens that end a model's turn.
ENDS = [
    *("<|im_end|>", "<|eot_id|>", "<|eot|>", "<end_of_turn>", "<turn|>", "<|END_OF_TURN_TOKEN|>"),
    *("<｜end▁of▁sentence｜>", "<|return|>", "<|call|>", "<end_of_utterance>", "</assistant>"),
    *("<|content_model_end_sampling|>", "<|assistant_end|>", "<seed:eos>", "<|message_sep|>"),
    *("<|ifm|im_end|>", "<|end_of_msg|>", "<end_of_sentence>", "[e~[", "<SPECIAL_12>", "<sep>"),
    *("<|end_of_text|>", "<|role_end|>", "<｜hy_eos:opensource｜>", "[|endofturn|]", "<|EOT|>"),
    *("<|end_of_sentence|>", "<｜hy_place▁holder▁no▁2｜>", "<_end>", "<|eom_id|>", "<|calls|>"),
    *("<|end_of_turn|>", "<|tools_suffix|>", "<|end|>", "<|eom|>", "<|endoftext|>", EOS),
]
# Where a template has one of these, an answer is several messages, and PART_ENDS end each of them.
PART_STARTS = ("<|start|>", "<|begin|>")
PART_ENDS = ("<|end|>", "<|eom|>")

# Tokens that open the turn of a user or a tool. They stop an answer that nothing else closes.
NEXT_ROLES = [
    *("<|user|>", "<|observation|>", "<|tool_response>", "<｜User｜>", "<｜tool▁outputs▁begin｜>"),
    *("<|user_start|>", "<|begin_user|>", "<|begin_tool_result|>", "<reserved_106>", "<用户>"),
]

# The piece of a generation prompt that names the model's role.
NAMES_THE_MODEL = re.compile(
    r"(?i).*(assistant|chatbot).*|model|ai|<AI>|<\|(message_)?model\|>|<\|Bot\|>|<_bot>|\[/INST\]"
    r"|<reserved_107>|<\|role_sep\|>"
)

_PIECE = re.compile(rf"{SPECIAL.pattern} | </?[\w:]+> | [A-Za-z]+ | .", re.VERBOSE | re.DOTALL)


def pieces(text):
    """Special tokens, tags, words and single characters: training never starts inside one."""
    return _PIECE.findall(text)
