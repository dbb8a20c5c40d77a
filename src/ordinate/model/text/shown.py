"""The base of every result that can be shown."""

from ordinate.model.text.blocks import Block, Medium
from ordinate.model.text.html import as_html
from ordinate.model.text.terminal import as_lines


class Shown:
    """A result that prints as text and shows in a notebook as HTML."""

    def _blocks(self, medium: Medium) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(text for text, _ in as_lines(self._blocks("terminal")))

    def _repr_html_(self) -> str:
        return as_html(self._blocks("html"))
