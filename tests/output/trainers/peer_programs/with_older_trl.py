"""Runs each set of lines under an older TRL, and gives the first step's loss."""

import json
import sys
from functools import partial
from pathlib import Path

import trl
from transformers import AutoModelForCausalLM

request = json.loads(sys.argv[1])
trl.SFTConfig = partial(trl.SFTConfig, **request["arguments"])
losses = []
for lines in request["lines"]:
    exec(lines, names := {"model": AutoModelForCausalLM.from_pretrained(request["model"])})
    losses.append(names["trainer"].train().training_loss)
Path(sys.argv[2]).write_text(json.dumps(losses))
