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
_STORE = r"^(?:/[\w-]+)?"
"""A language or a store's code may come first."""
_BACKGROUND_CALLS = {
    "APIs and probes": r"^/(?:api|graphql|ping|healthz|health-?check|readyz|livez|heartbeat|metrics|collect)(?:[?#]|$)"
    r"|^/api/|^/(?:site|status|actuator)/(?:v\d+/)?(?:ping|health|health-?check|beacon|[a-z]*anal[yi]tics?)(?:[?#]|$)",
    "Ajax": r"^[^?#]*(?:auto-?complete|ajax\.php)|^/ajax(?:[/?]|(?-i:[A-Z]))",
    "AMP": r"^[^?#]*helper-frame|[?&]__amp_source_origin=",
    "Magento": _STORE + r"/(?:customer/section/load|page_cache/block/|review/product/listAjax|search/ajax/|banner/ajax/"
    r"|catalog/product/frontend_action_synchronize|rest/(?:\w+/)?V1/|checkout/sidebar/|graphql(?:\?|$))",
    "WooCommerce": _STORE + r"/(?:wp-json/|wp-cron\.php|xmlrpc\.php|wc-api/)|[?&](?:wc-ajax|wc-api|rest_route)=",
    "Shopify": _STORE + r"/(?:recommendations/products|search/suggest|web-pixels|wpm@|checkouts/internal/"
    r"|sf_private_access_tokens|payments/config)|[?&]section(?:_id|s)=",
    "Shopware": _STORE
    + r"/(?:widgets/(?:checkout|cms|menu|search|account)(?:[/?]|$)|store-api/|suggest\?|_esi/|csrf/generate"
    r"|(?:checkout|cookie)/offcanvas|country/country-state-data)",
}
"""By whose routes they are. Only where a shop would not put a product: it may sell health, beacons and Ajax shirts."""
BACKGROUND_CALL = "(?i)" + "|".join(_BACKGROUND_CALLS.values())
_THANK_YOU_PAGES = {
    "WooCommerce": r"^[^?]*/order-received/\d+|[?&]order-received=\d+",
    "Magento": r"^[^?]*/checkout/onepage/success(?:[/?]|$)",
    "Shopware": r"^[^?]*/checkout/finish\?(?:.*&)?orderId=",
    "Shopify": r"^[^?]*/checkouts/[^?]+/thank[-_]you",
}
THANK_YOU_PAGE = "(?i)" + "|".join(_THANK_YOU_PAGES.values())
PIXEL = r"(?i)^[^?]*(?:\.gif|\.json|/add\.js)(?:\?|$)"
"""An asset by its ending, which shops call to record a step."""
FAILED_PAYMENT = r"[?&]paymentFailed=(?:1|true)"
"""Shopware shows its thank-you page for a failed payment too."""
NAMED_ORDER = (
    r"(?i)[?&;](?:order(?:[-_]?(?:id|no|nr|num|number|ref|received))?|id_order|oid|transaction_?id|increment_id)="
    r"([^&;#]{1,64})(?:[&;#]|$)|/order-received/(\d+)"
)
LIKELY_ORDER = (
    r"(?i)/[a-z_-]*(?:order|confirm|thank|receipt|success|complete)[a-z_-]*/([a-z0-9-]*\d{3}[a-z0-9-]*)(?:[/?]|$)"
)
ORIGIN = r"^(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//[^/?#]*"


def local_part(urls: pl.Series) -> pl.Series:
    """Return the URLs without their scheme and host."""
    return urls.str.replace(ORIGIN, "").replace("", "/")


def url_rules(settings: ReadSettings) -> list[tuple[str, str]]:
    """Return the user's patterns, strongest first. Like activities, they ignore letter case."""
    rules = {"purchase": settings.purchase_url, "cart": settings.cart_url, "checkout": settings.checkout_url}
    rules |= {"search": settings.search_url, "view": settings.view_url}
    return [(kind, f"(?i){pattern}") for kind, pattern in rules.items() if pattern]
