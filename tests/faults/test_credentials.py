"""No credential of a tracking URI or a scheduler address is printed or stored."""

import json
import logging
import sys
from pathlib import Path

import pytest

from ntbench import NtbenchError
from ntbench.cli.signals import handle_stop_signals
from ntbench.experiment.storage.workspace import get_web_url
from ntbench.utils.credentials import redact_text, redact_uri
from ntbench.workflows.ui import get_ui_url
from tests.helpers.experiments import FOLDS, run_small_train, write_splits_file


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("https://s3cret@host/mlflow", "https://***@host/mlflow"),
        ("https://s3cret:x-oauth-basic@host", "https://***@host"),
        ("postgresql+psycopg://me:s3/c@r#e?t :x@host:5432/db", "postgresql+psycopg://***@host:5432/db"),
        ("me:s3cret@host:8786", "***@host:8786"),
        ("https://me:s3cret@host/?sig=s3cret&a", "https://***@host/?***"),
        ("https://host?token=s3@cret", "https://***"),
        ("mssql+pyodbc:///?odbc_connect=PWD%3Ds3cret", "mssql+pyodbc:///?***"),
    ],
)
def test_redact_uri_masks_user_information_and_query(uri, expected):
    assert redact_uri(uri) == expected
    assert redact_text(f"Cannot parse {uri}", uri).count("s3") == 0


@pytest.mark.parametrize(
    "uri",
    ["http://host:5000/mlflow", "tcp://[::1]:8786", "sqlite:////me@lab/a.db?timeout=9", "/me@lab/mlruns", "databricks"],
)
def test_uri_without_credentials_is_unchanged(uri):
    assert redact_uri(uri) == uri
    assert redact_text(f"Cannot reach {uri}", uri) == f"Cannot reach {uri}"


def test_redact_text_masks_fragments_and_other_spellings_of_a_secret():
    message = "host='topsecret', port 'hush', password 'hush quiet', url /x%20quiet"
    expected = "host='***', port '***', password '*** ***', url /x%***"
    assert redact_text(message, "http://TopSecret:hush quiet@host") == expected


def test_web_url_has_no_credentials():
    assert get_web_url("https://me:s3@cret@host:5000/@lab/?token=s3cret", "#/a") == "https://host:5000/@lab/#/a"


@pytest.mark.with_mlflow
@pytest.mark.parametrize(
    "template", ["http://s3cret@{}", "http://me:s3cret/s3cret@{}", "http://{}/?token=s3cret", "s3cret:s3cret@{}"]
)
def test_tracking_credentials_are_neither_printed_nor_stored(template, closed_port, monkeypatch, capsys, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", template.format(f"127.0.0.1:{closed_port}"))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    result = run_small_train(models="wl-subtree", no_baseline=True, splits=write_splits_file(FOLDS[:1]))
    with pytest.raises(NtbenchError) as error_info:
        get_ui_url(Path("ntbench-runs"), closed_port)
    stderr = capsys.readouterr().err
    assert "The experiment continues" in stderr
    assert "s3cret" not in stderr + caplog.text + json.dumps(result.to_dict()) + str(error_info.value)
    assert not any(b"s3cret" in path.read_bytes() for path in result.folder.rglob("*.*"))


def test_scheduler_credentials_are_neither_printed_nor_stored(monkeypatch, caplog):
    def refuse_connection(address, **options):
        logging.getLogger("dask-mock").warning("Retrying %s", address)
        raise RuntimeError(f"invalid address {address.split('/')}")

    monkeypatch.setattr("distributed.Client.__init__", lambda self, address, **options: refuse_connection(address))
    monkeypatch.setattr("distributed.Client.__del__", lambda self: None)
    with pytest.raises(NtbenchError, match=r"scheduler at \*\*\*@127.0.0.1:8786") as error_info:
        run_small_train(models="wl-subtree", name="mine", scheduler="me:s3cret/s3cret@127.0.0.1:8786")
    assert "Retrying" in caplog.text
    assert "s3cret" not in str(error_info.value) + caplog.text
    assert "s3cret" not in Path("ntbench-runs/experiments/mine/status.json").read_text()


@pytest.mark.parametrize("arguments", [["--scheduler", "s3cret@host:1"], ["--scheduler=tls://me:s3cret s3cret@host:1"]])
def test_resume_command_has_no_credentials(arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["ntbench", "tune", "me@lab.csv", *arguments])
    with pytest.raises(SystemExit), handle_stop_signals():
        raise KeyboardInterrupt
    stderr = capsys.readouterr().err
    assert "ntbench tune me@lab.csv" in stderr
    assert "***@host:1" in stderr
    assert "s3cret" not in stderr
