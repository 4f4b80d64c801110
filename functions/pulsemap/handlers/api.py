"""Called by the HTTP API, after IAM has authorized the caller for the request's exact path."""

import base64
import json
import re
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import unquote

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.openapi.exceptions import RequestValidationError
from aws_lambda_powertools.event_handler.openapi.params import Query
from aws_lambda_powertools.utilities.typing import LambdaContext
from pydantic import BaseModel, ValidationError

from pulsemap.context import Context
from pulsemap.handlers.runtime import Event, Runtime, TimeLeft, entry_point
from pulsemap.inventory import workloads
from pulsemap.inventory.push import push
from pulsemap.model.api import Described, Done, Fault, Page, Push, Registration
from pulsemap.model.base import Invalid, printable
from pulsemap.model.explain import dotted, explain
from pulsemap.model.fields import NAME
from pulsemap.model.kinds.status import HealthStatusSpec
from pulsemap.model.kinds.workload import Workload, WorkloadSpec
from pulsemap.model.resource import Metadata, Ref
from pulsemap.reports.workload import page_of_workloads, workload_document
from pulsemap.store.partition import Conflict

LARGEST_BODY = 16 * 1024
_WORKLOADS = "/v1/namespaces/<namespace>/workloads"
_WORKLOAD = f"{_WORKLOADS}/<name>"
_LARGEST_PAGE = 100
_FAULTS = {
    400: "A name or the body is not valid, or the workload does not fit a check, a sink or a limit",
    403: "From API Gateway: the request is not signed, or the caller has no grant",
    404: "There is no such workload",
    409: "A deploy or discovery owns the workload, or another request changed it meanwhile",
    413: "The body is too large",
    429: "From API Gateway: too many requests",
}

app = APIGatewayHttpResolver(enable_validation=True)


def _responses(model: type[BaseModel], **successes: str) -> Any:
    described = {int(code[1:]): (text, model) for code, text in successes.items()}
    described |= {code: (text, Fault) for code, text in _FAULTS.items()}
    return {
        code: {"description": text, "content": {"application/json": {"model": body}}}
        for code, (text, body) in described.items()
    }


@app.put(
    _WORKLOAD,
    summary="Register a workload, or register it again",
    operation_id="register",
    responses=_responses(Done, _200="It was known", _201="It is new"),
)
def register(namespace: str, name: str, body: Registration) -> Response[Done]:
    ref = _ref(namespace, name)
    metadata = Metadata(name=ref.name, namespace=ref.namespace, labels=body.labels)
    spec = WorkloadSpec.model_validate(body.model_dump(exclude={"labels", "expires_after"}))
    workload = Workload(metadata=metadata, spec=spec)
    step = workloads.register(_context(), workload, _caller(), body.expires_after)
    code = 201 if step.verb == "created" else 200
    return Response(code, "application/json", Done(result=step.verb))


@app.delete(
    _WORKLOAD,
    summary="Remove a workload. It leaves traffic at once",
    operation_id="deregister",
    responses=_responses(Done, _200="It is removed"),
)
def deregister(namespace: str, name: str) -> Done:
    workloads.deregister(_context(), _ref(namespace, name), _caller())
    return Done(result="deleted")


@app.get(
    _WORKLOAD,
    summary="Read a workload's health and its place in each sink",
    operation_id="describe",
    responses=_responses(Described, _200="The workload"),
)
def describe(namespace: str, name: str) -> Described:
    return Described.model_validate(workload_document(_context(), _ref(namespace, name)))


@app.get(
    _WORKLOADS,
    summary="List a namespace's workloads, in pages",
    operation_id="list",
    responses=_responses(Page, _200="A page, which may be short and still not the last"),
)
def list_workloads(
    namespace: str,
    after: Annotated[str, Query(description="The last page's `next`")] = "",
    limit: Annotated[int, Query(ge=1, le=_LARGEST_PAGE)] = _LARGEST_PAGE,
) -> Page:
    if unknown := sorted(app.current_event.query_string_parameters.keys() - {"after", "limit"}):
        raise Invalid(f"{unknown[0][:40]!r} is not a parameter", "The list takes after and limit.")
    start = Ref("Workload", _name(namespace), after and _name(after))
    items, following = page_of_workloads(_context(), start, limit)
    return Page.model_validate({"items": items, "next": following})


