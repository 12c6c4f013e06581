"""The options that `build` and `check` share, under their headings."""

import click

from tokenmill._cli.options import options_for
from tokenmill._config.labelling import Labelling
from tokenmill._config.option import names_of
from tokenmill._config.reading import Reading
from tokenmill._config.settings import Running


def sections(*own: click.Option) -> dict[str, list[click.Option]]:
    return {
        "Everyday": [
            *own,
            *options_for(["model", "max_length", "pack", "overflow", "trainer", "validation"]),
            click.Option(
                ["--recipe"], metavar="FILE", help="Sources and settings, as YAML or JSON."
            ),
        ],
        "Reading": options_for([*names_of(Reading), "max_invalid"]),
        "Templates and labels": options_for([*names_of(Labelling), "add_token", "eos_token"]),
        "Cleaning and writing": options_for(
            [
                *("dedupe", "merge_prefixes", "exclude", "shuffle", "seed"),
                *("pad", "format", "keep_column", "pixels"),
            ]
        ),
        "Running": [
            *options_for([*names_of(Running), "verify", "strict"]),
            click.Option(
                ["--json", "as_json"], is_flag=True, help="Print the report as JSON alone."
            ),
        ],
    }
