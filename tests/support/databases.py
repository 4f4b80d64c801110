"""Real database servers, which take connections with and without TLS, and a real pooler."""

import shutil
import socket
from contextlib import closing

import pg8000.native
import pymysql
import trustme

from tests.support.ports import free_port
from tests.support.programs import FromDebian, Program, debian

USER, PASSWORD = "health", "s3cr3t-pässword"
AUTHORITY = trustme.CA()
TLS = {"useTls": True, "ca": AUTHORITY.cert_pem.bytes().decode()}


class Database(Program):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        certificate = AUTHORITY.issue_cert(self.address)
        certificate.cert_chain_pems[0].write_to_path(self.folder / "cert.pem")
        certificate.private_key_pem.write_to_path(self.folder / "key.pem")
        (self.folder / "key.pem").chmod(0o600)
        self.tls_port = self.port

    def login(self):
        return {"user": USER, "password": {"secretRef": {"name": "db", "key": "password"}}}


class Valkey(Database):
    TYPE = "redis"

    def login(self):
        return {"username": USER, "password": super().login()["password"]}

    def start(self, *options, first=()):
        self.tls_port = free_port()
        self.run(
            "valkey-server",
            *first,
            *("--bind", self.address, "--port", self.port, "--tls-port", self.tls_port),
            *("--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"),
            *("--tls-auth-clients", "no", "--save", "", "--repl-diskless-sync-delay", 0),
            *("--user", USER, "on", f">{PASSWORD}", "+info", "+ping", *options),
        )
        return self

    def replicate(self, primary):
        self.start("--replicaof", primary.address, primary.port)
        self.wait_until(lambda: "master_link_status:up" in self.ask("INFO replication"))
        return self

    restart = start

    def promote(self):
        assert "+OK" in self.ask("REPLICAOF NO ONE")

    def connect(self):
        return socket.create_connection((self.address, self.port))

    def ask(self, command):
        with self.connect() as connection, connection.makefile("rb") as replies:
            connection.sendall(f"{command}\r\nQUIT\r\n".encode())
            connection.shutdown(socket.SHUT_WR)  # A Sentinel has no QUIT.
            return replies.read().decode()


class Postgres(Database):
    TYPE = "postgres"

    def start(self):
        self.call(
            "initdb", "-D", "data", "-U", "postgres", "--no-sync", "--no-locale", "-E", "UTF8"
        )
        (self.folder / "data/pg_hba.conf").write_text(
            "host all,replication postgres 127.0.0.0/8 trust\n"
            "host all all 127.0.0.0/8 scram-sha-256\n"
        )
        self.serve()
        self.wait_until(self._is_ready)
        self.ask(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
        self.ask(f"CREATE TABLE jobs (n int); GRANT ALL ON jobs TO {USER}")
        return self

    def replicate(self, primary, **settings):
        source = "-h", primary.address, "-p", primary.port, "-U", "postgres"
        self.call("pg_basebackup", *source, "-D", "data", "-R", "-N", "-c", "fast")
        self.serve(**settings)
        self.wait_until(lambda: bool(settings) or self._is_ready())
        return self

    def serve(self, **settings):
        settings |= {"listen_addresses": self.address, "port": self.port, "fsync": "off"}
        settings |= {"ssl": "on", "ssl_cert_file": "../cert.pem", "ssl_key_file": "../key.pem"}
        settings |= {"unix_socket_directories": "", "max_connections": 10, "timezone": "GMT0"}
        # Each backup recycles the log, which a replica that is slow to connect would still need.
        settings |= {"wal_keep_size": "256MB"}
        self.run("postgres", "-D", "data", *(f"--{k}={v}" for k, v in settings.items()))

    def restart(self):
        self.serve()

    def promote(self):
        self.ask("SELECT pg_promote()")

    def connect(self):
        place = {"host": self.address, "port": self.port, "ssl_context": False}
        return pg8000.native.Connection("postgres", **place)

    def ask(self, sql):
        with closing(self.connect()) as connection:
            return connection.run(sql)

    def _is_ready(self):
        try:
            return bool(self.ask("SELECT 1"))
        except pg8000.native.DatabaseError:
            return False


class Mysql(Database):
    TYPE = "mysql"
    SMALL = "--no-defaults", "--innodb-buffer-pool-size=16M", "--innodb-redo-log-capacity=8M"

    def start(self):
        self.call("mysqld", *self.SMALL, "--initialize-insecure", f"--datadir={self.folder}/data")
        self.serve()
        self.ask(
            f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}'",
            "CREATE DATABASE shop",
            "CREATE TABLE shop.jobs (n int)",
            f"GRANT ALL ON shop.* TO {USER}",
            f"GRANT SELECT ON performance_schema.* TO {USER}",
            f"GRANT REPLICATION CLIENT ON *.* TO {USER}",
        )
        return self

    def replicate(self, primary):
        """It starts from a copy of the primary's files, for which that is stopped."""
        ((file, position, *_),) = primary.ask("SHOW BINARY LOG STATUS")
        primary.ask("SHUTDOWN")
        primary.wait()
        shutil.copytree(primary.folder / "data", self.folder / "data")
        (self.folder / "data/auto.cnf").unlink()
        primary.serve()
        self.serve("--server-id=2", "--read-only")
        self.follow(primary.port, f", SOURCE_LOG_FILE='{file}', SOURCE_LOG_POS={position}")
        return self

    def follow(self, port, more=""):
        source = f"SOURCE_HOST='127.0.0.1', SOURCE_PORT={port}, SOURCE_USER='root'{more}"
        self.ask("STOP REPLICA", f"CHANGE REPLICATION SOURCE TO {source}", "START REPLICA")

    def serve(self, *options, wait=True):
        (self.run if wait else self.launch)(
            "mysqld",
            *self.SMALL,
            *(f"--datadir={self.folder}/data", f"--socket={self.folder}/socket", "--mysqlx=OFF"),
            *(f"--bind-address={self.address}", f"--port={self.port}", "--max-connections=10"),
            *(f"--ssl-cert={self.folder}/cert.pem", f"--ssl-key={self.folder}/key.pem", *options),
        )

    def connect(self):
        return pymysql.connect(host=self.address, port=self.port, user="root", ssl_disabled=True)

    def ask(self, *statements):
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            for each in statements:
                cursor.execute(each)
            return cursor.fetchall()


