"""The reference labeller: the rules of docs/concepts/labels.md, in plain Python on stock Jinja.

It renders every prompt and every prefix of a chat, so its time is quadratic. The Rust core must
give the same results, and shares no rendering or comparing code with it. Read `pages`, `answers`,
`history` and `masks`, in that order.

Take the chat "Sky?", "Blue." (reasoning: "Air."), "Grass?", "Green." under Qwen3's template, with
U and A for the two headers and E for <|im_end|>. For the first answer we render:

    its prompt       U Sky? E A
    its own page     U Sky? E A ⟦<think> Air. </think> Blue. E⟧
    the whole chat   U Sky? E A ⟦Blue. E⟧ U Grass? E A <think> </think> Green. E

On each page the answer starts where its prompt ends, and runs through the first stop token after
its text. The whole chat has lost "Air.", so the first answer is trained on its own page, as a
sample of its own. The whole chat is a second sample, in which only the last answer is trained.
"""

from tokenmill._labelling.reference.history import label_chat, place_answers, render_prompt

__all__ = ["label_chat", "place_answers", "render_prompt"]
