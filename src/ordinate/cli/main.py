"""The entry point."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import ordinate as od
from ordinate.cli import applying, questions, showing, training
from ordinate.cli.options import RefusingRepeats, with_option_groups
from ordinate.cli.plot import plot
from ordinate.cli.process import tune_process
from ordinate.cli.rolling import rolling
from ordinate.cli.terminal import choose_encodings, reporting
from ordinate.files import printing

COMMANDS = (
    training.fit,
    applying.predict,
    applying.forecast,
    training.evaluate,
    applying.score,
    showing.show,
    questions.drivers,
    questions.means,
    questions.slopes,
    applying.diagnose,
    applying.influence,
    plot,
    rolling,
    showing.compare,
    showing.table,
    training.update,
    training.merge,
    showing.export,
)


def _version(asked: bool) -> None:
    if asked:
        from ordinate.kernels import dispatch

        with reporting(), printing():
            kernel = dispatch.name()
            described = kernel if kernel == "portable" else f"native {kernel}"
            print(f"ordinate {od.__version__}, kernel: {described}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_version, is_eager=True, help="Name the version and the kernel."),
    ] = False,
) -> None:
    """Linear regression that is right, fast and honest about itself, on a table of any size.

    Examples:

    ordinate fit ames.csv --target Sale_Price --report fit.html

    ordinate fit ames.csv "log(Sale_Price) ~ log(Gr_Liv_Area) + Neighborhood"
    """


def application(first_word: str = "") -> typer.Typer:
    """Building a command's options takes time, so where one is named, only that one is built."""
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_top)
    for command in [command for command in COMMANDS if command.__name__ == first_word] or COMMANDS:
        app.command(cls=RefusingRepeats)(reporting()(with_option_groups(command)))
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    choose_encodings()
    if arguments is None:
        tune_process()
    words = list(sys.argv[1:] if arguments is None else arguments)
    with reporting(), printing():  # for the flags and the help; Typer would intercept a command's own errors
        application(words[0] if words else "")(words, prog_name="ordinate")
