format_version: 1
model: model
max_length: 128
overflow: window
window_context: 0.3
pack: true
keep_column: [task_id=task.id, task.tags]
where: reward == 1
drop: [empty_answer]
near_dedupe: true
near_threshold: 0.9
merge_prefixes: true
validation: 1
validation_by: task.id
sources:
  - path: chats.jsonl
  - path: calls.jsonl
    template: chatml
    untrained: [reasoning]
    max_tool_result: 20
