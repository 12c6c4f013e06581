format_version: 1
model: /moved/model
sources:
- path: /moved/chats.jsonl
  name: chats.jsonl
  split: train
- path: /moved/calls.jsonl
  name: calls.jsonl
  split: train
  template: chatml
  untrained:
  - reasoning
  max_tool_result: 20
trainer: trl
format: arrow
pad: null
keep_column:
- task_id=task.id
- task.tags
pixels: false
pack: true
force_pack: false
sample_multiple: 1
validation: 1.0
validation_by: task.id
dedupe: false
near_dedupe: true
near_threshold: 0.9
merge_prefixes: true
shuffle: false
seed: 0
max_invalid: 0.01
exclude: []
drop:
- empty_answer
verify: false
strict: false
max_length: 128
overflow: window
template: null
template_arg: {}
date: '2025-01-01'
system: null
train_on: assistant
untrained: []
max_tool_result: null
window_context: 0.3
history: auto
control_text: auto
keep_token: []
no_bos: false
no_eos: false
schema: null
column: {}
role: {}
where: reward == 1
group_by: null
tools: null
data_split: null
chosen_only: false
image_root: null
text_unit: line
file_type: auto
encoding: null
delimiter: null
sheet: null
dataset_info: null
add_token: []
eos_token: null
mix:
  by: samples
  total: null
