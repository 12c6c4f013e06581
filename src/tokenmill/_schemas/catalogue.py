"""Every shape, by the name that --schema takes."""

from tokenmill._schemas.alpaca import ALPACA
from tokenmill._schemas.completion import COMPLETION
from tokenmill._schemas.messages import MESSAGES, SHAREGPT
from tokenmill._schemas.preference import PREFERENCE
from tokenmill._schemas.qa import QA
from tokenmill._schemas.raft import RAFT
from tokenmill._schemas.telechat import TELECHAT
from tokenmill._schemas.text import TEXT
from tokenmill._schemas.xtuner import XTUNER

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
