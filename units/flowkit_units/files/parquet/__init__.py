"""Events to Arrow columns and back. Only `type_names` can be imported without pyarrow."""
