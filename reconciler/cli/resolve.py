"""`recon resolve`."""

import gc
import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from reconciler import __version__, cfn
from reconciler.cli.console import printable, report, say
from reconciler.errors import Problem, ReconError, raise_any
from reconciler.files import write_text
from reconciler.resolving import read_inputs, read_template

_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")


@click.command("resolve")
@click.option("-i", "--input", "source", required=True, metavar="TEMPLATE", help="The template, in JSON or YAML.")
@click.option("-p", "--params", multiple=True, metavar="GLOB", help="Parameter files; each gives one result.")
@click.option("-o", "--output", metavar="DIR", help="Where to write (default: the template's folder); - prints JSON.")
@click.option("--parameter", "assignments", multiple=True, metavar="K=V", help="One value, which wins over the files.")
@click.option("--region", help="AWS::Region, from which the partition and URL suffix follow.")
@click.option("--account", help="AWS::AccountId.")
@click.option("--stack-name", help="AWS::StackName.")
@click.option("--explain", metavar="PATH", help="Show how one value came about, and write nothing.")
@click.option("--strict", is_flag=True, help="Exit 1 if anything cannot be known offline.")
@click.option("--show-secrets", is_flag=True, help="Write the values of NoEcho parameters.")
@click.option("-v", "--verbose", is_flag=True, help="Say what each condition gave, and how to supply each unknown.")
@click.version_option(__version__, prog_name="recon")
@click.argument("more_params", nargs=-1, metavar="")
def command(
    source: str,
    params: tuple[str, ...],
    more_params: tuple[str, ...],
    output: str | None,
    assignments: tuple[str, ...],
    region: str | None,
    account: str | None,
    stack_name: str | None,
    explain: str | None,
    strict: bool,
    show_secrets: bool,
    verbose: bool,
) -> int:
    """Evaluate a CloudFormation template offline.

    For each parameter file, writes TEMPLATE-resolved-PARAMS.json and .yaml.
    """
    if more_params and not params:  # after -p, they are the rest of a glob that the shell expanded
        raise click.UsageError("Name parameter files with -p, and give each value its own --parameter.")
    if not all("=" in each for each in assignments):
        raise click.UsageError("--parameter takes NAME=VALUE.")
    parameters = dict(each.split("=", 1) for each in assignments)
    gc.disable()  # results are kept to the end, so scanning them again and again would free nothing
    click.get_current_context().call_on_close(gc.enable)
    template = read_template(source)
    files = _parameter_files((*params, *more_params), Path(source))
    stems = _output_stems(Path(source), files, output) if explain is None else {}

    resolutions, problems = {}, []
    for file in files:
        try:
            resolutions[file] = cfn.resolve(
                template,
                parameters,
                region=region,
                account=account,
                stack_name=stack_name,
                inputs=read_inputs(file) if file else None,
                show_secrets=show_secrets,
            )
        except ReconError as error:
            problems.append((file, error.problems))
    raise_any(_merged(problems, len(files)))

    for file, resolution in resolutions.items():
        if verbose:
            for name, holds in resolution.template.get("Conditions", {}).items():
                outcome = str(holds).lower() if isinstance(holds, bool) else "unknown"
                say(f"{file or source}: condition {name} is {outcome}", err=True)
        if explain is not None:
            say((f"With {file}:\n" if len(files) > 1 else "") + resolution.explain(explain))
        elif output == "-":
            click.echo(printable(resolution.to_json()), nl=False)
        else:
            for suffix, text in ((".json", resolution.to_json()), (".yaml", resolution.to_yaml())):
                write_text(Path(stems[file] + suffix), text, 0o600 if show_secrets else 0o666)
                say(f"Wrote {stems[file]}{suffix}")

    unknowns = _merged([(file, each.unknowns) for file, each in resolutions.items()], len(files))
    if explain is None or strict:
        report(_merged([(file, each.notes) for file, each in resolutions.items()], len(files)), "note")
        report([each if strict or verbose else each._replace(remedy="") for each in unknowns], "unknown")
    if strict and unknowns:
        raise ReconError("--strict allows no unknown values")
    return 0


def _parameter_files(patterns: Iterable[str], template: Path) -> list[str | None]:
    files: dict[Path, str | None] = {}
    for pattern in patterns:
        if Path(pattern).is_file():
            matches = [pattern]
        else:
            found = (name for each in _alternatives(pattern) for name in glob.glob(each, recursive=True))  # noqa: PTH207
            matches = sorted(name for name in found if _may_be_parameters(Path(name), template))
        if not matches:
            # Stray words after --parameter K=V end up here, and may be secret.
            shown = re.sub("=.*", "=...", pattern, flags=re.DOTALL)
            raise ReconError(f"no parameter file matches {shown!r}", remedy="Patterns start from the current folder.")
        for name in matches:
            files.setdefault(Path(name).parent.resolve() / Path(name).name, name)
    return list(files.values()) or [None]


def _alternatives(pattern: str) -> Iterator[str]:
    if not (braces := _BRACES.search(pattern)):
        yield pattern
        return
    for choice in braces[1].split(","):
        yield from _alternatives(pattern[: braces.start()] + choice + pattern[braces.end() :])


def _may_be_parameters(path: Path, template: Path) -> bool:
    """A wide glob also finds the template, and what an earlier run wrote."""
    return path.is_file() and not path.samefile(template) and not path.name.startswith(f"{template.stem}-resolved")


def _output_stems(template: Path, files: list[str | None], output: str | None) -> dict[str | None, str]:
    if output == "-" and len(files) > 1:
        raise ReconError(f"-o - prints one result, and there are {len(files)} parameter files", remedy="Name a folder.")
    base = Path(output or template.parent) / f"{template.stem}-resolved"
    stems = {file: f"{base}-{Path(file).stem}" if file else str(base) for file in files}
    writers: dict[str, str | None] = {}
    for file, stem in stems.items():
        if (other := writers.setdefault(stem.casefold(), file)) != file:
            raise ReconError(f"{other} and {file} would both write {stem}.json", remedy="Rename one, or run twice.")
    return stems


def _merged(found: list[tuple[str | None, tuple[Problem, ...]]], total: int) -> list[Problem]:
    """Each problem once, naming the parameter files that have it unless all do."""
    files: dict[Problem, list[str]] = {}
    for file, problems in found:
        for problem in problems:
            files.setdefault(problem, []).append(file or "")
    return [
        problem
        if len(names) == total or names == [problem.file]
        else problem._replace(message=f"{problem.message} (with {', '.join(names)})")
        for problem, names in files.items()
    ]
