"""Take secrets, addresses and tracking out of URLs before they are stored, and out of texts before they are quoted.

What these patterns miss is still never published, since few visitors share it: see `shop/common_activities.py`.
"""

import re

import polars as pl

from topictrail.readers.distinct import where_matching

_PRIVATE_WORDS = (
    r"token|secret|passw|pwd|sess|signature|csrf|xsrf|nonce|credential|x-amz-"
    r"|(?:api|access|auth|reset|verif[a-z]*|activation|confirm[a-z]*|licen[sc]e|security|login)[-_]?(?:key|code|id)"
    r"|e-?mail|address|phone_?n|card_?n|cvv|iban|(?:first|last|full|user|sur)[-_]?name"
    r"|(?:billing|shipping|user|customer|contact)(?:[-_.\[]|%5b)?(?:phone|tel)"
)
"""A parameter is private if its name holds one of these, or is one of the next."""
_PRIVATE_NAMES = (
    "auth|authorization|key|sig|hash|hmac|code|otp|pin|pass|pw|jwt|ticket|state|sid|oscsid|zenid|cfid"
    "|user|login|mail|tel|phone|mobile|ip|street|zip|postcode|postal_?code|dob|card|cc|ssn|invite|reset"
)
_TRACKING_PARAMETERS = {
    "Google": r"(?:utm|gad|_ga)_[a-z_]*|_g[al]|gclsrc|[gw]braid|srsltid",
    "click ids of ad networks": r"[a-z]*cl(?:ic)?k?_?id|igshid|epik|li_fat_id|rdt_cid|cjevent|awc",
    "Matomo, and mail and marketing services": r"(?:mtm|pk|mc|hsa)_[a-z_]*|_hs[a-z]*|mkt_tok|_k[xe]",
    "Shopify's search and recommendations": r"_(?:pos|sid|ss|psq|fid)|pr_(?:prod_strat|rec_id|rec_pid|ref_pid|seq)",
    "cache busters of jQuery and Next.js": r"_|_rsc",
    "referrals": r"ref|referr?er|affiliate|aff_?id",
    "ways back": r"next|continue|back|url|(?:return|redirect)[-_]?(?:to|ur[il])?",
}
"""The well-known ones. `tracking_parameters` finds the others from how their values are used."""
_NAME = r"[\w.%\[\]-]*"
_UNWANTED = f"(?:{_NAME}(?:{_PRIVATE_WORDS}){_NAME}|{_PRIVATE_NAMES}|{'|'.join(_TRACKING_PARAMETERS.values())})"
_AT = "(?:@|%(?:25)*40)"
_COLON = "(?::|%3a)"
_IPV6 = (
    rf"(?:[0-9a-f]{{1,4}}{_COLON}){{7}}[0-9a-f]{{1,4}}"
    rf"|[0-9a-f]{{4}}(?:{_COLON}[0-9a-f]{{1,4}})*{_COLON}(?:{_COLON}[0-9a-f]{{1,4}})+"
)
PERSONAL = rf"(?i)[\w.%+-]+{_AT}[\w%-]+(?:(?:\.|%2e)[\w-]+)+|(?:\d{{1,3}}\.){{3}}\d{{1,3}}|{_IPV6}"
EMAIL_ADDRESS = re.compile(r"(?<![\w.%+-])[\w.%+-]++@[\w%-]++(?:\.[\w-]++)+")
"""For Python's engine, which would take quadratic time over `PERSONAL`."""
_LONG_NUMBER = re.compile(r"(?<![\w.,])[+(]{0,2}\d(?:[ ()./\u2010-\u2015-]{0,3}\d){6,}")
_DATE_OR_AMOUNT = re.compile(
    r"\d{4}-\d\d-\d\d(?: \d\d)?|\d\d?[./-]\d\d?[./-]\d{4}(?: \d\d)?|(?:19|20)\d\d\W(?:19|20)\d\d|\d+\.\d\d"
)
_SCRUBS = [
    # Each match is replaced by its first group. Fragments go, unless they are a single-page shop's route.
    r"()#(?:[^/!].*)?$",
    rf"(?i)(\?){_UNWANTED}=[^&#]*|&{_UNWANTED}=[^&#]*|;{_UNWANTED}=[^&?#]*",
    # A value that is itself a URL with parameters could hold anything.
    r"(?i)(=)[^&#]*(?:\?|%3f|%253f)[^&#]*(?:=|%3d|%253d)[^&#]*",
    r"(?i)(/(?:[a-z_-]*(?:password|unsubscribe)[a-z_-]*|(?:(?:access|auth|reset)[-_])?token|reset|verify(?:-email)?"
    r"|activate|confirm-email|(?:account|users?|email)/confirm|invite|magic-?link))/[^?]*",
    PERSONAL.replace("(?i)", "(?i)()"),
    r"(/(?:p|products?|detail|items?|navigation)/[0-9a-f]{32})|eyJ[\w.-]{20,}|[0-9A-Za-z]{28,}|/\(S\([^)]*\)\)",
    r"(\?)&+",
    r"()[?&]+$",
]


def scrub(urls: pl.Series) -> pl.Series:
    """Return the URLs without secrets, addresses and tracking."""
    # One pass with no groups to capture finds the few that need the slower ones.
    return where_matching(urls, "|".join(f"(?:{pattern})" for pattern in _SCRUBS), _scrubbed)


def _scrubbed(urls: pl.Series) -> pl.Series:
    for pattern in _SCRUBS:
        urls = urls.str.replace_all(pattern, "${1}")
    return urls


def masked(text: str) -> str:
    """Return a text without its e-mail addresses, and without phone, card and other numbers of seven digits or more."""
    text = EMAIL_ADDRESS.sub("[e-mail address]", text)
    return _LONG_NUMBER.sub(lambda number: number[0] if _DATE_OR_AMOUNT.fullmatch(number[0]) else "[number]", text)
