"""What a URL is: a page, an asset, a background call or a purchase."""

import polars as pl

from topictrail.settings import ReadSettings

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
ORIGIN = r"^(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//[^/?#]*"


def local_part(urls: pl.Series) -> pl.Series:
    """Return the URLs without their scheme and host."""
    return urls.str.replace(ORIGIN, "").replace("", "/")


def url_rules(settings: ReadSettings) -> list[tuple[str, str]]:
    """Return the user's patterns, strongest first. Like activities, they ignore letter case."""
    rules = {"purchase": settings.purchase_url, "cart": settings.cart_url, "search": settings.search_url}
    return [(kind, f"(?i){pattern}") for kind, pattern in rules.items() if pattern]
