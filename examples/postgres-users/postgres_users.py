"""Manages PostgreSQL's users through psycopg, which blocks.

Each PostgresUser gets a role, and a Secret with its login. Give the service an administrator's URL
in KUBEBUS_DATABASE_URL.
"""

import contextlib
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import psycopg
from msgspec import Meta
from psycopg import sql
from psycopg_pool import ConnectionPool

import kubebus as kb
from kubebus_schemas.kinds import Secret

MARK = "managed by example.dev/postgres-user"
"""The comment of each role that this service has made. It changes and drops no other."""
LONGEST_ROLE = 63


class Options(kb.Struct):
    database_url: Annotated[str, Meta(description="The login of a role with CREATEROLE.")] = ""
    check_seconds: Annotated[float, Meta(gt=0, description="The time between drift checks.")] = 60


class PostgresUserSpec(kb.Struct):
    connection_limit: Annotated[int, Meta(gt=0, le=1000)] = 10


class PostgresUserStatus(kb.Status):
    role: str = ""


class PostgresUser(kb.Object):
    """A role that can log in. The Secret of the same name has its `username` and `password`."""

    api: ClassVar = kb.Api("example.dev", "v1", "PostgresUser", "postgresusers")
    spec: PostgresUserSpec = PostgresUserSpec()
    status: PostgresUserStatus = PostgresUserStatus()

    @property
    def role(self) -> str:
        """Kubernetes' names have no underscore, so no two objects get the same role."""
        return f"{self.metadata.namespace}_{self.name}"


class Role(NamedTuple):
    comment: str | None
    can_log_in: bool
    connection_limit: int


@dataclass
class Database:
    url: str
    pool: ConnectionPool

    @contextlib.contextmanager
    def transaction(self) -> Iterator[psycopg.Connection]:
        try:
            with self.pool.connection() as connection:
                yield connection
        except psycopg.OperationalError as error:
            raise kb.Failed("DatabaseAway", str(error), retry_after=5) from error

    def accepts(self, role: str, password: str) -> bool:
        try:
            psycopg.connect(self.url, user=role, password=password, connect_timeout=5).close()
        except psycopg.OperationalError as error:
            return "too many connections" in str(error)  # which comes after authentication
        return True


def lifespan(service: kb.ServiceContext) -> Iterator[Database]:
    if not (url := service.options(Options).database_url):
        raise kb.KubebusError("there is no database; set KUBEBUS_DATABASE_URL")
    check = ConnectionPool.check_connection
    with ConnectionPool(url, min_size=1, max_size=4, timeout=10, check=check) as pool:
        yield Database(url, pool)


users = kb.Controller(PostgresUser, owns=[Secret], finalizer="example.dev/postgres-user")
service = kb.Service(
    "postgres-users", users, crds=[PostgresUser], options=Options, lifespan=lifespan
)


@users.reconciler
def reconcile(user: PostgresUser, ctx: kb.BlockingContext) -> PostgresUserStatus:
    if len(user.role) > LONGEST_ROLE:
        raise kb.Stalled("NameTooLong", f"the role {user.role} is too long; use a shorter name")
    ctx.wake_after(ctx.options(Options).check_seconds)  # PostgreSQL sends no events
    # The Secret comes first, so that no crash leaves a role whose password nobody has.
    login = {"username": user.role.encode(), "password": secrets.token_urlsafe().encode()}
    secret = ctx.child(Secret, user.name) or ctx.ensure(Secret.named(user.name, data=login))
    password, database = secret.data["password"].decode(), ctx.shared(Database)

    wanted = Role(MARK, can_log_in=True, connection_limit=user.spec.connection_limit)
    with database.transaction() as connection:
        found = read_role(connection, user.role)
        if found and found.comment != MARK:
            raise kb.Stalled("RoleExists", f"someone else made the role {user.role}; drop it")
        if found != wanted or not database.accepts(user.role, password):
            write_role(connection, user.role, wanted, password, exists=found is not None)
            if user.status.role and user.status.observed_generation == user.metadata.generation:
                ctx.event("DriftRepaired", "the role was reset", occurrence=str(ctx.now))
    return PostgresUserStatus(role=user.role)


@users.cleanup
def drop_role(user: PostgresUser, ctx: kb.BlockingContext) -> None:
    with ctx.shared(Database).transaction() as connection:
        found = read_role(connection, user.role)
        if found is None or found.comment != MARK:
            return
        try:
            connection.execute(sql.SQL("DROP ROLE {}").format(sql.Identifier(user.role)))
        except psycopg.errors.DependentObjectsStillExist:
            message = f"the role {user.role} still owns data; reassign or drop that"
            retry = ctx.options(Options).check_seconds
            raise kb.Stalled("RoleInUse", message, retry_after=retry) from None


def read_role(connection: psycopg.Connection, name: str) -> Role | None:
    # As text, or PostgreSQL would cut a long name short and find another object's role.
    query = """
        SELECT shobj_description(oid, 'pg_authid'), rolcanlogin, rolconnlimit
        FROM pg_roles WHERE rolname::text = %s::text
    """
    row = connection.execute(query, [name]).fetchone()
    return Role(*row) if row else None


def write_role(
    connection: psycopg.Connection, name: str, role: Role, password: str, *, exists: bool
) -> None:
    # Only the hash is sent, since the server may log the statement.
    hashed = connection.pgconn.encrypt_password(password.encode(), name.encode(), b"scram-sha-256")
    verb, identifier = sql.SQL("ALTER" if exists else "CREATE"), sql.Identifier(name)
    statement = sql.SQL("{} ROLE {} LOGIN CONNECTION LIMIT {} PASSWORD {}")
    connection.execute(statement.format(verb, identifier, role.connection_limit, hashed.decode()))
    connection.execute(sql.SQL("COMMENT ON ROLE {} IS {}").format(identifier, role.comment))
