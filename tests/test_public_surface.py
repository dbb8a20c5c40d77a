"""The public names, signatures and command options."""

import inspect

from helpers import ROOT

import ordinate as od


def public_surface():
    import ordinate.plots
    import ordinate.sklearn

    def signature(function):
        return [
            f"{'*' * (p.kind == p.KEYWORD_ONLY)}{p.name}{'=' * (p.default is not p.empty)}"
            for p in inspect.signature(function).parameters.values()
            if not p.name.startswith("_")
        ]

    lines = []
    for module in (od, ordinate.plots, ordinate.sklearn):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            assert thing.__doc__, path
            built = (
                inspect.isfunction(thing)
                or module is ordinate.sklearn
                or thing.__module__ == "ordinate.options"
                or name == "Source"
            )
            lines.append(f"{path}({', '.join(signature(thing))})" if built else path)
            if inspect.isclass(thing) and module is od:
                for member in sorted({*vars(thing), *getattr(thing, "__annotations__", ())}):
                    value = getattr(thing, member, None)
                    if not member.startswith("_"):
                        lines.append(
                            f"{path}.{member}"
                            + (f"({', '.join(signature(value)[1:])})" if inspect.isfunction(value) else "")
                        )
    import typer

    from ordinate.cli.main import application

    for name, command in typer.main.get_command(application()).commands.items():
        lines += [f"ordinate {name} {' '.join(parameter.opts)}" for parameter in command.params]
    return lines


def test_the_public_surface_is_pinned():
    """A released line may gain optional arguments, and must never be removed."""
    assert public_surface() == (ROOT / "tests" / "public_surface.txt").read_text().splitlines()
