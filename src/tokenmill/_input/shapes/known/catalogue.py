"""Every shape, by the name that --schema takes."""

from tokenmill._input.shapes.known.alpaca import ALPACA
from tokenmill._input.shapes.known.completion import COMPLETION
from tokenmill._input.shapes.known.messages import MESSAGES, SHAREGPT
from tokenmill._input.shapes.known.preference import PREFERENCE
from tokenmill._input.shapes.known.qa import QA
from tokenmill._input.shapes.known.raft import RAFT
from tokenmill._input.shapes.known.telechat import TELECHAT
from tokenmill._input.shapes.known.text import TEXT
from tokenmill._input.shapes.known.xtuner import XTUNER

SHAPES = {
    shape.name: shape
    for shape in (
        MESSAGES,
        SHAREGPT,
        ALPACA,
        COMPLETION,
        QA,
        TELECHAT,
        XTUNER,
        RAFT,
        TEXT,
        PREFERENCE,
    )
}
