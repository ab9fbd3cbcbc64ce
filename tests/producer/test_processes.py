"""How a program's end, or a fork, bears on the reports."""

import subprocess
import sys
from textwrap import dedent

import pytest

from scorestream.producer.report import Totals
from tests.support.kafka import read_all
from tests.support.reports import reported, weigh
from tests.support.waiting import wait_for

START = """
import multiprocessing, os, sys
from scorestream import Producer
brokers, reports, topic = sys.argv[1:]
def make(**options):
    return Producer({"bootstrap.servers": brokers}, report_topic=reports, **options)
"""


@pytest.fixture
def program(kafka_settings, topic):
    arguments = [kafka_settings.brokers, kafka_settings.topic("producer-reports"), topic]
    return lambda code: [sys.executable, "-c", START + dedent(code), *arguments]


def test_the_import_brings_nothing_heavy():
    code = "import sys; from scorestream import AIOProducer, Producer, ProducerLimitError; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "confluent_kafka" in modules
    assert not {"polars", "faust", "pydantic", "sqlalchemy", "scorestream.storage"}.intersection(modules)


def test_exit_without_flush_or_close_reports(program, kafka_settings):
    subprocess.run(program("producer = make(); producer.produce(topic, 'abc')"), check=True)
    assert reported(kafka_settings) == Totals(1, 3)


def test_a_killed_program_has_reported(program, kafka_settings):
    code = "producer = make(report_every=0.02); producer.produce(topic, 'abc'); producer.flush(); input()"
    with subprocess.Popen(program(code), stdin=subprocess.PIPE) as process:
        try:
            wait_for(lambda: reported(kafka_settings).messages)
        finally:
            process.kill()
    assert reported(kafka_settings) == Totals(1, 3)


def test_forked_children_report_their_own_sends_only(program, kafka_settings, topic):
    code = """
        def child():
            global own
            try:
                inherited.produce(topic, "lost")
            except Exception as error:
                print(error, flush=True)
            inherited.close()
            own = make()
            own.produce(topic, "child")

        inherited = make()
        inherited.produce(topic, "parent")
        inherited.flush()
        if os.fork() == 0:
            sys.exit(child())
        os.wait()
        worker = multiprocessing.get_context("fork").Process(target=child)
        worker.start()
        worker.join()
        inherited.produce(topic, "parent")
    """
    result = subprocess.run(program(code), check=True, capture_output=True, text=True, timeout=60)
    assert "was process forked" not in result.stderr  # said when a child frees a client, which can also hang
    assert result.stdout.count("made before a fork") == 2
    assert reported(kafka_settings) == Totals(*weigh(read_all(kafka_settings, topic))) == Totals(4, 22)
