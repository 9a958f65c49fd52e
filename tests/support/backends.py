"""Other backends: a real VictoriaMetrics, and a real Prometheus behind a proxy with their documented ways.

The proxy copies what each refuses and how it moves a query, but not its storage or its arithmetic.
"""

import hashlib
import hmac
import os
import re
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl, quote

import cramjam
import httpx
import promql_parser as promql
from google.protobuf.internal.encoder import _VarintBytes
from google.protobuf.internal.wire_format import ZigZagEncode

from bot.config.settings import Backend, Config, Secrets
from bot.demo import servers
from bot.env import Env
from tests.support.fakes.server import FakeServer, Reply

BACKENDS = ("thanos", "mimir", "grafana-cloud", "google", "amazon", "victoria-metrics")
AWS_REGION = "eu-west-1"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_SESSION_TOKEN": "t"}
_RANGE = re.compile(r"\[(\d+)(ms|s)\]")
_COUNTER = re.compile(r"(_total|_count|_sum|_bucket|_requests)$")
_LIMITED_TO_32_DAYS = ("mimir", "grafana-cloud", "amazon")


@contextmanager
def victoria_metrics(home):
    address = f"127.0.0.1:{servers.free_port()}"
    command = [servers.program("victoria-metrics"), f"-httpListenAddr={address}", "-retentionPeriod=10y"]
    with servers.running(
        [*command, f"-storageDataPath={home}/vm"], f"http://{address}", "/health", home / "vm.log"
    ) as url:
        yield url


def write_native_histogram(url, labels, seconds, quick, slow, since=1):
    """From each time to the next, `quick` observations are under half a second, and `slow` over two."""

    def field(number, body):
        return bytes([number << 3 | 2]) + _VarintBytes(len(body)) + body

    def histogram(step, at):
        low, high = quick * step, slow * step
        counts = field(12, b"".join(_VarintBytes(ZigZagEncode(delta)) for delta in (low, high - low)))
        spans = field(11, b"\x08\x01\x10\x01") + field(11, b"\x08\x04\x10\x01")  # buckets -1 and 2
        millis = _VarintBytes(int(at) * 1000)
        return field(4, b"\x08" + _VarintBytes(low + high) + b"\x30\x00" + spans + counts + b"\x78" + millis)

    pairs = [field(1, field(1, name.encode()) + field(2, labels[name].encode())) for name in sorted(labels)]
    series = b"".join([*pairs, *(histogram(step, at) for step, at in enumerate(seconds, since))])
    body = bytes(cramjam.snappy.compress_raw(field(1, series)))
    httpx.post(f"{url}/api/v1/write", content=body, trust_env=False).raise_for_status()


def env_for(url, database_url="sqlite://", slos=(), now=None):
    secrets = Secrets(**dict.fromkeys(Secrets.model_fields) | {"burnbot_database_url": database_url})
    env = Env(Config(prometheus=Backend(url=url), slos=tuple(slos)), secrets)
    if now:
        env.now = lambda: now
    return env


