"""Shop platforms' own exports, and the columns in them that do not go by their usual names."""

from collections.abc import Mapping
from typing import NamedTuple


class Export(NamedTuple):
    source: str
    marks: str
    """It is known by having all of these columns."""
    names: dict[str, str]
    """These replace the usual names of their roles. An empty one turns its role off."""
    statuses: Mapping[str, str] = {}
    """Words that mean something else elsewhere."""


_WOOCOMMERCE_LINES = {
    "item": "sku product_id",
    "item_name": "item_name name product_name",
    "revenue": "",
    "discount": "",
}
_MAGENTO_STATUSES = {"closed": "refunded"}
ORDER_EXPORTS = [
    Export(
        "Shopify: Orders, Export",
        "name lineitem_price",
        {
            "order_id": "name",
            "other_id": "id",
            "device": "",  # Its Device ID is a till.
            "revenue": "",
            "discount": "lineitem_discount",
            "subtotal": "subtotal",
            "order_total": "total",
            "tags": "tags",
        },
    ),
    Export(
        "WooCommerce: Analytics, Orders, Download",
        "products items_sold",
        {
            "user": "user_id customer_id",  # Its Customer is a person's name.
            "products": "products",
            "revenue": "net_sales n_revenue",
            "formatted_amount": "n_revenue_formatted",
        },
    ),
    Export(
        "WooCommerce: the plugin Advanced Order Export",
        "item_cost order_subtotal_amount",
        _WOOCOMMERCE_LINES | {"subtotal": "order_subtotal_amount", "order_discount": "cart_discount_amount"},
    ),
    Export(
        "WooCommerce: the same, where only the quantities show what was refunded",
        "item_cost quantity_refund",
        _WOOCOMMERCE_LINES | {"quantity": "quantity_refund", "refunded_amount": ""},
    ),
    Export("WooCommerce: the same, with other columns", "item_cost", _WOOCOMMERCE_LINES),
    Export(
        "Magento: Sales, Orders, Export",
        "id purchase_date",
        {
            "order_id": "id",
            "user": "user_id customer_id",
            "revenue": "row_total subtotal",
            "order_total": "grand_total_purchased grand_total_base",
            "converted_amount": "grand_total_base",
        },
        _MAGENTO_STATUSES,
    ),
    Export(
        "Magento: the table sales_order_item",
        "parent_item_id qty_ordered",
        {
            "order_id": "increment_id order_id",
            "item": "sku",
            "item_name": "name",
            "category": "category",
            "revenue": "",
            "parent_line": "parent_item_id",
        },
        _MAGENTO_STATUSES,
    ),
    Export(
        "Shopware 6: the export profile Default orders",
        "order_number line_items",
        {
            "order_id": "order_number",
            "other_id": "id",
            "products": "line_items",
            "order_status": "order_state payment_state status order_state_id",
        },
    ),
]
CATALOGUE_EXPORTS = [
    Export(
        "Shopify: Products, Export",
        "handle title",
        {"item": "variant_sku sku handle title", "category": "type product_category", "parent": "handle"},
    ),
    Export("WooCommerce: Products, Export", "categories parent", {"parent": "parent"}),
    Export("Magento: Data Transfer, Export", "sku categories url_key", {"item": "sku name url_key", "category": ""}),
]
