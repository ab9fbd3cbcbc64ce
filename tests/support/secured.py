"""A locked-down broker: SASL/SCRAM over TLS, and ACLs that deny whatever a test does not grant."""

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme
from confluent_kafka import admin as kafka

from scorestream.connectors.kafka.admin import Admin
from scorestream.local.broker import HOST, LocalBroker, free_port
from scorestream.settings import Settings
from tests.support.kafka import need_local_broker, unique
from tests.support.waiting import wait_for


@dataclass(frozen=True)
class User:
    name: str
    password: str
    env: dict  # the SCORESTREAM_* variables that log in as this user

    def settings(self, **given):
        start = "SCORESTREAM_KAFKA_"
        properties = {key.removeprefix(start).lower(): text for key, text in self.env.items() if key.startswith(start)}
        properties |= given.pop("kafka", {})
        return Settings(brokers=self.env["SCORESTREAM_BROKERS"], kafka=properties, **given)


@dataclass(frozen=True)
class SecuredBroker:
    address: str
    ca_file: Path
    root_address: str  # a plain listener on which everything is allowed

    @property
    def root(self):
        return Settings(brokers=self.root_address)

    def user(self, acls=()):
        """A new user, allowed only `acls`: ("topic" or "group", name, operations). A name may end in `*`."""
        name, password = unique("user"), unique("password")
        credential = kafka.ScramCredentialInfo(kafka.ScramMechanism.SCRAM_SHA_512, 4096)
        bindings = [_binding(name, kind, resource, operation) for kind, resource, ops in acls for operation in ops]
        with Admin(self.root) as admin:
            client = admin.client
            change = kafka.UserScramCredentialUpsertion(name, credential, password.encode())
            client.alter_user_scram_credentials([change])[name].result()
            # The broker applies changes in order, so once it shows this last one it has the others.
            last = _binding(name, "group", name, "describe")
            for batch in filter(None, [bindings, [last]]):
                for future in client.create_acls(batch).values():
                    future.result()
            wait_for(lambda: client.describe_acls(kafka.AclBindingFilter(*last._to_tuple())).result(), "the ACLs")
        env = {
            "SCORESTREAM_BROKERS": self.address,
            "SCORESTREAM_KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
            "SCORESTREAM_KAFKA_SSL_CA_LOCATION": str(self.ca_file),
            "SCORESTREAM_KAFKA_SASL_MECHANISM": "SCRAM-SHA-512",
            "SCORESTREAM_KAFKA_SASL_USERNAME": name,
            "SCORESTREAM_KAFKA_SASL_PASSWORD": password,
        }
        return User(name, password, env)


def _binding(user, kind, name, operation):
    pattern = "prefixed" if name.endswith("*") else "literal"
    return kafka.AclBinding(kind, name.removesuffix("*"), pattern, f"User:{user}", "*", operation, "allow")


@contextmanager
def secured_broker():
    need_local_broker()
    with tempfile.TemporaryDirectory(prefix="scorestream-tls-") as folder:
        ca_file, key_file = Path(folder, "ca.pem"), Path(folder, "server.pem")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(ca_file)
        key_file.write_bytes(_key_store(authority.issue_cert(HOST)))
        address = f"{HOST}:{free_port()}"
        broker = LocalBroker()
        broker.properties = {
            "listeners": f"PLAINTEXT://{broker.address},CONTROLLER://{HOST}:{broker.controller_port},SECURE://{address}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL",
            "listener.name.secure.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.secure.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(key_file),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
        with broker:
            yield SecuredBroker(address, ca_file, broker.address)


def _key_store(certificate):
    """Kafka reads only PKCS #8 keys."""
    from cryptography.hazmat.primitives import serialization as pem

    key = pem.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    chain = b"".join(part.bytes() for part in certificate.cert_chain_pems)
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()) + chain
