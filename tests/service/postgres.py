"""Throwaway databases on the PostgreSQL server that `BOUNDWISE_TEST_DATABASE_URL` names."""

import os
import secrets
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg

SERVER = os.environ.get("BOUNDWISE_TEST_DATABASE_URL")


def _administer(statement):
    with psycopg.connect(SERVER, autocommit=True) as connection:
        connection.execute(statement)


class ScratchDatabase:
    def __init__(self):
        self.name = f"boundwise_test_{secrets.token_hex(6)}"
        self.url = urlsplit(SERVER)._replace(path=f"/{self.name}").geturl()
        _administer(f"CREATE DATABASE {self.name}")

    @contextmanager
    def outage(self):
        """Breaks every connection and refuses new ones, without disturbing the server's other databases."""
        _administer(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS false")
        try:
            _administer(f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{self.name}'")
            yield
        finally:
            _administer(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS true")

    def drop(self):
        _administer(f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")