class Mariadb(FromDebian, Mysql):
    SMALL = "--no-defaults", "--innodb-buffer-pool-size=16M", "--innodb-log-file-size=8M"

    def start(self, *options):
        self.install()
        self.serve(*options)
        self.wait_until(self._is_ready)
        self.ask(
            f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}'",
            "CREATE DATABASE shop",
            "CREATE TABLE shop.jobs (n int PRIMARY KEY)",
            f"GRANT ALL ON shop.* TO {USER}",
            f"GRANT SLAVE MONITOR ON *.* TO {USER}",
        )
        return self

    def _is_ready(self):
        return True

    def install(self):
        places = f"--basedir={debian()}/usr", f"--datadir={self.folder}/data"
        how = "--skip-test-db", "--skip-name-resolve", "--auth-root-authentication-method=normal"
        self.call("mariadb-install-db", *self.SMALL, *places, *how)

    def replicate(self, primary):
        self.install()
        self.serve("--server-id=2", "--read-only")
        self.follow(primary.port)
        self.wait_until(lambda: self.ask(f"SELECT 1 FROM mysql.db WHERE user = '{USER}'"))
        return self

    def follow(self, port):
        source = f"MASTER_HOST='127.0.0.1', MASTER_PORT={port}, MASTER_USER='root'"
        self.ask(
            "STOP SLAVE", f"CHANGE MASTER TO {source}, MASTER_USE_GTID=slave_pos", "START SLAVE"
        )

    def serve(self, *options):
        self.run(
            "mariadbd",
            *(*self.SMALL, f"--basedir={debian()}/usr", f"--datadir={self.folder}/data"),
            *(f"--plugin-dir={debian()}/usr/lib/mysql/plugin", f"--socket={self.folder}/socket"),
            *(f"--bind-address={self.address}", f"--port={self.port}", "--skip-name-resolve"),
            *(f"--ssl-cert={self.folder}/cert.pem", f"--ssl-key={self.folder}/key.pem"),
            *("--max-connections=10", "--log-bin=log", "--binlog-format=ROW", *options),
        )


class Galera(Mariadb):
    """A cluster of one node."""

    def start(self):
        group, transfers = (f"{self.address}:{free_port()}" for _ in range(2))
        listeners = f"gmcast.listen_addr=tcp://{group};ist.recv_addr={transfers}"
        return super().start(
            *("--wsrep-on=ON", f"--wsrep-provider={debian()}/usr/lib/galera/libgalera_smm.so"),
            *("--wsrep-cluster-address=gcomm://", f"--wsrep-node-address={self.address}"),
            f"--wsrep-provider-options={listeners};gcache.size=8M",
        )

    def _is_ready(self):
        return self.ask("SHOW STATUS LIKE 'wsrep_ready'")[0][1] == "ON"


class Pgbouncer(FromDebian, Database):
    TYPE = "postgres"

    def start(self, postgres, **settings):
        (self.folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        settings = {"pool_mode": "transaction", "auth_type": "scram-sha-256"} | settings
        settings |= {"listen_addr": self.address, "listen_port": self.port, "unix_socket_dir": ""}
        settings |= {"auth_file": "users", "stats_users": USER, "client_tls_sslmode": "allow"}
        settings |= {"client_tls_cert_file": "cert.pem", "client_tls_key_file": "key.pem"}
        lines = ["[databases]", f"postgres = host={postgres.address} port={postgres.port}"]
        lines += ["[pgbouncer]", *(f"{key} = {value}" for key, value in settings.items())]
        (self.folder / "pgbouncer.ini").write_text("\n".join([*lines, ""]))
        self.run("pgbouncer", "pgbouncer.ini")
        return self

    def connect(self):
        place = {"host": self.address, "port": self.port, "ssl_context": False}
        return pg8000.native.Connection(USER, database="postgres", password=PASSWORD, **place)
