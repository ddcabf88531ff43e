"""Gathers everything that files and the driver can tell, without importing TensorFlow."""

from __future__ import annotations

from collections.abc import Mapping

from tfcheck.env.driver import TIMEOUT_SECONDS, read_driver, start_query
from tfcheck.env.facts import EnvFacts
from tfcheck.env.host import read_host
from tfcheck.env.installed import read_installed
from tfcheck.env.loader import locate_libraries


def collect(python: str, environ: Mapping[str, str], timeout: float = TIMEOUT_SECONDS) -> EnvFacts:
    query = start_query(environ)
    try:
        facts = collect_files(python, environ)
    except BaseException:
        query.finish(0)
        raise
    facts.driver = read_driver(query, min(timeout, TIMEOUT_SECONDS))
    return facts


def collect_files(python: str, environ: Mapping[str, str]) -> EnvFacts:
    found, build = read_installed(python, environ)
    facts = EnvFacts(read_host(environ), found, build, variables=dict(environ))
    if build.has_cuda:
        locate_libraries(facts, environ)
    return facts
