"""The one rule that finds a client's address, whichever format logged the request."""

import polars as pl

from topictrail.readers.distinct import on_distinct

_ADDRESS = r"^(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9a-f:]*::[0-9a-f:]*|(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4})$"
_PRIVATE = (
    r"^(?:0\.|10\.|127\.|169\.254\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7])\."
    r"|::1?$|f[cde][0-9a-f]{2}:)"
)
"""The ranges of RFC 1918, 4193 and 6598, with loopback and link-local addresses."""
_IN_EXTRA_FIELDS = r'(?:^|[\s",=])(?:\d{1,3}(?:\.\d{1,3}){3}|\[?[0-9a-fA-F]{0,4}:[0-9a-fA-F]{0,4}:)[\w.:\]]*'
_WITH_PORT = r"(?:\.\d+|\]):\d{1,4}$"
_CLIENTS_TO_JUDGE = 8


def client_addresses(requests: pl.DataFrame) -> pl.Series:
    """Return each request's first public address, or else its first of any kind, or else its peer's host name.

    Proxies' headers come first, then the fields that a server adds after its standard ones, then the peer.
    """
    peers, chains = requests["address"], [requests["forwarded"], requests["address"]]
    if requests["extra"].count():
        listed, has_port = requests["extra"].str.extract_all(_IN_EXTRA_FIELDS), pl.element().str.contains(_WITH_PORT)
        # An address with a low port is the upstream server's.
        plain, upstream = (listed.list.filter(which).list.join(",") for which in (~has_port, has_port))
        chains = [chains[0], *[plain] * _names_clients(plain, peers), peers, upstream]
    chains = [chain for chain in chains if chain.count()]
    firsts = [on_distinct(chain, _first).struct.unnest() for chain in chains]
    candidates = [first[kind] for kind in ("public", "any") for first in firsts]
    return pl.select(pl.coalesce(*candidates, peers, requests["forwarded"]).alias("address")).to_series()


def is_private(addresses: pl.Expr) -> pl.Expr:
    return addresses.str.contains(_PRIVATE)


def _names_clients(listed: pl.Series, peers: pl.Series) -> bool:
    """Say whether an unnamed field can hold clients. One that varies much less than the peers holds servers."""
    has_address = (listed != "").fill_null(False)
    behind = peers.filter(has_address).n_unique()
    return behind < _CLIENTS_TO_JUDGE or 4 * listed.filter(has_address).n_unique() > behind


def _first(chains: pl.Series) -> pl.Series:
    """Return the first `public` address in each text, and the first of `any` kind, without ports or brackets."""
    # Without brackets, a port shows only as a ninth group, or as one too long for IPv6.
    port = r"^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$|^((?:\w+:){7}\w+):\d+$|^(.*:\w+):\d{5}$"
    bare = pl.element().str.replace(port, "$1$2$3$4").str.replace(r"^::ffff:(\d+\.)", "$1")
    # Most are one bare address, which needs no picking apart.
    is_bare = chains.str.contains(_ADDRESS) & ~chains.str.contains(r":\d{5}$")
    words = chains.filter(~is_bare).str.to_lowercase().str.extract_all(r'[^\s,;="+\\]+')
    addresses = words.list.eval(bare).list.filter(pl.element().str.contains(_ADDRESS))
    public, others = addresses.list.filter(~is_private(pl.element())), (~is_bare).arg_true()
    return pl.DataFrame(
        {
            "public": chains.set(chains.str.contains(_PRIVATE), None).scatter(others, public.list.first()),
            "any": chains.clone().scatter(others, addresses.list.first()),
        }
    ).to_struct()
