"""Kafka's failures, as lines for users and as classes that say whether trying again can help."""

from confluent_kafka import KafkaError

from scorestream.errors import ScorestreamError


class KafkaAway(ScorestreamError):
    """The cluster does not answer, or is between leaders. Worth retrying."""


class LoginFailed(ScorestreamError):
    """The credentials or a certificate were refused."""


class AccessDenied(ScorestreamError):
    """The cluster's ACLs do not allow the request."""


class TopicMissing(ScorestreamError):
    pass


class SettingRefused(ScorestreamError):
    """The cluster does not allow a topic as it was asked for."""


_AWAY = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._MSG_TIMED_OUT,
    KafkaError._NOENT,  # no partition has a leader
    KafkaError._RESOLVE,
    KafkaError._SSL,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._WAIT_COORD,
    KafkaError._DESTROY_BROKER,
    KafkaError.BROKER_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.KAFKA_STORAGE_ERROR,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NETWORK_EXCEPTION,
    KafkaError.NOT_CONTROLLER,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_ENOUGH_REPLICAS,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.REPLICA_NOT_AVAILABLE,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.UNKNOWN_LEADER_EPOCH,
}
_DENIED = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
}
_MISSING = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION}


def explain(error: KafkaError, action: str) -> ScorestreamError:
    """For an error of any client. `action` follows "cannot", as in "read topic 'incident'"."""
    code, reason = error.code(), " ".join(error.str().split())
    if _is_login_failure(error):
        return LoginFailed(f"cannot log in to Kafka: {reason}")
    if code in _DENIED:
        return AccessDenied(f"cannot {action}: access is denied; 'scorestream topics' lists the ACLs to ask for")
    if code in _MISSING:
        return TopicMissing(f"cannot {action}: it does not exist")
    if code in (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG):
        return SettingRefused(f"cannot {action}: {reason}")
    if code in (KafkaError.UNSUPPORTED_COMPRESSION_TYPE, KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT):
        reason += "; if the cluster refuses lz4, set the client property compression.type to gzip or none"
    away = code in _AWAY or code == KafkaError._AUTHENTICATION or error.retriable()
    return (KafkaAway if away else ScorestreamError)(f"cannot {action}: {reason}")


def _is_login_failure(error: KafkaError) -> bool:
    """librdkafka gives the same codes to a refusal and to a connection that broke during the handshake."""
    if error.code() == KafkaError._SSL:
        return "certificate" in error.str()
    if error.code() == KafkaError._AUTHENTICATION:
        return not any(sign in error.str() for sign in ("transport failure", "Timed out", "Disconnected"))
    return error.code() in (KafkaError.SASL_AUTHENTICATION_FAILED, KafkaError.UNSUPPORTED_SASL_MECHANISM)
