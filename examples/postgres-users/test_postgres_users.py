from collections.abc import Iterator

import psycopg
import pytest
from postgres_users import MARK, Options, PostgresUser, PostgresUserSpec, Role, read_role, service
from psycopg import sql

from kubebus.testing import Cluster, eventually
from kubebus_schemas.kinds import Secret

pytestmark = pytest.mark.asyncio

APP = PostgresUser.named("app", spec=PostgresUserSpec(connection_limit=5))
AS_WANTED = Role(MARK, can_log_in=True, connection_limit=5)


@pytest.fixture
def admin(database_url: str) -> Iterator[psycopg.Connection]:
    with psycopg.connect(database_url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def options(database_url: str) -> Options:
    return Options(database_url, check_seconds=1)


def is_ready(user: PostgresUser) -> bool:
    return user.status.holds("Ready")


def change(admin: psycopg.Connection, statement: str, role: str) -> None:
    admin.execute(sql.SQL(statement).format(sql.Identifier(role)))


async def can_log_in(cluster: Cluster, url: str) -> bool:
    secret = await cluster.get(Secret, "app")
    assert secret is not None
    login = {name: value.decode() for name, value in secret.data.items()}
    try:
        psycopg.connect(url, user=login["username"], password=login["password"]).close()
    except psycopg.OperationalError:
        return False
    return True


async def test_drift_is_repaired(
    cluster: Cluster, admin: psycopg.Connection, options: Options
) -> None:
    await cluster.start(service, options=options)
    role = (await cluster.settle(service, APP, until=is_ready)).status.role
    assert await can_log_in(cluster, options.database_url)

    for drift in ("ALTER ROLE {} NOLOGIN CONNECTION LIMIT 99", "DROP ROLE {}"):
        change(admin, drift, role)
        await eventually(lambda: read_role(admin, role) == AS_WANTED)
    change(admin, "ALTER ROLE {} PASSWORD 'other'", role)
    await eventually(lambda: can_log_in(cluster, options.database_url))


async def test_a_role_that_owns_data_outlives_its_object_until_the_data_is_gone(
    cluster: Cluster, admin: psycopg.Connection, options: Options
) -> None:
    await cluster.start(service, options=options)
    user = await cluster.settle(service, APP, until=is_ready)
    change(admin, "CREATE SCHEMA shop AUTHORIZATION {}", user.role)
    await cluster.kube.delete(user.api, user.key)

    async def reason() -> str | None:
        stored = await cluster.get(PostgresUser, "app")
        return stored.status.reason("Ready") if stored else "gone"

    async def has_reason(expected: str) -> bool:
        return await reason() == expected

    await eventually(lambda: has_reason("RoleInUse"))
    admin.execute("DROP SCHEMA shop")
    await eventually(lambda: has_reason("gone"))
    assert read_role(admin, user.role) is None


async def test_someone_elses_role_is_neither_changed_nor_dropped(
    cluster: Cluster, admin: psycopg.Connection, options: Options
) -> None:
    change(admin, "CREATE ROLE {}", role := f"{cluster.namespace}_app")
    await cluster.start(service, options=options)
    user = await cluster.settle(service, APP)
    assert user.status.reason("Stalled") == "RoleExists"
    await cluster.delete(user)
    assert read_role(admin, role) == Role(None, can_log_in=False, connection_limit=-1)


async def test_a_crash_of_either_replica_changes_nothing(
    cluster: Cluster, admin: psycopg.Connection, database_url: str
) -> None:
    async def scenario(cluster: Cluster) -> object:
        user = await cluster.settle(service, APP, until=is_ready)
        created = read_role(admin, user.role), await can_log_in(cluster, database_url)
        await cluster.delete(user)
        assert (*created, read_role(admin, user.role)) == (AS_WANTED, True, None)
        return created

    # It adds the finalizer, creates the Secret and removes the finalizer.
    options = Options(database_url)
    assert (
        await cluster.crash_after_every_write(service, scenario, options=options, replicas=2) == 3
    )
