"""The fields of a request that are read, under nginx's names for them. Every log format is translated into these."""

import re

CLIENT_HEADERS = {
    "http_cf_connecting_ip": "Cloudflare",
    "http_true_client_ip": "Akamai, Cloudflare",
    "http_fastly_client_ip": "Fastly",
    "http_cloudfront_viewer_address": "CloudFront",
    "http_x_azure_clientip": "Azure Front Door",
    "http_x_original_forwarded_for": "ingress-nginx",
    "http_x_forwarded_for": "most proxies",
    "http_forwarded": "RFC 7239",
    "http_x_real_ip": "nginx",
    "http_x_envoy_external_address": "Envoy",
    "http_x_client_ip": "F5, Citrix, and any other header that ends so",
    "proxy_protocol_addr": "HAProxy's PROXY protocol",
}
"""Where proxies name the client, and who does. Those that stand nearer to the client come first."""
PREFETCH_HEADERS = {
    "http_sec_purpose": "the Fetch standard",
    "http_purpose": "Chrome",
    "http_x_purpose": "Safari",
    "http_x_moz": "Firefox",
    "http_x_sec_purpose": "Turbo",
    "http_next_router_prefetch": "Next.js",
    "http_x_middleware_prefetch": "Next.js",
}
"""Where a request says that nobody has asked for the page yet, and who sends each."""
TIME_PARTS = ("year", "month", "day", "hour", "minute", "second", "fraction", "half", "zone")
"""Apache can write a time in pieces."""

_OTHER_NAMES = {
    "time": "time_iso8601 time_local timestamp timestamp_ms date msec ts",
    "remote_addr": "c_ip client_ip remote_ip ip clientip remote_address",
    "remote_user": "cs_username",
    "request": "",
    "request_method": "method cs_method",
    "request_uri": "url cs_uri",
    "uri": "path cs_uri_stem document_uri",
    "args": "query_string request_query query cs_uri_query",
    "status": "sc_status status_code response_status",
    "http_user_agent": "agent useragent",
    "http_referer": "referrer http_referrer cs_referrer",
    "http_cookie": "cookies",
    "uid_got": "",
    "sent_http_content_type": "sc_content_type upstream_http_content_type",
    "http_x_forwarded_for": "proxy_add_x_forwarded_for forwarded_for xff",
}
"""From the W3C extended format, CloudFront's fields, and the JSON examples of ingress-nginx and Matomo."""
VARIABLES = tuple(dict.fromkeys([*_OTHER_NAMES, *CLIENT_HEADERS, *PREFETCH_HEADERS]))
HEADERS = [name for name in VARIABLES if name.startswith("http_")]
_BY_NAME = {name: name for name in VARIABLES} | {header.removeprefix("http_"): header for header in HEADERS}
_BY_NAME |= {f"cs_{header.removeprefix('http_')}": header for header in HEADERS}
_BY_NAME |= {name: variable for variable, names in _OTHER_NAMES.items() for name in names.split()}


def variable(field: str) -> str | None:
    """Return the variable that a field such as `cs(User-Agent)` holds, or None if it is not read."""
    name = re.sub(r"\W", "_", field.lower()).strip("_")
    names_client = re.fullmatch(r"(?:http|cs|x)_\w*(?:client|real|connecting)_?ip", name)
    return name if name.startswith("cookie_") else _BY_NAME.get(name, names_client and "http_x_client_ip")


def header_name(variable: str) -> str:
    """Return a header's name as Go's servers write it, such as `X-Real-Ip`."""
    return variable.removeprefix("http_").replace("_", "-").title()
