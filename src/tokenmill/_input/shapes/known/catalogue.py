"""Every shape, by the name that --schema takes."""

from tokenmill._input.shapes.known.alpaca import ALPACA
from tokenmill._input.shapes.known.api import API
from tokenmill._input.shapes.known.completion import COMPLETION
from tokenmill._input.shapes.known.exchanges import EXCHANGES, XTUNER
from tokenmill._input.shapes.known.message_list import AGENT_LOG, MESSAGES, SHAREGPT
from tokenmill._input.shapes.known.preference import PREFERENCE, SWIFT_PREFERENCE
from tokenmill._input.shapes.known.qa import QA
from tokenmill._input.shapes.known.raft import RAFT
from tokenmill._input.shapes.known.telechat import TELECHAT
from tokenmill._input.shapes.known.text import TEXT
from tokenmill._input.shapes.known.tokens import TOKENS
from tokenmill._input.shapes.known.transcript import TRANSCRIPT
from tokenmill._input.shapes.known.xlam import XLAM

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
        SWIFT_PREFERENCE,
        EXCHANGES,
        XLAM,
        API,
        AGENT_LOG,
        TRANSCRIPT,
        TOKENS,
    )
}
