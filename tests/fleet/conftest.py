from tests.fleet.processes import fleet, postgres_fleet

__all__ = ["fleet", "postgres_fleet"]
