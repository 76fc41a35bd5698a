"""Reading the commands that allocprof's messages suggest."""
import re
from typing import NamedTuple

OPTION = r"(?<![\w-])--?[a-zA-Z][\w:+-]*"
VALUE = r"(?: (?:DIR|\d\w*|[a-z]+-bytes))?"
OPTIONS = rf"{OPTION}{VALUE}(?: {OPTION}{VALUE})*"
FORMS = {
    "command": r"'((?:allocprof|jcmd) [^']*)'",
    "flags": rf"start (?:node|java) with ({OPTIONS})",
    "preload": r"start it with LD_PRELOAD=(\S+)",
    "launch": r"start (?:it|the program) with (-- COMMAND)",
    "add": rf"(?:add|rank by|name them with) ({OPTIONS})",
    "raise": rf"raise ({OPTION})",
    "lower": rf"lower ({OPTION})",
    "rows": r"(-n 0) shows all",
}


class Suggestion(NamedTuple):
    form: str
    text: str
    message: str


def messages_of(result):
    """Every line that is neither a table's row nor the line that profiling has begun."""
    summary = re.search(r"^(Total|\([\d,]+ more row).*", result.stdout, re.M | re.S)
    return [line for line in (summary[0] if summary else "").splitlines()
            + result.stderr.splitlines() if not line.startswith("allocprof: profiling")]


def suggestions_in(message):
    """Fails if the message names an option or a command in any other form."""
    found, rest = [], message
    for form, pattern in FORMS.items():
        found += [Suggestion(form, text, message) for text in re.findall(pattern, rest)]
        rest = re.sub(pattern, "", rest)
    assert not re.search(rf"{OPTION}|-- COMMAND|exact profile|jcmd |allocprof (snap|doctor)",
                         rest), f"advice in a form that cannot be run: {message}"
    return found
