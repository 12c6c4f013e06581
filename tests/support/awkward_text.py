"""Text that is likely to trip a template or a tokenizer."""

from hypothesis import strategies as st

WHITESPACE = [" ", "  ", "\n", "\n\n", "\t", "\r\n", "\u2028", "\u3000", "\xa0"]
LETTERS = ["a", "Hi", "é", "e\u0301", "\u0301", "你好", "한", "𠜎", "👩\u200d👧", "7", "1234", "."]
LOOK_ALIKES = [
    *("<think>", "</think>", "<tool_response>", "</tool_response>", "<tool_call>", "/nothink"),
    *("<|im_end|>", "<|im_start|>assistant\n", "<|eot_id|>", "<end_of_turn>", "<|user|>", "</s>"),
    *("[INST]", "Assistant:", "assistant", "<|", "<", ">", "{{ x }}", "{}", "%s", "\\", '"', "'"),
    *("▁", "\U00040000", "\U000e1000"),
]

awkward_text = st.lists(st.sampled_from(WHITESPACE + LETTERS + LOOK_ALIKES), max_size=5).map(
    "".join
)
