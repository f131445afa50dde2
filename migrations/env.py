"""Alembic's entry point. `service.store.migrate` supplies the connection and owns the transaction."""

from alembic import context

from service.store.records import Record

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Record.metadata,
    render_as_batch=True,
    transactional_ddl=True,
)
context.run_migrations()
