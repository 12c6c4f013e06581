"""Records a call to a model with OpenTelemetry's own packages, in both of their JSON forms."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.util.genai import types

asked = [
    types.InputMessage("user", [types.Text("Tide?")]),
    types.InputMessage("assistant", [types.ToolCallRequest({"port": "Oban"}, "tide", "c")]),
    types.InputMessage("tool", [types.ToolCallResponse("high", "c")]),
]
said = types.OutputMessage("assistant", [types.Reasoning("Hm."), types.Text("High.")], "stop")
attributes = {
    "gen_ai.operation.name": "chat",
    "gen_ai.system_instructions": json.dumps([asdict(types.Text("Be brief."))]),
    "gen_ai.input.messages": json.dumps(list(map(asdict, asked))),
    "gen_ai.output.messages": json.dumps([asdict(said)]),
}
provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
with (tracer := provider.get_tracer("test")).start_as_current_span("agent"):
    tracer.start_span("chat", attributes=attributes).end()
spans = exporter.get_finished_spans()
Path(sys.argv[1], "otlp.json").write_text(MessageToJson(encode_spans(spans)))
Path(sys.argv[1], "printed.jsonl").write_text("\n".join(s.to_json(indent=None) for s in spans))
