"""The job that every worker is sent, as plain data, and the tools that each builds from it."""

from dataclasses import dataclass
from threading import Lock

from tokenmill._base.model import Model
from tokenmill._config.labelling import Labelling
from tokenmill._config.recipe import Recipe, Source, settings_of
from tokenmill._config.settings import Limit, Running
from tokenmill._input.overlap import EvaluationSet
from tokenmill._labelling.labeller import Labeller
from tokenmill._labelling.templates import choose_templates
from tokenmill._output.store import Folders
from tokenmill._tokenizer.encoding import Encoder
from tokenmill._tokenizer.images.processor import Processor


@dataclass(frozen=True, slots=True)
class SourceJob:
    templates: dict[str, str]
    labelling: Labelling
    limit: Limit
    is_validation: bool
    # The codes of --drop.
    drop: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Job:
    model: Model
    sources: list[SourceJob]
    excluded: EvaluationSet | None
    # Whether every row takes the reference labeller, as after a failed spot check.
    reference: bool
    verify: bool
    # A validation split needs the hashes of rows and of their prompts. A cached block may be
    # reused by a build with such a split, so it needs them too.
    hashes_rows: bool
    validation_column: str | None
    near_dedupe: bool
    keep_column: tuple[str, ...]
    running: Running


def source_job(recipe: Recipe, source: Source, model: Model) -> SourceJob:
    labelling, limit = settings_of(recipe, Labelling, source), settings_of(recipe, Limit, source)
    templates = choose_templates(model, labelling.template)
    return SourceJob(templates, labelling, limit, source.split == "validation", recipe.drop)


class Worker:
    """One process's tokenizers and compiled templates. Its threads share them."""

    def __init__(self, job: Job, folders: Folders, encoder: Encoder | None = None) -> None:
        self.job = job
        self.folders = folders
        self.encoder = encoder or Encoder(job.model)
        self._labellers: dict[str, Labeller] = {}
        self._lock = Lock()
        self._processor: Processor | None = None

    def cancel(self) -> None:
        for labeller in list(self._labellers.values()):
            labeller.cancel()

    def unload(self) -> None:
        """Free the tokenizer, to lower peak memory while planning and writing."""
        self.encoder.unload()

    def processor(self) -> Processor:
        with self._lock:
            trusted = self.job.running.trust_remote_code
            self._processor = self._processor or Processor(self.job.model.name, trusted)
            return self._processor

    def labeller(self, source: int) -> Labeller:
        settings = self.job.sources[source]
        # Sources with the same settings share a labeller, so the template is probed only once.
        key = repr(settings.labelling)
        with self._lock:
            if key not in self._labellers:
                self._labellers[key] = Labeller(
                    self.job.model, self.encoder, settings.templates, settings.labelling
                )
            return self._labellers[key]
