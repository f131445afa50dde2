"""The errors for stored data that is no longer what was written."""

from algorithms.errors import quote
from service.errors import Unavailable


class Damaged(Unavailable):
    """Trying again will not help: someone must restore or replace the data."""


class DatabaseDamaged(Damaged):
    """The damage is to the database's own pages, so nothing in it can be relied on."""


def damaged_database(cause: object) -> DatabaseDamaged:
    """The error for a page or a stored document that cannot be read."""
    return DatabaseDamaged(
        "database_damaged",
        f"The database is damaged ({cause}). Stop the service, restore a backup "
        "(`boundwise restore`, or pg_restore for PostgreSQL), and start it again.",
    )


def damaged_table(name: str, dataset_id: str, cause: object) -> Damaged:
    """The error for a dataset's damaged Parquet file."""
    return Damaged(
        "table_damaged",
        f"The stored table of dataset {quote(name)} ({dataset_id}) is damaged: {cause}. "
        "Delete the dataset and upload it again, or restore a backup.",
    )


def damaged_model(model: str, number: int, cause: object) -> Damaged:
    """The error for a version's damaged model file."""
    return Damaged(
        "model_damaged",
        f"The stored model of version {number} of {quote(model)} is damaged: {cause}. "
        "Train its recipe again, import an export of it, or restore a backup.",
    )
