"""Link the package's names, in the code and prose of a rendered page, to the API appendix."""

import re
from pathlib import Path

API = "chapters/appendices/api.html"

# A piece of code, or something that must hold no link: a link, a heading, a script, an output.
_PIECE = re.compile(
    r"<(?P<tag>a|h\d|summary|script|head)\b.*?</(?P=tag)>|<pre><code>.*?</pre>"
    r"|<code\b[^>]*>(?P<code>.*?)</code>",
    re.S,
)
# The highlighter marks a dot in an f-string, and a name that is also one of Python's own.
_DOT = r'(?:\.|<span class="sc">\.</span>)'
_PREFIXED = re.compile(
    rf'(?<![\w.])(?:fs{_DOT})?(fs|plots){_DOT}(?:<span class="bu">(\w+)</span>|(\w+))'
)


def api_targets(site: Path) -> dict[str, str]:
    """Return the entry that each way of writing a name leads to."""
    if not (site / API).exists():  # Only one other page has been rendered.
        return {}
    html = (site / API).read_text(encoding="utf-8")
    entries = re.findall(r' id="([^"]+)" class="[^"]*api-entry', html)
    short = {entry.removeprefix("fs."): entry for entry in entries}
    return short | {entry: entry for entry in entries}


def link_names(html: str, targets: dict[str, str], api: str) -> str:
    # In prose, a bare `fit` or `prior` may be one of the page's variables or arguments.
    variables = set(re.findall(r'\b(\w++) ?<span class="op">=</span>', html))

    def link(text: str, name: str) -> str:
        if name not in targets:
            return text
        return f'<a class="api-link" href="{api}#{targets[name]}">{text}</a>'

    def link_piece(piece: re.Match[str]) -> str:
        if (code := piece["code"]) is None:
            return piece[0]
        if code not in variables and (name := code.partition("(")[0]) in targets:
            return f"<code>{link(name, name)}{code.removeprefix(name)}</code>"
        return _PREFIXED.sub(lambda m: link(m[0], f"{m[1]}.{m[2] or m[3]}"), piece[0])

    return _PIECE.sub(link_piece, html)
