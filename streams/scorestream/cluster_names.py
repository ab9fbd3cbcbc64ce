"""How a topic, group or agent on a named cluster is written: `incident@east`. On the default cluster it is bare."""

DEFAULT = "default"  # the cluster of SCORESTREAM_BROKERS, which also holds our own topics


def qualified(name: str, cluster: str) -> str:
    return name if cluster == DEFAULT else f"{name}@{cluster}"


def name_and_cluster(text: str) -> tuple[str, str]:
    """The reverse of `qualified`. No topic's name has an `@`."""
    name, _, cluster = text.partition("@")
    return name, cluster or DEFAULT
