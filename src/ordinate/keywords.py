"""Messages are written with the command's flags. For a caller in Python, this turns those into keywords."""

import re
import shlex

from ordinate.text import IN_COMMAND

_QUOTED = r"""(?:'[^']*'|"[^"]*")+"""
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"

_WHOLE = {
    "--auto": "auto=True",
    "--bayes": "penalty=Bayes()",
    "--conformal": "conformal=True",
    "--curve": "curve=True",
    "--falling": "monotone={column: 'falling'}",
    "--huber": "loss=Huber()",
    "--json": "to_dict()",
    "--lasso": "penalty=Lasso()",
    "--lasso auto": "penalty=Lasso()",
    "--min-norm": "penalty=MinNorm()",
    "--no-header": "Source(data, header=False)",
    "--no-precondition": "precondition=False",
    "--only LABEL": "models[label]",
    "--quantile": "loss=Quantile()",
    "--ridge": "penalty=Ridge()",
    "--ridge auto": "penalty=Ridge()",
    "--rising": "monotone={column: 'rising'}",
    "ordinate fit DATA FORMULA --save FILE": "fit(data, formula).save(path)",
    "--slim": "slim=True",
    "--solver gd": "solver=GradientDescent()",
    "--solver sgd": "solver=SGD()",
}
# The values that may follow a flag, as opposed to the rest of its sentence.
_VALUES = {
    "date-format": r"%\S*\w",
    "decimal": "[.,](?= or |$|\\s)",
    "encoding": r"(?:cp|utf-)\d[\w-]*",
    "family": "gaussian|poisson|gamma|binomial",
    "interval": "conformal",
    "last-row": "drop|keep",
    "missing": "impute",
    "na": r"(?!(?:if|and)\b)\S+?(?=\.?(?:\s|$))",
    "noise": r"auto\b|\S+(?= to allow)",
    "se": r"HC\d|HAC|classical",
}
_OF_SOURCE = {"date-format", "decimal", "encoding", "last-row", "na", "rows", "sep", "sheet", "skip"}
_FLAG = re.compile(
    rf"(?<![^\s(])(?:(?P<whole>{'|'.join(sorted(_WHOLE, key=len, reverse=True))})(?![\w-]| \d)"
    r"|--(?P<name>[a-z]+(?:-[a-z]+)*)"
    r"""|(?P<cited>'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"))"""  # the user's own text, as `quoted` gives it
)


def in_callers_terms(text: str) -> str:
    """
    >>> in_callers_terms("Use --se HC3 or --quantile 0.5, or pass --na '?' if it means missing.")
    "Use se='HC3' or loss=Quantile(0.5), or pass Source(data, na=['?']) if it means missing."
    """
    if IN_COMMAND.get():
        return text
    start = 0
    while flag := _FLAG.search(text, start):
        if flag["cited"]:
            start = flag.end()
            continue
        keyword, end = (_WHOLE[flag["whole"]], flag.end()) if flag["whole"] else _keyword(text, flag)
        text, start = text[: flag.start()] + keyword + text[end:], flag.start() + len(keyword)
    return text


def _keyword(text: str, flag: re.Match[str]) -> tuple[str, int]:
    """Also where the flag ends, with any value."""
    name, value, end = flag["name"], "", flag.end()
    if found := re.compile(rf" ({_QUOTED}|{_VALUES.get(name, _NUMBER)})").match(text, end):
        value, end = found[1], found.end()
        is_text = name in _VALUES or not re.fullmatch(_NUMBER, value)
        value = repr("".join(shlex.split(value)) if value[0] in "'\"" else value) if is_text else value
    if name == "quantile":
        return f"loss=Quantile({value})", end
    keyword = f"{name.replace('-', '_')}={f'[{value}]' if name == 'na' and value else value}"
    return f"Source(data, {keyword}{'' if value else '…'})" if name in _OF_SOURCE else keyword, end
