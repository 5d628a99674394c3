"""What a URL is (a page, an asset, a purchase), and what must be taken out of it before it is stored.

The rules are patterns, which Polars applies to files and Python to single requests.
"""

import re

import polars as pl

from topictrail.settings import EventKind, ReadSettings

ASSET = (
    r"(?i)^[^?#]*\.(?:css|m?js|map|png|jpe?g|gif|webp|avif|svgz?|ico|bmp|tiff?|heic|woff2?|ttf|otf|eot|mp[34]|webm|ogg"
    r"|mov|m3u8|wasm|swf|pdf|zip|txt|xml|json|webmanifest)(?:[?#;]|$)"
    r"|^/(?:images?|imgs?|static|assets|fonts|css|js|thumbs?|_next|_nuxt|cdn|cdn-cgi|wp-content|wp-includes)/"
    r"|^/(?:(?:site|settings|theme)/)?(?:logo|favicon|captcha)(?:[?#]|$)|^/\.well-known/"
    r"|^[^?#]*/(?:images?|img|thumb(?:nail)?s?|resize)/[^?#]*\d+x\d+|[?&]type=[a-z]*(?-i:Icon)(?:&|$)"
)
# Only where a shop would not put a product: it may sell health, beacons, and Ajax shirts.
BACKGROUND_CALL = (
    r"(?i)^/(?:(?:api|site|status|actuator)/(?:v\d+/)?)?"
    r"(?:ping|healthz|health-?check|readyz|livez|heartbeat|metrics|graphql|collect|wp-cron\.php)(?:[?#]|$)"
    r"|^/(?:api|site|status|actuator)/(?:v\d+/)?(?:health|beacon|[a-z]*anal[yi]tics?)(?:[?#]|$)"
    r"|^[^?#]*(?:auto-?complete|ajax\.php|helper-frame)|^/ajax(?:[/?]|(?-i:[A-Z]))|[?&](?:__amp_source_origin|wc-ajax)="
)
ORDER_IN_URL = (
    r"(?i)[?&;](?:order(?:[-_]?(?:id|no|nr|num|number|ref))?|id_order|oid|transaction_?id)=([^&;#]+)"
    r"|/[a-z_-]*(?:order|confirm|thank|receipt|success|complete)[a-z_-]*/([a-z0-9-]*\d{3}[a-z0-9-]*)(?:[/?]|$)"
)
_PRIVATE_PARAMETERS = (
    r"[\w.%\[\]-]*(?:token|secret|passw|pwd|e-?mail|sess|signature|csrf|xsrf|nonce|credential|address|x-amz-"
    r"|(?:api|access|auth|reset|verif[a-z]*|activation|confirm[a-z]*|licen[sc]e|security|login)[-_]?(?:key|code|id)"
    r"|phone_?n|(?:billing|shipping|user|customer|contact)(?:[-_.\[]|%5b)?(?:phone|tel)|card_?n|cvv|iban"
    r"|(?:first|last|full|user|sur)[-_]?name)[\w.%\[\]-]*"
    r"|auth|authorization|key|sig|hash|hmac|code|otp|pin|pass|pw|jwt|ticket|state|sid|oscsid|zenid|cfid"
    r"|user|login|mail|tel|phone|mobile|ip|street|zip|postcode|postal_?code|dob|card|cc|ssn|invite|reset"
)
_TRACKING_PARAMETERS = (
    r"(?:utm|mtm|pk|mc|hsa|gad|_ga)_[a-z_]*|_hs[a-z]*|_g[al]|[a-z]*clid|gclsrc|[gw]braid|srsltid|igshid|mkt_tok|_kx"
    r"|epik|_|ref|referr?er|affiliate|aff_?id|next|continue|back|url|(?:return|redirect)[-_]?(?:to|ur[il])?"
)
_UNWANTED = f"(?:{_PRIVATE_PARAMETERS}|{_TRACKING_PARAMETERS})"
_AT = "(?:@|%(?:25)*40)"
_COLON = "(?::|%3a)"
_IPV6 = (
    rf"(?:[0-9a-f]{{1,4}}{_COLON}){{7}}[0-9a-f]{{1,4}}"
    rf"|[0-9a-f]{{4}}(?:{_COLON}[0-9a-f]{{1,4}})*{_COLON}(?:{_COLON}[0-9a-f]{{1,4}})+"
)
PERSONAL = rf"(?i)[\w.%+-]+{_AT}[\w%-]+(?:(?:\.|%2e)[\w-]+)+|(?:\d{{1,3}}\.){{3}}\d{{1,3}}|{_IPV6}"
ORIGIN = r"^(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//[^/?#]*"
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
_COMPILED = [re.compile(pattern) for pattern in _SCRUBS]


def local_part(urls: pl.Series) -> pl.Series:
    return urls.str.replace(ORIGIN, "").replace("", "/")


def scrub_all(urls: pl.Series) -> pl.Series:
    """URLs without secrets, addresses and tracking."""
    # One pass with no groups to capture finds the few that need the slower ones.
    dirty = urls.str.contains("|".join(f"(?:{pattern})" for pattern in _SCRUBS))
    cleaned = urls.filter(dirty)
    for pattern in _SCRUBS:
        cleaned = cleaned.str.replace_all(pattern, "${1}")
    return urls.clone().scatter(dirty.arg_true(), cleaned)


def scrub(url: str) -> str:
    """`scrub_all(local_part(...))` for one URL."""
    url = re.sub(ORIGIN, "", url) or "/"
    for pattern in _COMPILED:
        url = pattern.sub(r"\1", url)
    return url


def url_rules(settings: ReadSettings) -> list[tuple[EventKind, str]]:
    """The user's patterns, strongest first. Like activities, they ignore letter case."""
    rules: list[tuple[EventKind, str | None]] = [
        ("purchase", settings.purchase_url),
        ("cart", settings.cart_url),
        ("search", settings.search_url),
    ]
    return [(kind, f"(?i){pattern}") for kind, pattern in rules if pattern]