def use_test_aws_keys():
    """botocore gets made-up keys, and no way to look for real ones in a file or at a metadata address."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    files = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"], os.devnull)
    os.environ.update(AWS_KEYS | files | {"AWS_EC2_METADATA_DISABLED": "true"})


class Proxy(FakeServer):
    def __init__(self, prometheus, backend=None, left_open=False, longest=None, refusal=400):
        """`left_open` gives ranges as Prometheus 3 has them. Queries over `longest` seconds are refused."""
        super().__init__()
        assert backend in (None, *BACKENDS)
        self.backend, self.left_open, self.refusal = backend, left_open, refusal
        self.longest = longest or (32 * 86_400 if backend in _LIMITED_TO_32_DAYS else None)
        self.hang_before = 0  # queries about an earlier time get no answer
        self.hang_on = None  # nor do queries with this text
        self.refuse_on = None  # queries with this text have too many series
        self.delay = 0  # seconds that each answer takes
        self.clock_offset = 0  # seconds by which Prometheus's clock is ahead
        self.behind = httpx.Client(base_url=prometheus, trust_env=False, timeout=120)

    @property
    def settings(self):
        """What `prometheus` needs in burnbot.yaml."""
        return {"url": self.url} | ({"sigv4_region": AWS_REGION} if self.backend == "amazon" else {})

    def respond(self, request):
        if request.path.startswith(("/api/v1/write", "/api/v1/admin/")):  # a test's own set-up
            done = self.behind.post(request.path, params=request.query, content=request.body)
            return Reply(b"", done.status_code)
        form = _form(request)
        early = float(form.get("start") or form.get("time") or "inf") < self.hang_before
        if early or (self.hang_on and self.hang_on in form.get("query", "")):
            self._healed.wait(300)
            return None
        time.sleep(self.delay)
        return super().respond(request)

    def answer(self, request):
        form = _form(request)
        ranges = [_millis(found) / 1000 for found in _RANGE.finditer(form.get("query", ""))]
        length = float(form.get("end", 0)) - float(form.get("start", 0)) + max(ranges, default=0)
        if self.longest and length > self.longest:
            error = "the total query time range exceeds the limit (err-mimir-max-total-query-length)"
            return _error(error, self.refusal)
        if self.refuse_on and self.refuse_on in form.get("query", ""):
            return _error("too many series", 422)
        if self.backend and (refusal := _WAYS[self.backend](request, form)):
            return refusal
        if self.left_open and ranges:
            form["query"] = _RANGE.sub(lambda found: f"[{_millis(found) - 1}ms]", form["query"])
        if request.path.endswith("/query"):
            form.setdefault("time", time.time() + self.clock_offset)
        answer = self.behind.get(request.path, params=form)
        return Reply(answer.content, answer.status_code)


def _thanos(request, form):
    """Query Frontend moves a range to multiples of its step. With auto-downsampling, values are averages."""
    if step := float(form.get("step", 0)):
        form |= {end: float(form[end]) // step * step for end in ("start", "end")}
    if step >= 5 * 300 and form.get("max_source_resolution", "auto") == "auto":
        form["query"] = re.sub(r"last_over_time\((.*?)\[\w+\]\)", r"avg_over_time(\1[5m])", form["query"])


def _mimir(request, form):
    if not request.path.startswith("/api/v1/") or "runtimeinfo" in request.path:
        return Reply(b"404 page not found", 404)
    return None


def _grafana_cloud(request, form):
    """As if Adaptive Metrics had a `sum:counter` rule for every counter, though no label is dropped.

    A matcher on `__aggregation__` gets the stored series, which here are those that the test wrote.
    """
    nodes = _nodes(form)
    sums = [node for node in nodes if isinstance(node, promql.AggregateExpr) and str(node.op) == "sum"]
    rates = [node.expr for node in sums if isinstance(node.expr, promql.Call)]
    counters = [_metric(node) for node in nodes if _is_mapped(node)]
    for rate in (rate for rate in rates if rate.func.name in ("rate", "irate", "increase")):
        if _is_mapped(rate.args[0]):
            counters.remove(_metric(rate.args[0]))
    if counters:
        why = "without aggregation because the following labels are aggregated: instance, pod"
        return _error(f"execution: Can't query aggregated metric {counters[0]} {why}", 422)
    return _mimir(request, form)


def _is_mapped(node):
    return _COUNTER.search(_metric(node)) and not any(
        (matcher.name, matcher.value) == ("__aggregation__", "none") and matcher.op == promql.MatchOp.NotEqual
        for matcher in _selector(node).matchers.matchers
    )


def _google(request, form):
    if unknown := form.keys() - {"query", "time", "start", "end", "step", "timeout", "match[]"}:
        message = f'Unknown name "{min(unknown)}": Cannot bind query parameter.'
        return Reply({"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}, 400)
    if any(_selector(node) and not _metric(node) for node in _nodes(form)):
        return _error("=~ is an unsupported matchtype for the __name__ label", 400)
    if re.search("/label/(?!__name__)", request.path) and "match[]" not in form:
        return _error("labels other than __name__ are not supported", 400)
    if not re.search("/api/v1/(query|label|series|metadata)", request.path):
        return Reply(b"Not Found", 404)
    if step := float(form.get("step", 0)):  # a rate is never over less than a step
        form["query"] = re.sub(
            r"(\b(?:i?rate|increase)\([\w:]*(?:\{.*?\})?)\[(\d+)s\]",
            lambda rate: f"{rate[1]}[{max(int(rate[2]), int(step))}s]",
            form["query"],
        )
    return None


def _amazon(request, form):
    """Signature Version 4, worked out here apart from the library that signs."""
    signed = re.fullmatch(
        rf"AWS4-HMAC-SHA256 Credential=test-key/(\d{{8}}/{AWS_REGION}/aps/aws4_request), "
        r"SignedHeaders=(\S*host\S*x-amz-security-token\S*), Signature=(\w+)",
        request.headers.get("Authorization", ""),
    )
    if not signed:
        return Reply({"message": "Missing Authentication Token"}, 403)
    scope, names, signature = signed.groups()
    query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in request.query.items())
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = [request.method, request.path, "&".join(map("=".join, query)), headers, names]
    digest = hashlib.sha256("\n".join([*canonical, hashlib.sha256(request.body).hexdigest()]).encode())
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["X-Amz-Date"], scope, digest.hexdigest()])
    key = f"AWS4{AWS_KEYS['AWS_SECRET_ACCESS_KEY']}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    if key.hex() != signature:
        return Reply({"message": "The request signature does not match."}, 403)
    return _mimir(request, form)


def _victoria_metrics(request, form):
    if (length := len(form.get("query", "").encode())) > 16_384:
        return _error(f"too long query; got {length} bytes; mustn't exceed `-search.maxQueryLen=16384`", 422)
    return None


_WAYS = dict(
    zip(BACKENDS, [_thanos, _mimir, _grafana_cloud, _google, _amazon, _victoria_metrics], strict=True)
)


def _nodes(form):
    """Every part of the query. One that does not parse is left for Prometheus to refuse."""
    try:
        nodes = [promql.parse(form.get("query", ""))]
    except ValueError:
        return []
    for node in nodes:
        nodes += [getattr(node, part) for part in ("expr", "lhs", "rhs") if hasattr(node, part)]
        nodes += getattr(node, "args", [])
    return nodes


def _selector(node):
    return node if isinstance(node, promql.VectorSelector) else getattr(node, "vector_selector", None)


def _metric(node):
    """The name that a selector gives in full."""
    if not (selector := _selector(node)):
        return ""
    exact = [matcher for matcher in selector.matchers.matchers if matcher.op == promql.MatchOp.Equal]
    return selector.name or next((matcher.value for matcher in exact if matcher.name == "__name__"), "")


def _error(message, status):
    return Reply({"status": "error", "errorType": "bad_data", "error": message}, status)


def _millis(found):
    return int(found[1]) * (1000 if found[2] == "s" else 1)


def _form(request):
    return request.query | dict(parse_qsl(request.body.decode()))
