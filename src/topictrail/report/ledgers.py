"""What became of every order, for the terminal, the report and the artifacts."""

from topictrail.report.wording import counted
from topictrail.workspace.summary import ShopSummary


def money(amount: float, summary: ShopSummary, decimals: int = 2) -> str:
    return f"{amount:,.{decimals}f} {summary.currency or ''}".strip()


def order_ledger_rows(summary: ShopSummary) -> list[tuple[str, int, str]]:
    """Return a label, a number of orders and their revenue for each entry that is not empty."""
    if not (ledger := summary.order_ledger) or not ledger.reported.orders:
        return []
    entries = {"reported": ledger.reported, "kept": ledger.kept}
    entries |= {f"dropped: {reason}": sales for reason, sales in ledger.dropped.items()}
    entries |= {
        "kept, but partly refunded": ledger.partly_refunded,
        "credits for no kept order": ledger.credits_for_no_order,
    }
    has_amounts = bool(ledger.reported.revenue)
    shown = ((label, sales) for label, sales in entries.items() if sales.orders or label == "kept")
    return [(label, sales.orders, money(sales.revenue, summary) if has_amounts else "") for label, sales in shown]


def order_ledger_sentence(summary: ShopSummary) -> str | None:
    if not (ledger := summary.order_ledger) or not ledger.reported.orders:
        return None
    worth = f", worth {money(ledger.kept.revenue, summary)}" * bool(ledger.reported.revenue)
    parts = [f"Orders: {ledger.reported.orders:,} reported, {ledger.kept.orders:,} kept{worth}"]
    if ledger.dropped:
        parts.append("dropped " + ", ".join(f"{sales.orders:,} {reason}" for reason, sales in ledger.dropped.items()))
    if (reduced := ledger.partly_refunded).orders:
        parts.append(f"{money(reduced.revenue, summary)} of refunds taken off {counted(reduced.orders, 'orders')}")
    if (strays := ledger.credits_for_no_order).orders:
        parts.append(
            f"{counted(strays.orders, 'credits')} for no kept order ({money(strays.revenue, summary)}) left out"
        )
    return "; ".join(parts)