@app.put(
    f"{_WORKLOAD}/statuses/<check>",
    summary="Push a status: a ttl check's, or one of any other type",
    operation_id="push",
    responses=_responses(Done, _200="It is stored"),
)
def push_status(namespace: str, name: str, check: str, body: Push) -> Done:
    ref = _ref(namespace, name)
    workloads.find(_context(), ref)
    spec = HealthStatusSpec(
        owner=ref.name, type=_name(check), status=body.status, output=body.output
    )
    push(_context(), ref, spec, _caller())
    return Done(result="pushed")


@app.delete(
    f"{_WORKLOAD}/statuses/<check>",
    summary="Remove a pushed status",
    operation_id="withdraw",
    responses=_responses(Done, _200="It is removed"),
)
def withdraw(namespace: str, name: str, check: str) -> Done:
    workloads.withdraw(_context(), _ref(namespace, name), _name(check))
    return Done(result="deleted")


def _name(segment: str) -> str:
    if not re.fullmatch(NAME, name := unquote(segment), re.ASCII):
        hint = "Use up to 128 letters, digits and _.:@- and start with a letter or a digit."
        raise Invalid(f"{name[:140]!r} is not a valid name", hint)
    return name


def _ref(namespace: str, name: str) -> Ref:
    return Ref("Workload", _name(namespace), _name(name))


def _context() -> Context:
    context: Context = app.context["context"]
    return context


def _caller() -> str:
    identity = (app.current_event["requestContext"].get("authorizer") or {}).get("iam") or {}
    return printable(identity.get("userArn") or "the API")


def _fault(code: int, message: str) -> Response[str]:
    return Response(code, "application/json", json.dumps({"message": printable(message)}))


def _answer(error: Exception) -> Response[str]:
    if isinstance(error, RequestValidationError):
        if app.current_event.http_method == "GET":
            return _fault(400, f"limit is not a whole number from 1 to {_LARGEST_PAGE}. Give one.")
        model = Push if "/statuses/" in app.current_event.path else Registration
        return _fault(400, _mistakes(model))
    if isinstance(error, Conflict):
        return _fault(409, "another request changed it meanwhile. Try again.")
    code = {workloads.Unknown: 404, workloads.NotYours: 409}.get(type(error), 400)
    return _fault(code, str(error))


def _mistakes(model: type[BaseModel]) -> str:
    """Returns what is wrong with the body, in the same words as the command line uses."""
    try:
        model.model_validate(json.loads(app.current_event.decoded_body or ""))
    except ValidationError as error:
        return " ".join(f"{dotted(e.at) or 'the body'}: {e}" for e in explain(error, model))[:2000]
    except (ValueError, RecursionError):
        pass
    return "the body is not a JSON object. Send one."


_CLIENT_ERRORS = [RequestValidationError, Invalid, Conflict, workloads.Unknown, workloads.NotYours]
_register: Callable[..., Any] = app.exception_handler(_CLIENT_ERRORS)
_register(_answer)
_ROUTES = f"Use GET, PUT or DELETE on {_WORKLOAD}, or GET on {_WORKLOADS}."
app.not_found(lambda _: _fault(404, f"there is no such route. {_ROUTES}"))


def handle(event: Event, runtime: Runtime, time_left: TimeLeft) -> Event:
    body = event.get("body") or ""
    try:
        data = base64.b64decode(body) if event.get("isBase64Encoded") else body.encode()
        if len(data) > LARGEST_BODY:
            return _early_fault(413, f"the body is over {LARGEST_BODY:,} bytes. Send less.")
        json.dumps(json.loads(data or "{}"), ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return _early_fault(400, "the body is not JSON in UTF-8. Send an object.")
    # The caller's content type is ignored, because curl labels any body as a form.
    headers, text = {"content-type": "application/json"}, data.decode(json.detect_encoding(data))
    plain = {"headers": headers, "body": text, "isBase64Encoded": False}
    app.context["context"] = runtime.context
    return app.resolve(event | plain, LambdaContext())


def _early_fault(code: int, message: str) -> Event:
    headers = {"Content-Type": "application/json"}
    return {"statusCode": code, "headers": headers, "body": _fault(code, message).body}


def openapi() -> dict[str, Any]:
    about = "Sign each request with SigV4 for the service execute-api."
    text = app.get_openapi_json_schema(title="pulsemap", version="1", description=about)
    schema: dict[str, Any] = json.loads(text)
    for operation in (each for path in schema["paths"].values() for each in path.values()):
        operation["responses"].pop("422", None)  # Powertools adds 422, but this API answers 400.
    for unused in ("HTTPValidationError", "ValidationError"):
        schema["components"]["schemas"].pop(unused, None)
    return schema


handler = entry_point(handle)
