"""The job that every worker is sent, as plain data, and the tools that each builds from it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from threading import Lock

from msgspec import Struct, structs

from tokenmill._base.chat import Record, Tokenized
from tokenmill._base.model import Model
from tokenmill._config.labelling import Labelling, with_system_text
from tokenmill._config.reading import fold
from tokenmill._config.recipe import Recipe, Source, settings_of
from tokenmill._config.settings import Limit, Redacting, Running
from tokenmill._input.overlap import EvaluationSet
from tokenmill._input.own_steps import Steps
from tokenmill._input.shapes import FileShape
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.templates import choose_templates
from tokenmill._output.kept_columns import kept_names
from tokenmill._output.store import Folders
from tokenmill._output.trainers import TRAINERS
from tokenmill._pipeline.prepare.faults.markers import own_markers
from tokenmill._pipeline.prepare.rows import Preparation
from tokenmill._tokenizer.decoder import ExactDecoder
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.images.processor import Processor, TextOnlyModel


class SourceJob(Struct, frozen=True):
    templates: dict[str, str]
    labelling: Labelling
    limit: Limit
    redacting: Redacting
    is_validation: bool
    steps: Steps | None
    trees: bool


class Job(Struct, frozen=True):
    # An export has no model.
    model: Model | None
    sources: list[SourceJob]
    excluded: EvaluationSet | None
    # These are the codes of --drop and of --allow, sorted.
    drop: tuple[str, ...]
    allow: tuple[str, ...]
    merges: bool
    # After a failed spot check, the reference labeller and `tokenizers` take every row.
    uses_core: bool
    verify: bool
    # A validation split needs the hashes of the rows' prompts. A cached block may be reused by a
    # build with such a split, so it needs them too.
    hashes_rows: bool
    validation_column: str | None
    near_dedupe: bool
    keep_column: tuple[str, ...]
    # A reward model scores each side of a pair to its very end.
    scores_sequences: bool
    trees: bool
    running: Running

    def shape_for(self, detected: FileShape, source: SourceJob) -> FileShape:
        """Add the settings that make some of a shape's warnings needless."""
        return structs.replace(
            detected,
            kept_columns=tuple(map(fold, kept_names(self.keep_column).values())),
            adds_system_prompt=source.labelling.system is not None,
            trains_prompts=source.labelling.train_on == "all",
        )


def limit_of(recipe: Recipe, source: Source) -> Limit:
    """Return a source's limit as a build applies it, which is with windows by default."""
    limit = settings_of(recipe, Limit, source)
    return replace(limit, overflow=limit.overflow or "window")


def source_job(
    recipe: Recipe, source: Source, model: Model | None, steps: Steps | None
) -> SourceJob:
    labelling = with_system_text(settings_of(recipe, Labelling, source))
    if recipe.tree and labelling.history == "auto":
        labelling = replace(labelling, history="split")
    limit = limit_of(recipe, source)
    if recipe.max_length is not None:
        longest = TRAINERS[recipe.trainer].longest_sample(recipe.max_length, recipe.sample_multiple)
        limit = replace(limit, max_length=longest)
    templates = choose_templates(model, labelling.template) if model else {}
    redacting = settings_of(recipe, Redacting, source)
    return SourceJob(
        templates, labelling, limit, redacting, source.split == "validation", steps, recipe.tree
    )


class Worker:
    """One process's tokenizers and compiled templates. Its threads share them."""

    def __init__(self, job: Job, folders: Folders, encoder: Encoder | None = None) -> None:
        self.job = job
        self.folders = folders
        if job.model:
            self.model, self._library = job.model, Encoder(job.model, use_core=False)
            self.encoder = (encoder or Encoder(job.model)) if job.uses_core else self._library
        self._labellers: dict[str, Labeller] = {}
        self._lock = Lock()
        self._processor: Processor | TextOnlyModel | None = None

    def cancel(self) -> None:
        for labeller in list(self._labellers.values()):
            labeller.cancel()

    def unload(self) -> None:
        """Free the tokenizer, to lower peak memory while planning and writing."""
        if self.job.model:
            self.encoder.unload()
            self._library.unload()

    @cached_property
    def _decoder(self) -> ExactDecoder:
        return ExactDecoder(self.model)

    def spell_out(self, records: Iterable[Record]) -> None:
        """Give rows of tokens the text that --exclude and --near-dedupe compare."""
        for record in records:
            if isinstance(record, Tokenized):
                known = record.ids[record.ids < self.model.vocabulary_size]
                record.text = self._decoder.decode(known.tolist(), skip_special_tokens=True)

    def processor(self) -> Processor:
        with self._lock:
            if self._processor is None:
                try:
                    self._processor = Processor(self.model.name, self.job.running.trust_remote_code)
                except TextOnlyModel as error:
                    self._processor = error
            if isinstance(self._processor, TextOnlyModel):
                raise TextOnlyModel
            return self._processor

    def labeller(self, source: int) -> Labeller:
        settings = self.job.sources[source]
        # Sources with the same settings share a labeller, so the template is probed only once.
        key = repr(settings.labelling)
        with self._lock:
            if key not in self._labellers:
                made = Labeller(self.model, self.encoder, settings.templates, settings.labelling)
                made.scores_sequences, made.for_trees = self.job.scores_sequences, self.job.trees
                self._labellers[key] = made if self.job.uses_core else made.reference()
                self._labellers[key].wants_marks = True
            return self._labellers[key]

    def reference(self, source: int) -> Labeller:
        """Return a labeller that uses neither the core's labeller nor its encoder."""
        return self.labeller(source).reference(self._library)

    def preparation(self, number: int) -> Preparation:
        job, source = self.job, self.job.sources[number]
        for_any_model = Preparation(
            source.labelling,
            source.redacting,
            None if source.is_validation else job.excluded,
            frozenset(job.drop),
            frozenset(job.allow),
        )
        if not job.model:
            return for_any_model
        labeller = self.labeller(number)
        return structs.replace(
            for_any_model,
            own_markers=own_markers(job.model, source.templates.values()),
            variables=labeller.variables,
            words=labeller.words,
            misread_marker=labeller.misread_marker,
        )
