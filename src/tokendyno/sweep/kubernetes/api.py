"""The few calls of the Kubernetes API that a job needs, in plain JSON and within one namespace."""

import json
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from tokendyno.base.data import dig
from tokendyno.base.errors import Failure, missing_extra

Object = dict[str, Any]
LABEL = "tokendyno/job"
# By API group and resource. Older clusters want "get" for exec, and newer ones "create".
RIGHTS = {
    ("batch", "jobs"): ("create", "list", "delete"),
    ("", "pods"): ("list",),
    ("", "pods/log"): ("get",),
    ("", "pods/exec"): ("create", "get"),
    ("", "events"): ("list",),
}
_SECONDS = 30
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class ApiError(Failure):
    """`status` is 0 where the cluster gave no answer."""

    def __init__(self, words: str, status: int = 0) -> None:
        super().__init__(words)
        self.status = status


class Cluster:
    def __init__(self, context: str | None, namespace: str | None) -> None:
        """Raises Failure."""
        try:
            from kubernetes import client, config
        except ImportError:
            raise Failure(missing_extra("A Kubernetes fleet", "kubernetes")) from None
        self._settings = client.Configuration()
        self._settings.retries = 1
        self.context, usual = _load(config, self._settings, context)
        self.namespace = namespace or usual or "default"
        if not self._settings.verify_ssl:  # The kubeconfig has asked for that.
            import urllib3

            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self._client = client
        own = client.ApiClient(self._settings)
        self._core, self._batch = client.CoreV1Api(own), client.BatchV1Api(own)
        self._access = client.AuthorizationV1Api(own)

    def create_job(self, job: Object, *, dry_run: bool = False) -> None:
        """The cluster checks its fields. The client's own models would drop a misspelt one."""
        query = [("fieldValidation", "Strict"), *[("dryRun", "All")] * dry_run]
        own, path = self._batch.api_client, f"/apis/batch/v1/namespaces/{self.namespace}/jobs"
        headers = {"Content-Type": "application/json"}
        request = own.param_serialize(
            "POST", path, None, query, headers, job, auth_settings=["BearerToken"]
        )
        _call(lambda **_: own.call_api(*request, _request_timeout=_SECONDS).response)

    def delete_job(self, name: str) -> None:
        try:
            delete = self._batch.delete_namespaced_job
            _call(delete, name, self.namespace, propagation_policy="Background")
        except ApiError as error:
            if error.status != 404:
                raise

    def jobs(self) -> list[Object]:
        return self._items(self._batch.list_namespaced_job, label_selector=LABEL)

    def pods(self) -> list[Object]:
        return self._items(self._core.list_namespaced_pod, label_selector=LABEL)

    def events(self, name: str) -> list[Object]:
        about = f"involvedObject.name={name}"
        return self._items(self._core.list_namespaced_event, field_selector=about)

    def log(self, pod: str, container: str, seconds: int | None) -> bytes:
        read = self._core.read_namespaced_pod_log
        return _call(read, pod, self.namespace, container=container, since_seconds=seconds)

    def allows(self, group: str, resource: str, verb: str) -> bool:
        name, _, part = resource.partition("/")
        asked = {"namespace": self.namespace, "group": group, "resource": name, "verb": verb}
        review = {"spec": {"resourceAttributes": asked | {"subresource": part}}}
        answer = _call(self._access.create_self_subject_access_review, review)
        return bool(dig(json.loads(answer), "status", "allowed"))

    def run(self, pod: str, container: str, script: str, data: Iterable[bytes] = ()) -> None:
        """Run a shell script in a container, with some data for its input."""
        from kubernetes.stream import stream

        # A stream takes its client over, and this may be called from any thread.
        connect = self._client.CoreV1Api(self._client.ApiClient(self._settings))
        options = {"container": container, "command": ["sh", "-c", script], "stdin": True}
        options |= {"stdout": True, "stderr": True, "_preload_content": False}
        try:
            opened = stream(connect.connect_get_namespaced_pod_exec, pod, self.namespace, **options)
            with closing(opened):
                for part in data:
                    opened.write_stdin(part)
                opened.run_forever(10 * _SECONDS)
                said, status = opened.read_stderr(0).strip(), opened.returncode
        except Exception as error:  # Sockets, WebSockets and the client each have their own.
            raise ApiError(str(getattr(error, "reason", None) or error)[:300]) from None
        if status != 0:
            raise ApiError(said[-300:] or f"its shell ended with status {status}", 500)

    def _items(self, listing: Callable[..., Any], **query: str) -> list[Object]:
        return list(json.loads(_call(listing, self.namespace, **query))["items"])


connected = cache(Cluster)


def _load(config: Any, settings: Any, context: str | None) -> tuple[str, str | None]:
    """The context's name and its namespace. Inside a pod, there may be no kubeconfig."""
    try:
        contexts, current = config.list_kube_config_contexts()
        config.load_kube_config(None, context, settings, persist_config=False)
    except (config.ConfigException, OSError, ValueError) as error:
        if context or not _OWN_NAMESPACE.exists():
            fix = "Check KUBECONFIG, and the fleet's context."
            raise Failure(
                f"The kubeconfig can't be used: {str(error).rstrip('.')}. {fix}"
            ) from None
        config.load_incluster_config(settings)
        return "", _OWN_NAMESPACE.read_text()
    chosen = next((each for each in contexts if each["name"] == context), current)
    return chosen["name"], dig(chosen, "context", "namespace")


def _call(method: Callable[..., Any], *args: object, **options: object) -> bytes:
    from kubernetes.client import ApiException
    from urllib3.exceptions import HTTPError

    try:
        reply = method(*args, **options, _preload_content=False, _request_timeout=_SECONDS)
        status, body = reply.status, reply.data
    except ApiException as error:
        status, body = error.status or 0, str(error.body or error.reason).encode()
    except (HTTPError, OSError) as error:
        raise ApiError(str(getattr(error, "reason", error))) from None
    if 200 <= status < 300:
        return bytes(body)
    words = dig(json.loads(body), "message") if body.startswith(b"{") else None
    raise ApiError(words or body.decode(errors="replace"), status)
