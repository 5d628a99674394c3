-- One row per line of a GA4 export, in order, with the columns that its Parquet form has.
select unnest(try(json_transform(text, '{
    "event_timestamp": "bigint",
    "event_name": "varchar",
    "user_id": "varchar",
    "user_pseudo_id": "varchar",
    "event_params": [{"key": "varchar", "value": {"string_value": "varchar"}}],
    "ecommerce": {"transaction_id": "varchar", "purchase_revenue": "double"},
    "items": [{
        "item_id": "varchar", "item_name": "varchar", "item_brand": "varchar", "item_category": "varchar",
        "price": "double", "quantity": "double", "item_revenue": "double"
    }]
}')))
from lines
