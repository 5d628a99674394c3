"""From a text as it was saved to its author's own words: no markup, links, handles, quoted replies or signature."""

import html
import re
from collections.abc import Callable

import polars as pl
import quotequail
from selectolax.lexbor import LexborHTMLParser

from topictrail.readers.distinct import map_distinct, where_matching

_ENTITY = r"&(?:#\d+|#[xX][0-9a-fA-F]+|[a-zA-Z]\w+);"
# An unknown name in angle brackets, such as a share's ticker, is text.
_MARKUP = r"</[a-zA-Z]\w*>|<(?:br|BR|hr|p|li|div|html|!--|!DOCTYPE|!doctype)[\s/>]|<[a-zA-Z]+\s+[\w-]+=[\x22']"
_NOT_THE_AUTHORS = "head, script, style, .gmail_quote, .gmail_signature, .moz-signature, blockquote[type=cite]"
_BLOCKS = "br, hr, p, div, li, tr, td, th, blockquote, h1, h2, h3, h4, h5, h6"
_MAY_QUOTE = r"(?m)^\s*>|^\s*(?:--+ ?\w.*--+|_{32})$|@.*:$|\d:\d\d.*:$|^\*?\w+ ?:\*? .*@"
_LONGEST_LINE, _MOST_LINES = 400, 300
"""Of what quotequail is shown, since its time grows with the square of both."""
_GREETING = (
    r"^\s*(?i:dear|hi|hello|hey|good (?:morning|afternoon|evening)|hallo|guten tag|sehr geehrte[rs]?|liebe[rs]?|bonjour"
    r"|hola|buongiorno|beste|olá)(?: (?:\p{Lu}[\p{L}.]*|team|support|there|all|or|und)){0,4}[,!]"
)
_CLOSINGS = {
    "en": r"(?:(?:kind|best|warm)(?:est)? )?regards|best(?: wishes)?|(?:yours )?(?:sincerely|faithfully)|cheers"
    r"|(?:many )?thanks(?: again| in advance)?|thank you",
    "de": r"mit freundlichen gr(?:ü|ue)(?:ß|ss)en|(?:viele|beste|liebe|freundliche) gr(?:ü|ue)(?:ß|ss)e|mfg",
    "fr": r"(?:bien )?cordialement|salutations distinguées",
    "es": r"saludos(?: cordiales)?|un saludo|atentamente",
    "it": r"(?:cordiali|distinti) saluti",
    "nl": r"met vriendelijke groet(?:en)?",
    "pt": r"atenciosamente|cumprimentos",
}
_SIGNATURE_LINE = r"\n+[ \t]*(?:[^\s\p{Ll}](?:[^\n]{0,70}[^\s.!?])?|(?:[^\s\p{Ll}]\S* ){0,4}\S{1,70})[ \t]*"
"""Short, and neither a sentence nor the rest of one."""
_NAME = r"\n+[ \t]*\p{L}[\p{L}'.-]*(?: \p{Lu}[\p{L}'.-]*){0,3}[ \t]*"
_SIGNATURE = (
    r"\n-- \n(?s:.*)"  # RFC 3676's separator
    r"|(?im)^[ \t]*(?:sent from (?:my )?|get |von meinem |envoyé de mon |enviado desde mi )"
    r"(?:iphone|ipad|android|samsung|galaxy|huawei|blackberry|(?:smart|mobile )?phone|outlook|yahoo mail|mail for)"
    r"(?: for \w+| \w+){0,2}\.?[ \t]*$"
)
_CLOSING = rf"\n[ \t]*(?i:{'|'.join(_CLOSINGS.values())})[,.!]?[ \t]*"
_SIGN_OFF = rf"{_CLOSING}(?:{_NAME}(?:{_SIGNATURE_LINE}){{0,6}})?\s*$"
_LINK_OR_HANDLE = r"(?i)(?:https?://|\bwww\.)[!-~]+|[\w.%+-]+@[\w-]+(?:\.[\w-]+)+|\B@[a-z_]\w*"


def own_words(texts: pl.Series) -> pl.Series:
    return without_links(messages(texts))


def messages(texts: pl.Series) -> pl.Series:
    """Take out markup, quotes, greetings and signatures. A quick pattern finds the texts that each step must see."""
    texts = where_matching(texts.fill_null(""), _MARKUP, _each(_without_markup))
    # A second time, for exports that escape the markup itself.
    texts = where_matching(where_matching(texts, _ENTITY, _each(html.unescape)), _MARKUP, _each(_without_markup))
    texts = where_matching(texts, _MAY_QUOTE, _each(_without_quotes))
    texts = where_matching(texts, _GREETING, lambda some: some.str.replace(_GREETING, ""))
    texts = where_matching(texts, _SIGNATURE, lambda some: some.str.replace_all(_SIGNATURE, ""))
    return where_matching(texts, rf"{_CLOSING}(?:\n|$)", lambda some: some.str.replace(_SIGN_OFF, ""))


def without_links(texts: pl.Series) -> pl.Series:
    """Take out links, e-mail addresses and handles."""
    return where_matching(texts, r"@|://|(?i:www\.)", lambda some: some.str.replace_all(_LINK_OR_HANDLE, " "))


def _each(clean: Callable[[str], str]) -> Callable[[pl.Series], pl.Series]:
    return lambda texts: map_distinct(texts, clean, pl.String)


def _without_markup(text: str) -> str:
    page = LexborHTMLParser(text)
    for node in reversed(page.css(_NOT_THE_AUTHORS)):
        node.decompose()
    for node in page.css(_BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n" * (node.tag != "br"))
    return page.text().replace("\xa0", " ")


def _without_quotes(text: str) -> str:
    """Keep what was written above and between the quotes. A message that was only passed on is kept itself."""
    wrapped = re.sub(rf"(?m)^([ \t]*>.{{{_LONGEST_LINE}}}).*|(.{{{_LONGEST_LINE}}}\S{{0,40}})", _shortened, text)
    *head, rest = f"{wrapped}\n".split("\n", _MOST_LINES)
    parts = quotequail.unwrap("\n".join(head)) or {"text_top": "\n".join(head), "text_bottom": rest}
    if "type" in parts and ("text_bottom" in parts or rest.lstrip().startswith(">")):
        parts["text_bottom"] = f"{parts.get('text_bottom', '')}\n{rest}"
    own = re.sub(r"(?m)^[ \t]*>.*", "", "\n".join(parts.get(part, "") for part in ("text_top", "text_bottom")))
    is_only_a_note = parts.get("type") == "forward" and len(own.split()) < 4
    return f"{own}\n{parts.get('text', text)}" if is_only_a_note or not own.strip() else own


def _shortened(line: re.Match[str]) -> str:
    """Cut off a quoted line, and wrap any other."""
    return line[1] or f"{line[2]}\n"
